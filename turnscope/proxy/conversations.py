"""Joins a program's calls into conversations by their shared history. Each conversation is a run."""

import hashlib
import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import ChainStep, Run
from turnscope.tool_loop.job_data import TOOLS_JOB, BranchData
from turnscope.tool_loop.message_state import build_title
from turnscope.tools.registry import Toolset

MAX_INDEXED_TURNS = 20_000
MAX_CONVERSATIONS_PER_TURN = 256


@dataclass(eq=False)
class Conversation:
    run: Run
    branch_data: BranchData
    digests: list[bytes] = field(default_factory=list)  # one for each of `run.messages`
    has_open_call: bool = False
    finished_step_count: int = 0  # the steps of finished calls, which no longer change
    saved_step_count: int = 0  # the finished steps that are stored

    def set_tools(self, tools: list[JsonObject]) -> None:
        self.branch_data.toolset = Toolset(definitions=tools)
        TOOLS_JOB.write_run_data(self.run, self.branch_data)

    def release_saved_payloads(self) -> None:
        """Free the bodies of finished steps after a save. A conversation stays in memory while it may continue."""
        for step in self.run.steps[self.saved_step_count : self.finished_step_count]:
            if isinstance(step, ModelStep):
                step.body, step.options, step.messages = {}, {}, step.messages[-1:]
                for attempt in step.attempts:
                    attempt.raw_response = ""
            elif isinstance(step, ChainStep):
                step.input = step.output = None
        self.saved_step_count = self.finished_step_count


class ConversationIndex:
    def __init__(self, job_id: str) -> None:
        self._job_id = job_id
        # The conversations that ended a call with a given history, or with a given last two messages.
        self._conversations_by_history: LRUCache[bytes, list[Conversation]] = LRUCache(MAX_INDEXED_TURNS)
        self._conversations_by_last_turn: LRUCache[bytes, deque[Conversation]] = LRUCache(MAX_INDEXED_TURNS)

    def index_finished_call(self, conversation: Conversation, has_reply: bool) -> None:
        """Index the end of a call. Without a reply, only a retry of the same messages continues the conversation."""
        conversation.has_open_call, digests = False, conversation.digests
        history_hash = _hash_prefixes(digests)[-1] + (b"" if has_reply else b"retry")
        self._conversations_by_history.setdefault(history_hash, []).append(conversation)
        if has_reply:
            last_turn_key = b"".join(digests[-2:])
            self._conversations_by_last_turn.setdefault(last_turn_key, deque(maxlen=MAX_CONVERSATIONS_PER_TURN)).append(
                conversation
            )

    def join_conversation(self, messages: Sequence[BaseMessage], digests: list[bytes]) -> Conversation:
        """Return the conversation that a request continues, a new branch of one, or a new conversation."""
        conversation = self._find_conversation(messages, digests) or self._create_conversation(messages, len(messages))
        conversation.has_open_call = True
        return conversation

    def _find_conversation(self, messages: Sequence[BaseMessage], digests: list[bytes]) -> Conversation | None:
        prefix_hashes = _hash_prefixes(digests)
        if failed_conversations := self._conversations_by_history.get(prefix_hashes[-1] + b"retry"):
            conversation = failed_conversations.pop()
            if not conversation.has_open_call and conversation.digests == digests:
                return conversation
        reply_end_indexes = [index + 1 for index, message in enumerate(messages) if message.type == "ai"]
        for prefix_length in reversed(reply_end_indexes):
            if candidates := self._conversations_by_history.get(prefix_hashes[prefix_length - 1]):
                # Conversations with equal histories are interchangeable, and each is continued once.
                conversation = candidates.pop() if len(candidates) > 1 else candidates[0]
                if not conversation.has_open_call and conversation.digests == digests[:prefix_length]:
                    return conversation
                return self._create_conversation(messages, prefix_length, conversation, "continued again")
            # Middleware can rewrite, trim or summarize the messages before the latest turn.
            if prefix_length == reply_end_indexes[-1] and (
                previous_conversation := self._pop_closest_conversation(digests[:prefix_length])
            ):
                if _has_same_user_messages(previous_conversation, messages[:prefix_length], digests[:prefix_length]):
                    return previous_conversation
                return self._create_conversation(messages, 0, previous_conversation, "history rewritten")
        return None

    def _pop_closest_conversation(self, digests: list[bytes]) -> Conversation | None:
        """Remove and return the idle conversation that ends with `digests[-2:]` and shares the most `digests`."""
        indexed_conversations, digest_set = (
            self._conversations_by_last_turn.get(b"".join(digests[-2:]), deque()),
            set(digests),
        )
        candidates = [
            conversation
            for conversation in reversed(indexed_conversations)
            if not conversation.has_open_call and conversation.digests[-2:] == digests[-2:]
        ]
        closest_conversation = max(
            candidates, key=lambda candidate: len(digest_set.intersection(candidate.digests)), default=None
        )
        if closest_conversation:
            indexed_conversations.remove(closest_conversation)
        return closest_conversation

    def _create_conversation(
        self,
        messages: Sequence[BaseMessage],
        inherited_count: int,
        parent: Conversation | None = None,
        branch_reason: str = "",
    ) -> Conversation:
        title = build_title(messages) or "Program call"
        run = Run(kind=TOOLS_JOB.kind, job=self._job_id, parent=parent.run.id if parent else None, title=title)
        branch_data = BranchData(
            is_captured=True,
            change_summary=f"{branch_reason}: {title}" if branch_reason else title,
            inherited_message_count=inherited_count,
            tool_choice_start_index=len(messages),
            step_limit_start_index=len(messages),
        )
        return Conversation(run, branch_data)


def _has_same_user_messages(conversation: Conversation, messages: Sequence[BaseMessage], digests: list[bytes]) -> bool:
    """Return whether `messages` has the same length and the same user messages as `conversation`."""
    return len(conversation.digests) == len(digests) and all(
        message.type != "human" or digest == previous_digest
        for message, digest, previous_digest in zip(messages, digests, conversation.digests, strict=True)
    )


def _hash_prefixes(digests: list[bytes]) -> list[bytes]:
    """Return the hash of `digests[:1]`, of `digests[:2]`, and so on."""
    return list(
        itertools.accumulate(digests, lambda prefix, digest: hashlib.blake2b(prefix + digest, digest_size=16).digest())
    )
