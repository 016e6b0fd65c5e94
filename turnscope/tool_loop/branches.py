"""Creating a session's branches. Each branch is a run that holds only its own steps, so usage is counted once."""

import json
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from turnscope.errors import UserError
from turnscope.json_values import parse_strict_json
from turnscope.storage.records import Job, Run
from turnscope.tool_loop.job_data import TOOLS_JOB, BranchData, edit_branch_data, get_branch_data
from turnscope.tool_loop.message_state import ToolCallRequest, find_turn_start, get_pending_calls, get_tool_calls
from turnscope.tool_loop.stepper import LoopConfig, record_result
from turnscope.tool_loop.structured_answer import get_requested_schema
from turnscope.tools.execution import ToolCallResult
from turnscope.tools.registry import Toolset
from turnscope.tools.tool import SyntheticResultLabel


def create_root_branch(job: Job, history: Sequence[BaseMessage], loop_config: LoopConfig) -> Run:
    message_count = len(history)
    branch_data = BranchData(
        loop_config=loop_config,
        inherited_message_count=message_count,
        tool_choice_start_index=message_count,
        step_limit_start_index=message_count,
    )
    return Run(
        kind="tools", job=job.id, title=job.title, messages=list(history), data=TOOLS_JOB.dump_run_data(branch_data)
    )


def fork_branch(run: Run, history: Sequence[BaseMessage], change_summary: str, edited_index: int | None = None) -> Run:
    """Return a new branch that starts with `history`, a prefix of the run's messages with at most one edit."""
    parent_data, message_count = get_branch_data(run), len(history)
    branch_data = BranchData(
        loop_config=parent_data.loop_config,
        toolset=parent_data.toolset,
        change_summary=change_summary,
        inherited_message_count=message_count,
        edited_index=edited_index,
        tool_choice_start_index=min(parent_data.tool_choice_start_index, message_count),
        step_limit_start_index=min(parent_data.step_limit_start_index, message_count),
    )
    return Run(
        kind="tools",
        job=run.job,
        parent=run.id,
        title=run.title,
        messages=list(history),
        data=TOOLS_JOB.dump_run_data(branch_data),
    )


def build_manual_result(text: str) -> ToolCallResult:
    return ToolCallResult(text, label=SyntheticResultLabel.MANUAL)


def build_failure_result(text: str) -> ToolCallResult:
    return ToolCallResult(
        f"Error: {text.strip() or 'The tool failed.'}", is_error=True, label=SyntheticResultLabel.SIMULATED_FAILURE
    )


def build_rejection_result(reason: str = "") -> ToolCallResult:
    return ToolCallResult(
        f"Error: The user rejected this call. {reason}".strip(), is_error=True, label=SyntheticResultLabel.REJECTED
    )


def fork_with_result(run: Run, message_index: int, call_id: str, result: ToolCallResult) -> Run:
    """Return a branch with another result for a call. `message_index` is its result's index, or the end if pending."""
    history = run.messages[:message_index]
    request = _get_pending_call(history, call_id)
    branch = fork_branch(run, history, f"{request.name}: {result.label}")
    record_result(branch, request, result)
    return branch


def fork_with_arguments(run: Run, message_index: int, call_id: str, arguments_text: str) -> Run:
    """Return a branch with other arguments for a call. Invalid arguments are allowed, and yield an error result."""
    history = list(run.messages[:message_index])
    tool_name, turn_index = _get_pending_call(history, call_id).name, find_turn_start(history)
    try:
        args = parse_strict_json(arguments_text)
    except ValueError:
        args = None
    edited_request = ToolCallRequest(call_id, tool_name, args if isinstance(args, dict) else arguments_text)
    history[turn_index] = _replace_tool_calls(
        history[turn_index],
        [edited_request if request.id == call_id else request for request in get_tool_calls(history[turn_index])],
    )
    return fork_branch(run, history, f"{tool_name}: arguments edited", edited_index=turn_index)


def fork_with_text(run: Run, message_index: int, text: str) -> Run:
    """Return a branch that ends at `message_index`, with that message's text replaced and its other content kept."""
    message = run.messages[message_index]
    if isinstance(message, ToolMessage):
        return fork_with_result(run, message_index, message.tool_call_id, build_manual_result(text))
    if not text.strip() and not get_tool_calls(message):
        raise UserError("A message cannot be empty. Enter some text, or close the editor.")
    blocks = message.content if isinstance(message.content, list) else []
    non_text_blocks = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    content = [{"type": "text", "text": text}, *non_text_blocks] if non_text_blocks else text
    edited_message = message.model_copy(update={"content": content})
    # A system message alone is not a prompt, so the messages up to the next reply are kept.
    history = list(run.messages)
    reply_indexes = (index for index in range(message_index, len(history)) if history[index].type == "ai")
    end_index = next(reply_indexes, len(history)) if message.type == "system" else message_index + 1
    return fork_branch(
        run,
        [*history[:message_index], edited_message, *history[message_index + 1 : end_index]],
        "message edited",
        edited_index=message_index,
    )


def fork_with_description(run: Run, toolset: Toolset, tool_name: str, description: str) -> Run:
    """Return a branch that ends at the last question, with another description of one tool in `toolset`."""
    if description == toolset.get_description(tool_name):
        raise UserError(f"The description of {tool_name} is unchanged. Edit it first.")
    branch = fork_branch(run, run.messages[: find_question_end(run.messages)], f"{tool_name}: description reworded")
    with edit_branch_data(branch) as branch_data:
        branch_data.toolset = toolset.with_description(tool_name, description)
    return branch


def find_question_end(messages: Sequence[BaseMessage]) -> int:
    """Return the index after the user's last message or, if there is none, that of the first reply."""
    for index in reversed(range(len(messages))):
        if messages[index].type == "human" and not get_requested_schema(messages[index]):
            return index + 1
    return next((index for index, message in enumerate(messages) if message.type == "ai"), len(messages))


def format_arguments(request: ToolCallRequest) -> str:
    return request.args if isinstance(request.args, str) else json.dumps(request.args, ensure_ascii=False, indent=2)


def _get_pending_call(history: Sequence[BaseMessage], call_id: str) -> ToolCallRequest:
    if not (request := next((request for request in get_pending_calls(history) if request.id == call_id), None)):
        raise UserError(f"This branch has no tool call with id {call_id}. Reload the page.")
    return request


def _replace_tool_calls(message: BaseMessage, calls: list[ToolCallRequest]) -> BaseMessage:
    valid_calls = [
        tool_call(name=call.name, args=call.args, id=call.id) for call in calls if isinstance(call.args, dict)
    ]
    invalid_calls = [
        invalid_tool_call(name=call.name, args=call.args, id=call.id) for call in calls if isinstance(call.args, str)
    ]
    return message.model_copy(update={"tool_calls": valid_calls, "invalid_tool_calls": invalid_calls})
