"""Formats a branch as a script that builds the same agent with `create_agent`."""

import textwrap
from typing import Any

from turnscope.errors import UserError
from turnscope.inspection.snippets.script_builder import Script
from turnscope.inspection.snippets.source_formatter import INDENT, format_assignment, format_value
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, RawCode
from turnscope.storage.records import Run
from turnscope.tool_loop import branches, structured_answer, tool_code
from turnscope.tool_loop.job_data import get_branch_data, get_branch_toolset
from turnscope.tool_loop.session_actions import DELETED_SESSION_MESSAGE
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.workspaces.workspace import Workspace

MIDDLEWARE_TEMPLATE = """@wrap_model_call
{prefix}def set_tool_options(request, handler):
{body}
    return {await_prefix}handler(request)"""
FORCED_CHOICE_TEMPLATE = """    if request.messages[-1].type != "tool":  # forcing every call would never end the loop
        request = request.override(tool_choice={})"""


def build_script(workspace: Workspace, run: Run, step: ModelStep) -> str:
    if not (job := workspace.store.get_job(run.job or "")):
        raise UserError(DELETED_SESSION_MESSAGE)
    script, toolset, loop_config = Script(), get_branch_toolset(job, run), get_branch_data(run).loop_config
    tool_bindings = tool_code.add_tools(script, workspace, toolset, run.messages)
    messages = list(step.messages[: branches.find_question_end(step.messages)])
    agent_arguments: dict[str, Any] = {"tools": [RawCode(tool_bindings.variable_names[name]) for name in toolset.names]}
    if len(messages) > 1 and messages[0].type == "system":
        agent_arguments["system_prompt"] = messages.pop(0).text
    if loop_config.answer_schema:
        schema = structured_answer.parse_answer_schema(loop_config.answer_schema)
        class_name, _ = script.add_schema_class({"properties": {}} | schema)
        # Many servers reject ProviderStrategy together with tools.
        script.add_import("langchain.agents.structured_output", "ToolStrategy")
        agent_arguments["response_format"] = RawCode(f"ToolStrategy({class_name})")
    agent_arguments["middleware"] = [RawCode(f"ModelCallLimitMiddleware(run_limit={loop_config.max_steps})")]
    if toolset.names and (middleware_body := _format_tool_options(loop_config)):
        async_prefix, await_prefix = ("async ", "await ") if tool_bindings.is_async else ("", "")
        script.sections.append(
            MIDDLEWARE_TEMPLATE.format(prefix=async_prefix, await_prefix=await_prefix, body=middleware_body)
        )
        script.add_import("langchain.agents.middleware", "wrap_model_call")
        agent_arguments["middleware"].append(RawCode("set_tool_options"))
    agent_arguments["checkpointer"] = RawCode("InMemorySaver()")
    script.add_import("langchain.agents", "create_agent")
    script.add_import("langchain.agents.middleware", "ModelCallLimitMiddleware")
    script.add_import("langgraph.checkpoint.memory", "InMemorySaver")
    script.add_model(step, thread_id="1")
    call_arguments = "inputs, config"
    lines = [
        script.sections.pop(),
        format_assignment("agent", CallExpression("create_agent", (RawCode("model"),), agent_arguments)),
        format_assignment("inputs", {"messages": script.build_message_expressions(messages)}),
    ]
    if runtime_context := loop_config.parse_runtime_context():
        call_arguments += ", context=context"
        lines.append(
            f"context = {tool_bindings.context_class_name}(**{format_value(runtime_context)})"
            if tool_bindings.context_class_name
            else format_assignment("context", runtime_context)
        )
    if tool_bindings.is_async:
        script.add_import("asyncio")
    call_code = (
        f"asyncio.run(agent.ainvoke({call_arguments}))" if tool_bindings.is_async else f"agent.invoke({call_arguments})"
    )
    lines.append(f'result = {call_code}\nfor message in result["messages"]:\n    message.pretty_print()')
    if loop_config.answer_schema:
        lines.append('print(repr(result.get("structured_response")))')
    # In a function, so that `model` or `config` cannot replace a global variable of the tools.
    function_body = textwrap.indent("\n\n".join([*lines, "return result"]), INDENT)
    script.sections += [f"def run_agent():\n{function_body}", 'if __name__ == "__main__":\n    result = run_agent()']
    return script.format_source()


def _format_tool_options(loop_config: LoopConfig) -> str:
    """Return the middleware statements for the loop settings that `create_agent` has no argument for."""
    statements = []
    settings = ({"strict": True} if loop_config.strict else {}) | (
        {} if loop_config.parallel else {"parallel_tool_calls": False}
    )
    if settings:
        statements.append(f"    request = request.override(model_settings={format_value(settings)})")
    if loop_config.tool_choice == "none":
        statements.append('    request = request.override(tool_choice="none")')
    elif loop_config.tool_choice != "auto":
        statements.append(FORCED_CHOICE_TEMPLATE.format(format_value(loop_config.tool_choice)))
    return "\n".join(statements)
