"""The SmolLM2 prompt: the instructions that the provider adds, and the template as llama.cpp renders it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from turnscope import event_loop
from turnscope.inspection import request_diff
from turnscope.models.builtin import catalog, server_pool
from turnscope.models.builtin.smollm2_instructions import Instruction
from turnscope.storage.records import Run
from turnscope.tool_loop import branches, stepper
from turnscope.tool_loop.message_state import ToolCallRequest
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.execution import ToolCallResult, execute_tool_call

MODEL_NAME = "smollm2-135m"
TOOL_DEFINITIONS = [{"type": "function", "function": {"name": "look_up", "description": "Find it.", "parameters": {}}}]
# Release 0.2.1 selected the instructions in its template.
RELEASED_TEMPLATE_PATH = Path(__file__).with_name("smollm2_0_2_1.jinja")


def run_builtin_tool(name, args):
    return event_loop.run_blocking(execute_tool_call(list(BUILTIN_TOOLS.values()), name, args))


SUCCESS_RESULT = ToolCallResult("found")
REJECTION_RESULT = branches.build_rejection_result("Please try again.")
INVALID_ARGUMENTS_RESULT = run_builtin_tool("add", {"a": "one"})
RETRYABLE_ERRORS = {
    "invalid arguments": INVALID_ARGUMENTS_RESULT,
    "invalid JSON": run_builtin_tool("add", '{"a": '),
    "unknown tool": run_builtin_tool("subtract", {}),
    "unknown time zone": run_builtin_tool("current_time", {"timezone": "Atlantis"}),
    "invalid expression": run_builtin_tool("calculator", {"expression": "1 +"}),
}
OTHER_ERRORS = {
    "rejection": REJECTION_RESULT,
    "simulated failure": branches.build_failure_result(""),
    "manual error": branches.build_manual_result("error: the disk is full"),
    "non-object arguments": run_builtin_tool("add", "[]"),
    "division by zero": run_builtin_tool("calculator", {"expression": "1 / 0"}),
    "interruption": stepper.INTERRUPTED_RESULT,
    **{f"unattended {input_kind}": result for input_kind, result in stepper.UNATTENDED_RESULTS.items()},
}


def build_tool_turn(*results):
    """Return an assistant message with one call for each result, followed by the results."""
    requests = [ToolCallRequest(str(index), "look_up", {"word": "猫"}) for index in range(len(results))]
    calls = [{"id": request.id, "name": request.name, "args": request.args} for request in requests]
    run = Run(kind="tools", messages=[AIMessage("", tool_calls=calls)])
    for request, result in zip(requests, results, strict=True):
        stepper.record_result(run, request, result)
    return run.messages


ONE_STEP_QUESTION, TWO_STEP_QUESTION = HumanMessage("Look."), HumanMessage("Look, then look again.")
CONVERSATIONS = {
    "success": ([ONE_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT)], Instruction.ANSWER),
    "first of two steps": ([TWO_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT)], Instruction.CONTINUE),
    "second of two steps": ([TWO_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT) * 2], Instruction.ANSWER),
    "two parallel steps": ([TWO_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT, SUCCESS_RESULT)], Instruction.ANSWER),
    "success after a retry": (
        [TWO_STEP_QUESTION, *build_tool_turn(INVALID_ARGUMENTS_RESULT), *build_tool_turn(SUCCESS_RESULT)],
        Instruction.CONTINUE,
    ),
    "second error": ([ONE_STEP_QUESTION, *build_tool_turn(INVALID_ARGUMENTS_RESULT) * 2], Instruction.EXPLAIN_ERROR),
    "error in a new question": ([ONE_STEP_QUESTION, *build_tool_turn(INVALID_ARGUMENTS_RESULT)] * 2, Instruction.RETRY),
    "error with a success": (
        [ONE_STEP_QUESTION, *build_tool_turn(INVALID_ARGUMENTS_RESULT, SUCCESS_RESULT)],
        Instruction.RETRY,
    ),
    "error with a rejection": (
        [ONE_STEP_QUESTION, *build_tool_turn(INVALID_ARGUMENTS_RESULT, REJECTION_RESULT)],
        Instruction.EXPLAIN_ERROR,
    ),
    "empty result": (
        [SystemMessage("Be brief."), ONE_STEP_QUESTION, *build_tool_turn(ToolCallResult(""))],
        Instruction.ANSWER,
    ),
    "content blocks": (
        [
            ONE_STEP_QUESTION,
            build_tool_turn(SUCCESS_RESULT)[0],
            ToolMessage([{"type": "text", "text": "found"}], tool_call_id="0"),
        ],
        Instruction.ANSWER,
    ),
    **{
        name: ([ONE_STEP_QUESTION, *build_tool_turn(error)], Instruction.RETRY)
        for name, error in RETRYABLE_ERRORS.items()
    },
    **{
        name: ([ONE_STEP_QUESTION, *build_tool_turn(error)], Instruction.EXPLAIN_ERROR)
        for name, error in OTHER_ERRORS.items()
    },
}


@pytest.fixture
def call_mock_builtin(call_model, server, monkeypatch):
    """A function that calls a model and returns the step. A built-in model's requests go to the mock server."""

    async def get_mock_endpoint(name):
        return server_pool.ServerEndpoint(f"{server.url}/v1", "mock-api-key", 8192)

    def send_messages(messages, tools=TOOL_DEFINITIONS, model=f"builtin:{MODEL_NAME}"):
        step = call_model(model, messages, **({"tools": tools} if tools else {}))
        assert step.status == "ok", step.error
        return step

    monkeypatch.setattr(server_pool, "ensure_server", get_mock_endpoint)
    return send_messages


def apply_template(endpoint, step):
    response = httpx.post(
        endpoint.base_url.removesuffix("/v1") + "/apply-template",
        headers={"Authorization": f"Bearer {endpoint.api_key}"},
        json={"messages": list(step.body["messages"]), "tools": step.body.get("tools", [])},
        timeout=60,
        trust_env=False,
    )
    return response.json()["prompt"]


def serve_template(template_path):
    process = server_pool.ServerProcess(replace(catalog.get_model(MODEL_NAME), template=template_path))
    try:
        yield partial(apply_template, process.startup_future.result())
    finally:
        process.stop()


@pytest.fixture(scope="module")
def render_prompt(builtin_model):
    """A function that returns the prompt for a step's request."""
    builtin_model(MODEL_NAME)
    yield from serve_template(catalog.SMOLLM2_TEMPLATE)


@pytest.fixture(scope="module")
def render_released_prompt(builtin_model):
    builtin_model(MODEL_NAME)
    yield from serve_template(RELEASED_TEMPLATE_PATH)


@pytest.mark.parametrize("conversation_name", CONVERSATIONS)
def test_last_result_ends_with_the_instruction_and_the_inspector_shows_it(call_mock_builtin, conversation_name):
    messages, expected_instruction = CONVERSATIONS[conversation_name]
    step = call_mock_builtin(messages)
    assert expected_instruction in str(step.body["messages"][-1]["content"])
    assert step.messages[-1].content == messages[-1].content
    [difference] = [difference for difference in request_diff.get_differences(step) if difference.name == "messages"]
    assert difference.kind == "changed" and expected_instruction in difference.reason


def test_other_builtin_models_get_no_instruction(call_mock_builtin):
    step = call_mock_builtin([ONE_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT)], model="builtin:qwen2.5-1.5b")
    assert step.body["messages"][-1]["content"] == SUCCESS_RESULT.content


@pytest.mark.parametrize("tools", [TOOL_DEFINITIONS, []], ids=["with tools", "without tools"])
@pytest.mark.parametrize("conversation_name", CONVERSATIONS)
def test_prompt_is_identical_to_that_of_the_released_template(
    call_mock_builtin, render_prompt, render_released_prompt, conversation_name, tools
):
    messages, _ = CONVERSATIONS[conversation_name]
    assert render_prompt(call_mock_builtin(messages, tools)) == render_released_prompt(
        call_mock_builtin(messages, tools, model="lab:m")
    )


def test_prompt_without_tools_is_plain_chatml(call_mock_builtin, render_prompt):
    assert render_prompt(call_mock_builtin([SystemMessage("Be brief."), HumanMessage("Hi")], tools=[])) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )


def test_system_turn_has_both_the_system_message_and_the_tools(call_mock_builtin, render_prompt):
    system_turn = render_prompt(call_mock_builtin([SystemMessage("Be brief."), HumanMessage("Hi")])).split(
        "<|im_end|>"
    )[0]
    assert "Be brief." in system_turn and '"look_up"' in system_turn


def test_parallel_results_are_rendered_in_one_turn(call_mock_builtin, render_prompt):
    prompt = render_prompt(
        call_mock_builtin([ONE_STEP_QUESTION, *build_tool_turn(ToolCallResult("one"), ToolCallResult("two"))])
    )
    assert '{"name": "look_up", "arguments": {"word": "猫"}}' in prompt
    assert "<|im_start|>user\nlook_up returned: one\nlook_up returned: two\n" in prompt


def test_each_prompt_extends_the_previous_one_so_that_the_cache_is_reused(call_mock_builtin, render_prompt):
    messages = [ONE_STEP_QUESTION, *build_tool_turn(SUCCESS_RESULT), AIMessage("One."), HumanMessage("Again.")]
    first_prompt, second_prompt, third_prompt = (
        render_prompt(call_mock_builtin(messages[:length])) for length in (1, 3, 5)
    )
    assert third_prompt.startswith(second_prompt)
    assert second_prompt.startswith(first_prompt)
