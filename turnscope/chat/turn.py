"""A turn is one run of a conversation: the user's input messages, then the model's reply if one was requested."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from turnscope.chat.attachments import PDF_MIME_TYPE
from turnscope.chat.job_data import CHAT_JOB, CONFIG_SYSTEM_MESSAGE_ID, TurnData
from turnscope.chat.sentence_splitter import split_sentences
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import ChainStep, Run


@dataclass(frozen=True)
class Question:
    """The user's text and attachments, which are data URLs, before the prompt template is applied."""

    text: str
    attachments: tuple[str, ...] = ()

    def build_content(self, variable_names: Iterable[str] = ()) -> str | list[Any]:
        """Return the message content or, with a variable name for each attachment, a template of it."""
        if not self.attachments:
            return self.text
        text_blocks = [{"type": "text", "text": self.text}] if self.text else []
        values = [f"{{{name}}}" for name in variable_names] or self.attachments
        return [*text_blocks, *map(_build_attachment_block, self.attachments, values, strict=True)]


def _build_attachment_block(url: str, value: str) -> dict[str, Any]:
    if url.startswith(f"data:{PDF_MIME_TYPE};"):
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": value}}
    return {"type": "image_url", "image_url": {"url": value}}


def _iter_attachment_urls(message: BaseMessage) -> Iterator[str]:
    for block in message.content:
        match block:
            case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
                yield url


@dataclass(frozen=True)
class Turn:
    run: Run

    @property
    def data(self) -> TurnData:
        return CHAT_JOB.read_run_data(self.run)

    @property
    def input_count(self) -> int:
        turn_data = self.data
        return turn_data.input_end - turn_data.input_start

    @property
    def system_message(self) -> str:
        """The chain configuration's system message at this turn, or "" if there was none."""
        return next((message.text for message in self.run.messages[:1] if message.id == CONFIG_SYSTEM_MESSAGE_ID), "")

    @property
    def has_manual_reply(self) -> bool:
        """Whether the turn ends with an AI message that was edited or written manually, in reply to another message."""
        messages = self.run.messages
        return not self.data.requests_reply and len(messages) > 1 and messages[-1].type == "ai" != messages[-2].type

    @property
    def is_active(self) -> bool:
        return self.run.status in ACTIVE_STATUSES

    @property
    def model_step(self) -> ModelStep | None:
        return next(iter(self.run.model_steps), None)

    @property
    def is_in_history(self) -> bool:
        """Whether later requests include this turn. An unanswered question is excluded, as it may fail them too."""
        has_reply = self.run.status in ("ok", "cut_off", "stopped") and len(self.run.messages) > self.data.input_end
        return has_reply or not self.data.requests_reply

    @property
    def sentences(self) -> list[str]:
        """The sentence splitter's output so far and, once the turn has finished, the text left in its buffer."""
        model_step = self.model_step
        # Playback reaches the splitter's step only after the model step has finished.
        if self.is_active and self.run.recorded and model_step:
            return split_sentences(model_step.text)[0]
        sentences = [
            str(sentence)
            for step in self.run.steps
            if isinstance(step, ChainStep) and step.role == "sentence_splitter" and isinstance(step.output, list)
            for sentence in step.output
        ]
        remainder = "" if self.is_active or not model_step else model_step.text[sum(map(len, sentences)) :]
        return [*sentences, remainder] if remainder else sentences

    @property
    def parsed_output(self) -> Any:
        """The validated value from the "structured" parser, or None if there is none yet."""
        outputs = (step.output for step in reversed(self.run.steps) if isinstance(step, ChainStep))
        return next((output for output in outputs if isinstance(output, dict)), None)

    def get_input_messages(self, start_index: int = 0) -> list[BaseMessage]:
        """Return the messages that the user added in this turn, from `start_index` on."""
        turn_data = self.data
        return list(self.run.messages[turn_data.input_start + start_index : turn_data.input_end])

    def is_question(self, message_index: int) -> bool:
        """Return whether the input message at `message_index` was formatted with the prompt template."""
        return self.data.has_question and message_index == self.input_count - 1

    def get_submission(self) -> tuple[list[BaseMessage], Question | None]:
        """Return the arguments that would repeat this turn: the messages sent verbatim, and the question."""
        if not self.data.has_question:
            return self.get_input_messages(), None
        *verbatim_messages, question_message = self.get_input_messages()
        attachments = tuple(_iter_attachment_urls(question_message))
        raw_text = self.data.raw_question_text
        return verbatim_messages, Question(question_message.text if raw_text is None else raw_text, attachments)
