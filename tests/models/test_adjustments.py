"""Request adjustments have codes, and the plain notes of older steps are upgraded when they are read."""

import json

import pytest

from tests.models.test_tool_calls import build_tool_definition
from turnscope.inspection.request_diff import get_differences
from turnscope.models import structured_output
from turnscope.models.adjustments import RequestAdjustment
from turnscope.models.model_step import ModelStep

TOOL_DEFINITIONS = [build_tool_definition("f")]
OBJECT_SCHEMA = {"type": "object"}
ADJUSTED_CALLS = [
    ("lab:m", {"tools": [build_tool_definition("math.add")]}, [("tools", "tool_renamed")]),
    ("lab:m", {"tools": TOOL_DEFINITIONS, "strict": True}, [("tools[].parameters", "strict_schema_applied")]),
    ("ollama:m", {"tools": TOOL_DEFINITIONS, "tool_choice": "none"}, [("tools", "tools_removed")]),
    ("openai:m", {"settings": {"max_tokens": 5}}, [("max_tokens", "max_tokens_raised")]),
    ("deepseek:m", {"tools": TOOL_DEFINITIONS, "tool_choice": "any"}, [("reasoning", "reasoning_disabled")]),
    (
        "deepseek:m",
        structured_output.build_options("json_schema", OBJECT_SCHEMA),
        [("messages", "json_instruction_added"), ("response_format", "json_mode_substituted")],
    ),
]


def read_legacy_step(notes, **fields):
    stored_step = {"model": "lab:m", "provider_kind": "compatible", "notes": notes, **fields}
    return ModelStep.model_validate_json(json.dumps(stored_step))


@pytest.mark.parametrize(("model", "arguments", "expected_adjustments"), ADJUSTED_CALLS)
def test_an_adjustment_has_the_same_code_as_its_upgraded_note(call_model, model, arguments, expected_adjustments):
    step = call_model(model, **arguments)
    assert [(adjustment.option, adjustment.code) for adjustment in step.adjustments] == expected_adjustments
    assert read_legacy_step(step.model_dump()["notes"]).adjustments == step.adjustments


def test_a_legacy_note_is_the_reason_for_each_option_that_it_affects():
    note = "llama.cpp cannot force a tool by name, so that tool alone was offered, as required."
    options = {"tools": [*TOOL_DEFINITIONS, build_tool_definition("g")], "tool_choice": {"function": {"name": "f"}}}
    step = read_legacy_step([note], options=options, body={"tools": TOOL_DEFINITIONS, "tool_choice": "required"})
    reasons_by_option = {difference.name: difference.reason for difference in get_differences(step)}
    assert reasons_by_option["tools"] == reasons_by_option["tool_choice"] == note


def test_an_unrecognised_legacy_note_keeps_its_message():
    assert read_legacy_step(["Other."]).model_dump()["notes"] == ["Other."]


def test_the_diff_does_not_depend_on_the_message_of_a_stored_adjustment():
    adjustment = RequestAdjustment(option="seed", code="seed_removed", message="Not about the system message.")
    step = ModelStep(model="lab:m", provider_kind="compatible", options={"seed": 1}, adjustments=[adjustment])
    stored_step = ModelStep.model_validate_json(step.model_dump_json())
    reasons_by_option = {difference.name: difference.reason for difference in get_differences(stored_step)}
    assert (reasons_by_option["seed"], reasons_by_option["messages"]) == (adjustment.message, "")
