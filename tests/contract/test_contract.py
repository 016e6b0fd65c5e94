"""Contract tests for each provider's chat model."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support.polling import wait_until
from turnscope import model_check
from turnscope.jobs.model_calls import invoke_model
from turnscope.storage.records import Run

DETERMINISTIC_SETTINGS = {"temperature": 0, "max_tokens": 1000}
OPERAND_PROPERTIES = {"a": {"type": "integer"}, "b": {"type": "integer"}}
MULTIPLY_PARAMETERS = {"type": "object", "properties": OPERAND_PROPERTIES, "required": ["a", "b"]}
MULTIPLY_TOOL = {"name": "math.multiply", "description": "Multiply two numbers.", "parameters": MULTIPLY_PARAMETERS}


@pytest.mark.slow_for("builtin", "ollama", "llama-server")
def test_model_check_reports_the_known_capabilities(workspace, target):
    spec = workspace.resolve_model(target.model)
    job = model_check.start_model_check(workspace, spec)
    wait_until(lambda: workspace.worker.get_job(job.id).status == "ok", timeout=900)
    probe_results = model_check.get_check_report(workspace, spec).results
    failure_details = {name: result.detail for name, result in probe_results.items() if not result.passed}
    assert set(failure_details) == target.unsupported_features, failure_details
    assert model_check.select_structured_output_method(workspace, spec) not in target.unsupported_features
    assert ("tool_choice" in model_check.get_unsupported_options(workspace, spec)) == (
        "tool_choice" in target.unsupported_features
    )


def test_non_streaming_reply_is_complete_and_has_usage(call_model, target):
    step = call_model(
        target.model, "Reply with one word: hello", DETERMINISTIC_SETTINGS | {"stream": False, "seed": 1, "top_p": 0.9}
    )
    assert (step.status, step.error) == ("ok", None)
    assert step.usage.input_tokens > 0 < step.usage.output_tokens
    assert step.served_model


@pytest.mark.slow_for("builtin", "ollama", "llama-server")
def test_a_strict_tool_with_a_dotted_name_round_trips(call_model, target):
    messages = [HumanMessage("What is 123 times 47?")]
    step = call_model(
        target.model, messages, DETERMINISTIC_SETTINGS, tools=[MULTIPLY_TOOL], strict=True, parallel_tool_calls=False
    )
    assert [(tool_call.name, tool_call.args) for tool_call in step.calls] == [("math.multiply", {"a": 123, "b": 47})], (
        step.error
    )
    messages += [step.reply, ToolMessage("5781", tool_call_id=step.calls[0].id)]
    assert "5781" in call_model(target.model, messages, DETERMINISTIC_SETTINGS, tools=[MULTIPLY_TOOL]).text.replace(
        ",", ""
    )


def test_conversation_from_another_provider_continues(call_model, target):
    other_provider_message = AIMessage(
        "",
        additional_kwargs={"reasoning_content": "I need the tool."},
        invalid_tool_calls=[{"name": "math.multiply", "args": "a=1", "id": "call_1", "error": "Not JSON"}],
        response_metadata={"model": "other:m", "reasoning_items": [{"type": "reasoning", "id": "rs_1"}]},
    )
    messages = [
        HumanMessage("What is 123 times 47?"),
        other_provider_message,
        ToolMessage("5781", tool_call_id="call_1"),
    ]
    step = call_model(target.model, messages, DETERMINISTIC_SETTINGS, tools=[MULTIPLY_TOOL])
    assert (step.status, step.error) == ("ok", None)


def test_stop_retains_the_text_and_the_next_call_succeeds(workspace, call_model, target):
    async def send_request(run):
        spec = workspace.resolve_model(target.model).with_settings(**DETERMINISTIC_SETTINGS)
        await invoke_model(spec, [HumanMessage("Write a long story about a lighthouse.")])

    run = Run(kind="chat")
    workspace.worker.start_run(run, send_request)
    wait_until(lambda: run.steps and run.steps[0].text, timeout=120)
    workspace.worker.stop(run.id)
    assert (run.status, bool(workspace.store.get_run(run.id).steps[0].text)) == ("stopped", True)
    assert call_model(target.model, "Reply with one word: hello", DETERMINISTIC_SETTINGS).status == "ok"


def test_unknown_model_and_context_overflow_give_actionable_errors(call_model, target):
    if target.rejects_unknown_models:
        step = call_model(target.model.partition(":")[0] + ":no-such-model")
        assert (step.status, "no-such-model" in step.error) == ("error", True)
    if target.context_size:  # one word of many tokens, so that the rejection comes from the server
        step = call_model(target.model, "7" * (target.context_size + 500), DETERMINISTIC_SETTINGS)
        assert (step.status, step.text) == ("error", "")
        assert "longer than the model's context" in step.error
