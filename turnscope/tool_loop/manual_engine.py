"""The tool loop without an agent framework: call the model, run the requested tools, append the results, repeat."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage

from turnscope.jobs.model_calls import invoke_model
from turnscope.json_values import JsonSchema
from turnscope.models import structured_output
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Run
from turnscope.tool_loop.message_state import get_pending_calls, has_final_answer
from turnscope.tool_loop.stepper import LoopConfig, Stepper
from turnscope.tools.real_python import process_pool
from turnscope.tools.tool import Tool
from turnscope.workspaces.workspace import Workspace


async def run_loop(stepper: Stepper) -> bool:
    """Run until the model gives a final answer. Return False if the loop paused first."""
    run = stepper.run
    while not has_final_answer(run.messages):
        if pending_calls := get_pending_calls(run.messages):
            if not await stepper.resolve_tool_call(pending_calls[0]):
                return False
        elif stepper.try_start_model_call():
            stepper.record_reply(await invoke_model(stepper.spec, run.messages, **stepper.build_tool_options()))
        else:
            return False
    return True


async def request_structured_answer(stepper: Stepper, method: StructuredOutputMethod, schema: JsonSchema) -> AIMessage:
    return await invoke_model(
        stepper.answer_spec, stepper.run.messages, **structured_output.build_options(method, schema)
    )


async def run_unattended(
    workspace: Workspace, run: Run, spec: ModelSpec, tools: Sequence[Tool], max_steps: int, tool_choice: str = "auto"
) -> None:
    """Run the loop over `run.messages` without user input. Must be called from the run's work function."""
    run.messages = list(run.messages)
    loop_config, start_index = LoopConfig(max_steps=max_steps, tool_choice=tool_choice), len(run.messages)
    stepper = Stepper(
        workspace,
        run,
        spec,
        tools,
        loop_config,
        is_interactive=False,
        tool_choice_start_index=start_index,
        step_limit_start_index=start_index,
    )
    if has_final_answer(run.messages):  # a history that ends in a manually written reply is still sent to the model
        stepper.record_reply(await invoke_model(spec, run.messages, **stepper.build_tool_options()))
    try:
        await run_loop(stepper)
    finally:
        process_pool.release_scope(run.id)
