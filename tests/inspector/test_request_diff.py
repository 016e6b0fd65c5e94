"""The request diff explains each difference between the requested options and the request body."""

import pytest

from tests.inspector.sample_runs import ADD_TOOL
from turnscope.inspection import request_diff
from turnscope.models import structured_output


def get_differences_by_name(step):
    return {difference.name or difference.body_path: difference for difference in request_diff.get_differences(step)}


def test_an_omitted_or_changed_setting_has_a_reason(call_model):
    differences = get_differences_by_name(
        call_model("openai:gpt-4o", settings={"seed": 1, "max_tokens": 5, "temperature": 0.5})
    )
    assert (differences["seed"].kind, differences["seed"].reason) == (
        "left out",
        "The Responses API has no such setting.",
    )
    max_tokens_difference = differences["max_tokens"]
    assert (
        max_tokens_difference.kind,
        max_tokens_difference.requested_value,
        max_tokens_difference.body_path,
        max_tokens_difference.sent_value,
    ) == (
        "changed",
        5,
        "max_output_tokens",
        16,
    )
    assert "raised to 16" in max_tokens_difference.reason
    assert differences["temperature"].kind == "same"
    assert differences["store"].kind == "added"


def test_a_renamed_setting_reports_its_body_path(call_model):
    differences = get_differences_by_name(call_model("ollama:m", settings={"max_tokens": 9}))
    assert (differences["max_tokens"].kind, differences["max_tokens"].body_path) == ("renamed", "options.num_predict")


def test_an_injected_system_message_is_reported_as_a_change(call_model):
    differences = get_differences_by_name(
        call_model("deepseek:m", **structured_output.build_options("json_schema", {"type": "object"}))
    )
    messages_difference = differences["messages"]
    assert (messages_difference.kind, messages_difference.requested_value, messages_difference.sent_value) == (
        "changed",
        1,
        2,
    )
    assert "system message" in differences["messages"].reason
    assert "JSON mode" in differences["response_format"].reason


def test_a_tool_choice_that_the_server_ignored_is_not_reported_as_omitted(call_model):
    differences = get_differences_by_name(call_model(tools=[ADD_TOOL], tool_choice="any"))
    assert differences["tool_choice"].kind == "not followed"


def test_fields_added_or_replaced_by_extra_body_are_attributed_to_it(call_model):
    differences = get_differences_by_name(
        call_model(settings={"temperature": 1, "extra_body": {"top_k": 3, "temperature": 0}})
    )
    assert differences["extra_body.top_k"].sent_value == 3
    assert (differences["temperature"].sent_value, differences["temperature"].reason) == (
        0,
        "The extra body replaced it.",
    )


@pytest.mark.parametrize("provider", ["lab", "openai", "azure", "deepseek", "ollama"])
def test_every_field_that_was_sent_is_listed_and_every_difference_explained(call_model, provider):
    settings = {"temperature": 1, "stop": "x", "max_tokens": 99, "reasoning": "low"}
    step = call_model(f"{provider}:gpt-5", settings=settings, tools=[ADD_TOOL], strict=True, parallel_tool_calls=True)
    differences = request_diff.get_differences(step)
    assert {difference.body_path.partition(".")[0] for difference in differences} >= set(step.body)
    assert {difference.name for difference in differences} >= {*settings, "tools", "strict"}
    assert all(difference.reason for difference in differences if difference.kind != "same")
