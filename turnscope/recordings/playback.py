"""Replays a recording into a new job. Pages display it like a live job, and no model is called."""

import asyncio
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import Attempt, Chunk, ModelStep, ToolCallRecord
from turnscope.recordings import file_format
from turnscope.status import Status
from turnscope.storage import serialization
from turnscope.storage.garbage_collection import REPLAY_KEY_PREFIX
from turnscope.storage.records import Job, Run, RunTotals, Step, ToolStep
from turnscope.workspaces.workspace import Workspace

# The longest idle time between steps.
MAX_GAP_SECONDS = 0.8
# The longest wait within a step, such as for the first token, which can take half a minute on a slow CPU.
MAX_STEP_GAP_SECONDS = 2.0
# How long a finished branch stays on screen before a concurrent one replaces it.
BRANCH_DELAY_SECONDS = 1.5
# Without a timeout, an abandoned replay would count as an active job indefinitely.
PAUSE_TIMEOUT_SECONDS = 3 * 3600
# A batch's runs play concurrently, and each run's data, which is its result, is set only when the run ends.
BATCH_KINDS = ("extract", "compare")
TITLE_PREFIX = "Replay: "


@dataclass(frozen=True)
class _PlaybackEvent:
    timestamp: float
    apply: Callable[[], object]
    active_step_delta: int = 0  # 1 when a step starts, -1 when it ends
    is_breakpoint: bool = False  # step mode waits before this event


class Player:
    """Replays runs. With `is_stepping`, it waits for `advance` before each model call and tool call."""

    def __init__(self, workspace: Workspace, runs: list[Run], is_stepping: bool) -> None:
        self.is_stepping, self.is_waiting = is_stepping, False
        self._worker, self._runs = workspace.worker, runs
        self._is_paused = False
        self._passed_breakpoint_count = 0
        self._allowed_breakpoint_count = 0 if is_stepping else math.inf
        self._resume_event = asyncio.Event()
        # Concurrent runs are replayed one after another if the page shows one branch at a time.
        self._is_sequential = is_stepping or any(run.kind not in BATCH_KINDS for run in runs)

    def advance(self, is_stepping: bool) -> None:
        self._allowed_breakpoint_count = self._passed_breakpoint_count + 1 if is_stepping else math.inf
        self.is_stepping, self.is_waiting, self._is_paused = is_stepping, False, False
        event_loop.LOOP.call_soon_threadsafe(self._resume_event.set)

    def pause(self) -> None:
        """Pause immediately, even in the middle of a response."""
        self.is_stepping = self._is_paused = True

    async def play(self, job: Job) -> Status:
        try:
            async with asyncio.TaskGroup() as self._task_group:
                events = [event for run in self._runs for event in self._generate_run_events(run)]
                await self._dispatch_events(
                    events if self._is_sequential else sorted(events, key=lambda event: event.timestamp)
                )
        except ExceptionGroup as error_group:
            if isinstance(error_group.exceptions[0], TimeoutError):
                return "stopped"
            raise error_group.exceptions[0] from None
        finally:
            del _players[job.id]
        return "ok"

    async def _dispatch_events(self, events: list[_PlaybackEvent]) -> None:
        get_time = asyncio.get_running_loop().time
        due_time, previous_timestamp, active_step_count = get_time(), events[0].timestamp if events else 0, 0
        for event in events:
            gap_seconds, previous_timestamp = event.timestamp - previous_timestamp, event.timestamp
            if active_step_count:
                due_time += min(max(gap_seconds, 0), MAX_STEP_GAP_SECONDS)
            elif not self.is_stepping:
                due_time += BRANCH_DELAY_SECONDS if gap_seconds < 0 else min(gap_seconds, MAX_GAP_SECONDS)
            await asyncio.sleep(due_time - get_time())
            while self._is_paused or (
                event.is_breakpoint and self._passed_breakpoint_count >= self._allowed_breakpoint_count
            ):
                self._resume_event.clear()
                self.is_waiting = True
                await asyncio.wait_for(self._resume_event.wait(), PAUSE_TIMEOUT_SECONDS)
                due_time = get_time()
            event.apply()
            active_step_count += event.active_step_delta
            self._passed_breakpoint_count += event.is_breakpoint
            self._worker.notify_change()

    def _generate_run_events(self, recorded_run: Run) -> Iterator[_PlaybackEvent]:
        data = {} if recorded_run.kind in BATCH_KINDS else recorded_run.data
        run = recorded_run.model_copy(
            update={"steps": [], "messages": _get_initial_messages(recorded_run), "data": data, "totals": RunTotals()}
        )
        finished_event = asyncio.Event()

        async def replay_run(run: Run) -> Status:
            await finished_event.wait()
            run.messages, run.data = recorded_run.messages, recorded_run.data
            if recorded_run.error:
                raise ModelCallError(recorded_run.status, recorded_run.error)  # type: ignore[arg-type]
            return recorded_run.status

        timestamp = recorded_run.created
        # A later turn or branch can replace the previous one on screen, so it is a breakpoint too.
        is_breakpoint = recorded_run.kind not in BATCH_KINDS and recorded_run is not self._runs[0]
        yield _PlaybackEvent(
            timestamp,
            lambda: self._task_group.create_task(self._worker.execute_run(run, replay_run)),
            is_breakpoint=is_breakpoint,
        )
        for step in recorded_run.steps:
            for event in _generate_step_events(run, step, recorded_run):
                timestamp = max(timestamp, event.timestamp)
                yield replace(event, timestamp=timestamp)
        yield _PlaybackEvent(timestamp, finished_event.set)


def _contains_tool_result(messages: Sequence[BaseMessage], step: ToolStep) -> bool:
    return any(getattr(message, "tool_call_id", None) == step.call_id for message in messages)


def _get_initial_messages(recorded_run: Run) -> Sequence[BaseMessage]:
    """Return the messages that a run started with. A branch may start with tool calls."""
    first_model_step = next(iter(recorded_run.model_steps), None)
    messages = first_model_step.messages if first_model_step else recorded_run.messages
    leading_steps = itertools.takewhile(lambda step: step is not first_model_step, recorded_run.steps)
    for step in reversed(list(leading_steps)):
        if isinstance(step, ToolStep) and _contains_tool_result(messages[-1:], step):
            messages = messages[:-1]
    return messages


def _generate_step_events(run: Run, step: Step, recorded_run: Run) -> Iterator[_PlaybackEvent]:
    def start_step() -> None:
        if isinstance(step, ModelStep):
            run.messages = step.messages
        run.steps.append(partial_step)

    def finish_step() -> None:
        run.steps[-1] = step
        next_messages = recorded_run.messages[len(run.messages) :][:1]
        if isinstance(step, ToolStep):
            has_added_message = _contains_tool_result(next_messages, step)
        else:
            has_added_message = step.kind == "model" and step.status == "ok"
        if has_added_message:
            run.messages = [*run.messages, *next_messages]
        run.update_totals()

    # Skip the time spent queueing for the provider and retrying.
    request_time = step.attempts[-1].started if isinstance(step, ModelStep) and step.attempts else step.started
    initial_fields: dict[str, object] = {"status": "running", "error": None, "finished": None}
    if isinstance(step, ModelStep):
        response_fields = ("chunks", "tokens", "calls", "usage", "cost", "finish_reason", "provider_metadata")
        initial_fields |= {
            name: ModelStep.model_fields[name].get_default(call_default_factory=True) for name in response_fields
        }
        initial_fields["attempts"] = [Attempt(started=request_time)]
    else:
        initial_fields |= {"content": "", "artifact": None} if step.kind == "tool" else {"output": None}
    partial_step = step.model_copy(update=initial_fields)

    yield _PlaybackEvent(request_time, start_step, 1, is_breakpoint=step.kind != "chain")
    if isinstance(step, ModelStep) and isinstance(partial_step, ModelStep):
        for chunk in step.chunks:
            yield _PlaybackEvent(
                request_time + chunk.elapsed_seconds, functools.partial(_append_chunk, partial_step, chunk, step.calls)
            )
    yield _PlaybackEvent(step.finished or request_time, finish_step, -1)


def _append_chunk(step: ModelStep, chunk: Chunk, recorded_calls: list[ToolCallRecord]) -> None:
    step.chunks.append(chunk)
    if chunk.channel != "call" or not recorded_calls:
        return
    started_call_count = len(step.calls)
    if not started_call_count or (
        started_call_count < len(recorded_calls)
        and len(step.calls[-1].fragments) >= len(recorded_calls[started_call_count - 1].fragments)
    ):
        step.calls.append(
            ToolCallRecord(id=recorded_calls[started_call_count].id, name=recorded_calls[started_call_count].name)
        )
    step.calls[-1].fragments.append(chunk.text)


_players: dict[str, Player] = {}


def get_player(job_id: str) -> Player | None:
    return _players.get(job_id)


def start_playback(workspace: Workspace, job: Job, is_stepping: bool) -> Job:
    """Start replaying a stored job, and return the replay job. For a replay job, replay its source."""
    store = workspace.store
    source_job = store.get_job(job.key.removeprefix(REPLAY_KEY_PREFIX)) or store.get_job(job.id) or job
    replay_job, runs = file_format.copy_as_recording(source_job, store.load_runs(source_job.id))
    replay_job.key = REPLAY_KEY_PREFIX + source_job.id
    replay_job.title = TITLE_PREFIX + source_job.title.removeprefix(TITLE_PREFIX)
    _delete_unmodified_replays(workspace, source_job)
    player = _players[replay_job.id] = Player(workspace, runs, is_stepping)
    try:
        workspace.worker.start_job(replay_job, player.play)
    except UserError:
        del _players[replay_job.id]
        raise
    return replay_job


def _delete_unmodified_replays(workspace: Workspace, source_job: Job) -> None:
    """Delete the earlier replays of `source_job`, except those with live runs, corrections or votes."""
    store = workspace.store
    unmodified_ids = [
        job_summary.id
        for job_summary in store.list_jobs_without_live_runs(REPLAY_KEY_PREFIX + source_job.id)
        if (replay_job := store.get_job(job_summary.id))
        and _encode_data_without_ids(replay_job) == _encode_data_without_ids(source_job)
    ]
    for job_id in unmodified_ids:
        workspace.worker.stop(job_id)
    if unmodified_ids:
        store.delete_records(unmodified_ids)


def _encode_data_without_ids(job: Job) -> bytes:
    return re.sub(rb'"[0-9a-f]{21}"', b"", serialization.encode_json(job.data))
