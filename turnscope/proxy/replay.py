"""Answers a program's calls from a recording of an earlier run."""

import difflib
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from turnscope.errors import UserError
from turnscope.job_registry import validate_job_records
from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.proxy import request_identity
from turnscope.proxy.call_data import RequestData, ResponseData
from turnscope.recordings import file_format
from turnscope.request_parsing.parsed_request import ParsedRequest
from turnscope.storage.records import ChainStep, Run
from turnscope.workspaces.workspace import Workspace

MAX_COMPARED_CALLS = 50
MAX_DIFF_LINES = 40
MAX_LINE_CHARACTERS = 200


@dataclass(frozen=True, eq=False)
class RecordedCall:
    started: float
    request: RequestData
    response: ResponseData
    step: ModelStep  # the call's last model step

    @property
    def response_body(self) -> bytes:
        return (self.step.attempts[-1].raw_response if self.response.body is None else self.response.body).encode()

    def normalize_request(self) -> JsonObject:
        fields = self.request.original_request or request_identity.normalize_request(
            self.request.parameters, self.step.options, self.step.messages
        )
        return fields | {"path": self.request.path}


class Replay:
    """Each recorded call answers one equal request. Order matters only among equal requests."""

    def __init__(self, calls: list[RecordedCall]) -> None:
        self.unused_calls = dict.fromkeys(calls)
        self.first_difference: str | None = None
        self._calls_by_fingerprint: dict[str, deque[RecordedCall]] = defaultdict(deque)
        for call in calls:
            self._calls_by_fingerprint[call.request.fingerprint].append(call)

    def pop_call(self, path: str, request: ParsedRequest) -> RecordedCall | None:
        """Remove and return the recorded call for `request`. If there is none, set `first_difference`."""
        digests = request_identity.compute_message_digests(request.messages)
        if calls := self._calls_by_fingerprint.get(request_identity.compute_fingerprint(path, request, digests)):
            del self.unused_calls[call := calls.popleft()]
            return call
        self.first_difference = self.first_difference or self._format_difference(path, request)
        return None

    def _format_difference(self, path: str, request: ParsedRequest) -> str:
        if not self.unused_calls:
            return "The program made more calls than the recording has."
        parameters = request_identity.normalize_parameters(request)
        sent_lines = _format_lines(
            request_identity.normalize_request(parameters, request.options, request.messages) | {"path": path}
        )
        recorded_line_lists = [
            _format_lines(call.normalize_request()) for call in list(self.unused_calls)[:MAX_COMPARED_CALLS]
        ]
        closest_lines = min(
            recorded_line_lists, key=lambda recorded_lines: len(set(recorded_lines).symmetric_difference(sent_lines))
        )
        diff_lines = list(difflib.unified_diff(closest_lines, sent_lines, "recorded", "sent", n=2, lineterm=""))
        return "\n".join(["This request differs from the recording:", *diff_lines[:MAX_DIFF_LINES]])


def _format_lines(fields: JsonObject) -> list[str]:
    """Return JSON with a line for each line of a long text, so that a difference anywhere in it is visible."""
    text = json.dumps(fields, indent=2, sort_keys=True, ensure_ascii=False).replace("\\n", "\\n\n")
    return [
        line[start : start + MAX_LINE_CHARACTERS]
        for line in text.split("\n")
        for start in range(0, len(line), MAX_LINE_CHARACTERS)
    ]


def load_replay(workspace: Workspace, recording_bytes: bytes) -> Replay:
    job = file_format.import_recording_once(workspace, recording_bytes, validate_job_records)
    try:
        calls = [call for run in workspace.store.load_runs(job.id) for call in _list_recorded_calls(run)]
    except ValidationError:
        raise UserError(file_format.DAMAGED_FILE_ERROR) from None
    if not calls:
        raise UserError("This recording has no calls of a program. Make one with `turnscope run --out FILE`.")
    return Replay(sorted(calls, key=lambda call: call.started))


def _list_recorded_calls(run: Run) -> Iterator[RecordedCall]:
    last_model_step = None
    for step in reversed(run.steps):
        if isinstance(step, ModelStep):
            last_model_step = last_model_step or step
        elif isinstance(step, ChainStep) and step.role == "program_call":
            if step.output and last_model_step:
                request, response = RequestData.model_validate(step.input), ResponseData.model_validate(step.output)
                yield RecordedCall(step.started, request, response, last_model_step)
            last_model_step = None
