"""A branch's timeline: its messages, each with the step that produced it in this branch or an ancestor."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from langchain_core.messages import BaseMessage, ToolMessage

from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run, ToolStep
from turnscope.tool_loop.job_data import get_branch_data
from turnscope.tool_loop.message_state import ToolCallRequest, find_turn_start, get_pending_calls, get_tool_calls
from turnscope.tools.tool import SyntheticResultLabel


@dataclass(frozen=True)
class TimelineEntry:
    """One timeline row. Without a message, it is a call that is active, failed or not yet started."""

    message_index: int  # the index that its message has, or would have
    message: BaseMessage | None = None
    step: ModelStep | ToolStep | None = None
    step_location: tuple[str, int] | None = None  # (run id, step index)
    request: ToolCallRequest | None = None
    is_edited: bool = False
    is_from_recording: bool = False  # inherited by a live branch from a recording
    repeat_count: int = 0  # identical earlier calls since the last user message

    @property
    def role(self) -> str:
        if self.request or isinstance(self.message, ToolMessage):
            return "tool"
        return self.message.type if self.message and self.message.type in ("system", "human") else "ai"

    @property
    def is_active(self) -> bool:
        return bool(self.step and self.step.status in ACTIVE_STATUSES)


class _StepTable:
    """One run's steps, indexed by the message index of the reply that they produced or answered."""

    def __init__(self, run: Run) -> None:
        self.run, self.branch_data = run, get_branch_data(run)
        self.model_entries: dict[int, list[TimelineEntry]] = defaultdict(list)
        self.tool_entries: dict[tuple[int, str], TimelineEntry] = {}
        turn_index = find_turn_start(run.messages[: self.branch_data.inherited_message_count])
        for step_index, step in enumerate(list(run.steps)):
            if isinstance(step, ModelStep):
                turn_index = len(step.messages)
                self.model_entries[turn_index].append(
                    TimelineEntry(turn_index, step=step, step_location=(run.id, step_index))
                )
            elif isinstance(step, ToolStep):
                self.tool_entries[turn_index, step.call_id] = TimelineEntry(
                    turn_index, step=step, step_location=(run.id, step_index)
                )


def get_lineage(run: Run, get_run: Callable[[str], Run | None]) -> list[Run]:
    """Return the run followed by its ancestors that still exist, nearest first."""
    runs = [run]
    while runs[-1].parent and (parent := get_run(runs[-1].parent)):
        runs.append(parent)
    return runs


def get_inherited_counts(lineage: Sequence[Run]) -> list[tuple[str, int]]:
    """Return each ancestor's id, with the number of its messages that the first run in `lineage` inherited."""
    inherited_counts = accumulate((get_branch_data(run).inherited_message_count for run in lineage), min)
    return [(ancestor.id, count) for ancestor, count in zip(lineage[1:], inherited_counts, strict=False)]


def build_timeline(lineage: Sequence[Run]) -> list[TimelineEntry]:
    """Build the timeline of the first run in `lineage`."""
    history = list(lineage[0].messages)
    step_tables = [_StepTable(run) for run in lineage]
    entries: list[TimelineEntry] = []
    turn_index, calls_by_id = -1, dict[str, ToolCallRequest]()
    for message_index, message in enumerate(history):
        depth = _find_owner_depth(step_tables, message_index)
        owner_table = step_tables[depth]
        is_recorded = owner_table.run.recorded and not lineage[0].recorded
        entry = TimelineEntry(message_index)
        if isinstance(message, ToolMessage):
            entry = owner_table.tool_entries.get((turn_index, message.tool_call_id), entry)
            entry = replace(entry, message_index=message_index, request=calls_by_id.get(message.tool_call_id))
        else:
            turn_index, calls_by_id = message_index, {request.id: request for request in get_tool_calls(message)}
            attempt_entries = owner_table.model_entries.get(message_index, [])
            if attempt_entries and message.type == "ai":  # the last attempt produced the message, and the others failed
                *attempt_entries, entry = attempt_entries
            entries += attempt_entries
            is_edited = any(
                step_table.branch_data.edited_index == message_index for step_table in step_tables[: depth + 1]
            )
            entry = replace(entry, is_edited=is_edited)
        entries.append(replace(entry, message=message, is_from_recording=is_recorded))
    for request in get_pending_calls(history):
        entry = step_tables[0].tool_entries.get((turn_index, request.id), TimelineEntry(0))
        entries.append(replace(entry, message_index=len(history), request=request))
    return list(_count_repeats(entries + step_tables[0].model_entries.get(len(history), [])))


def _find_owner_depth(step_tables: Sequence[_StepTable], message_index: int) -> int:
    """Return the lineage index of the nearest run that did not inherit the message, or of the oldest run."""
    for depth, step_table in enumerate(step_tables):
        if message_index >= step_table.branch_data.inherited_message_count:
            return depth
    return len(step_tables) - 1


def _count_repeats(entries: list[TimelineEntry]) -> Iterator[TimelineEntry]:
    call_counts: Counter[str] = Counter()
    for entry in entries:
        if entry.role == "human":
            call_counts.clear()
        if entry.request:
            call_key = json.dumps([entry.request.name, entry.request.args], sort_keys=True)
            entry = replace(entry, repeat_count=call_counts[call_key])
            call_counts[call_key] += 1
        yield entry


def find_previous_model_call(entries: Sequence[TimelineEntry], index: int) -> ModelStep | None:
    """Return the last successful model call before entry `index`."""
    return next(
        (entry.step for entry in reversed(entries[:index]) if isinstance(entry.step, ModelStep) and entry.message), None
    )


def was_call_executed(runs: Iterable[Run], request: ToolCallRequest) -> bool:
    """Return whether the tool was started with the same arguments in any of `runs` that is not a recording."""
    steps = [step for run in runs if not run.recorded for step in run.steps if isinstance(step, ToolStep)]
    return any(
        (step.name, step.args) == (request.name, request.args) and step.label not in SyntheticResultLabel
        for step in steps
    )


def count_common_entries(left: Sequence[TimelineEntry], right: Sequence[TimelineEntry]) -> int:
    """Count the entries that two timelines share before they diverge."""
    matches = [
        left_entry.message is not None
        and left_entry.message == right_entry.message
        and left_entry.step_location == right_entry.step_location
        for left_entry, right_entry in zip(left, right, strict=False)
    ]
    return matches.index(False) if False in matches else len(matches)
