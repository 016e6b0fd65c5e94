"""Appends a recorded model call, such as a chat turn or a step of a tool loop, to a suite as a case."""

import itertools
import json
from typing import Any

from turnscope.comparison.checks import CHECKS
from turnscope.comparison.suite import TASK_KEYS, SuiteSource, parse_suite
from turnscope.comparison.suite_conversion import build_suite_from_model_call
from turnscope.comparison.templates import VARIABLE_PATTERN
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import Run

NEW_SUITE_NAME = "Captured cases"
MAX_ID_CHARACTERS = 40


def append_model_call(source: SuiteSource | None, run: Run, step: ModelStep) -> SuiteSource:
    """Return `source` with the request of `step` as its last case, or unchanged if it already has that case.

    If `source` is None, a new suite takes the call's system message and settings, so that they can be edited once
    for all cases. Raises UserError if the request is not a valid case.
    """
    shared_fields = build_suite_from_model_call(run, step)
    [case] = shared_fields.pop("cases")
    case = _split_messages(case) | _build_expected_calls(step)
    if tools := shared_fields.pop("tools", None):
        case["tools"] = tools
    if source is None:
        system_field = {"system": case["system"]} if "system" in case and "{{" not in case["system"] else {}
        source = {"name": NEW_SUITE_NAME, **shared_fields, **system_field, "cases": []}
    case = _override_shared_keys(case, source)
    if any(all(case.get(key) == other_case.get(key) for key in TASK_KEYS) for other_case in source["cases"]):
        return source
    case = {"id": _generate_case_id(step, source)} | case
    parse_suite({"cases": [case]})
    return source | {"cases": [*source["cases"], case]}


def _split_messages(case: SuiteSource) -> SuiteSource:
    """Move a leading system message to `system` and a trailing user message to `prompt`, if they are plain text."""
    messages = list(case["messages"])
    fields: SuiteSource = {}
    for key, role, index in (("prompt", "user", -1), ("system", "system", 0)):
        content = messages[index]["content"] if messages and messages[index]["role"] == role else None
        if isinstance(content, str) and content.strip() and (key == "prompt" or fields or len(messages) > 1):
            fields[key] = messages.pop(index)["content"]
    return {key: value for key, value in (case | fields | {"messages": messages}).items() if value}


def _build_expected_calls(step: ModelStep) -> SuiteSource:
    if not step.calls or any(call.args is None for call in step.calls):
        return {}
    return {"tool_calls": [{"name": call.name, "args": call.args} for call in step.calls], "max_steps": 1}


def _override_shared_keys(case: SuiteSource, source: SuiteSource) -> SuiteSource:
    """Return `case` with null for each shared key that would change its request or needs a variable."""
    if source.get("prompt") or any(entry.get("vars") for entry in [source, *source["cases"]]):
        case = {key: value if key == "tools" else _escape_variables(value) for key, value in case.items()}
    if "system" in case and case["system"] == source.get("system"):
        case = {key: value for key, value in case.items() if key != "system"}
    removed_keys = [
        key
        for key, value in source.items()
        if (key in TASK_KEYS and key != "system")
        or key == "fields"
        or (key in ("system", *CHECKS) and any(VARIABLE_PATTERN.findall(json.dumps(value, ensure_ascii=False))))
        # A case that stops at its tool calls has no answer for the suite's checks.
        or (key in CHECKS and "tool_calls" in case)
    ]
    return dict.fromkeys(removed_keys) | case


def _escape_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escape_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escape_variables(item) for item in value]
    return value.replace("{{", "\\{{") if isinstance(value, str) else value


def _generate_case_id(step: ModelStep, source: SuiteSource) -> str:
    """Return a unique id that starts with the last user message. A baseline finds a case by its id."""
    text = next((message.text for message in reversed(step.messages) if message.type == "human"), "")
    stem = " ".join(text.split())[:MAX_ID_CHARACTERS].strip() or "case"
    used_ids = {str(case.get("id") or number) for number, case in enumerate(source["cases"], 1)}
    candidates = itertools.chain([stem], (f"{stem} ({number})" for number in itertools.count(2)))
    return next(case_id for case_id in candidates if case_id not in used_ids)
