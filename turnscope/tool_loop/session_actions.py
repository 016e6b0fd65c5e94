"""The user's actions on a session.

Each action claims the session's job, so only one runs at a time across all processes. Actions on an existing branch
return the id of the branch that continues. An action with a repeated `idempotency_key` returns the first result.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from langchain_core.messages import BaseMessage, HumanMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.storage.records import Run
from turnscope.tool_loop import branches, message_state, structured_answer
from turnscope.tool_loop.branch_runner import BranchExecution, RunRequest, start_executions
from turnscope.tool_loop.job_data import (
    TOOLS_JOB,
    PendingInput,
    SessionData,
    edit_branch_data,
    get_branch_data,
    get_branch_toolset,
)
from turnscope.tool_loop.stepper import INTERRUPTED_RESULT, LoopConfig, record_result, was_interrupted
from turnscope.tools import registry
from turnscope.tools.execution import ToolCallResult
from turnscope.tools.tool import SyntheticResultLabel
from turnscope.workspaces.workspace import Workspace

DELETED_SESSION_MESSAGE = "This session has been deleted. Start a new one."
SKIPPED_RESULT = ToolCallResult(
    "Error: This call was not run, as the user went on.", is_error=True, label=SyntheticResultLabel.SKIPPED
)


@dataclass(frozen=True)
class BranchVersion:
    """The state of a branch when it was displayed. An action is not applied if the branch has changed since."""

    job_id: str
    run_id: str
    message_count: int
    step_count: int

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls(run.job or "", run.id, len(run.messages), len(run.steps))


def start_session(
    workspace: Workspace,
    session_data: SessionData,
    history: Sequence[BaseMessage],
    run_requests: Sequence[RunRequest],
    *,
    idempotency_key: Hashable | None = None,
) -> Run:
    """Start a session with one branch for each of `run_requests`, and return the first branch."""

    def create_session() -> str:
        for run_request in run_requests:
            _validate_loop_config(run_request.loop_config, session_data.toolset)
        job = TOOLS_JOB.create_job(session_data, title=message_state.build_title(history) or "Tool session")
        root_branch = branches.create_root_branch(job, history, run_requests[0].loop_config)
        executions = [BranchExecution(root_branch, run_requests[0])]
        executions += [
            BranchExecution(_fork_from_end(root_branch, other_request), other_request)
            for other_request in run_requests[1:]
        ]
        start_executions(workspace, job, lambda: executions)
        return root_branch.id

    if not (run := workspace.worker.get_run(workspace.worker.start_once(idempotency_key, create_session))):
        raise UserError(DELETED_SESSION_MESSAGE)
    return run


def continue_session(
    workspace: Workspace, version: BranchVersion, run_request: RunRequest, *, idempotency_key: Hashable | None = None
) -> str:
    """Continue a branch by one step or to completion, in a new branch if the model or loop settings changed."""

    def prepare_execution(run: Run) -> BranchExecution:
        branch = _fork_if_config_changed(run, run_request)
        if run.status == "step_limit":
            with edit_branch_data(branch) as branch_data:
                branch_data.step_limit_start_index = len(branch.messages)
        return BranchExecution(branch, run_request)

    return _submit_action(workspace, version, run_request, prepare_execution, idempotency_key)


def send_follow_up(
    workspace: Workspace,
    version: BranchVersion,
    run_request: RunRequest,
    text: str,
    *,
    idempotency_key: Hashable | None = None,
) -> str:
    """Skip any pending tool calls, append `text` as a user message, and continue."""

    def prepare_execution(run: Run) -> BranchExecution:
        branch = _fork_if_config_changed(run, run_request)
        for pending_call in message_state.get_pending_calls(branch.messages):
            record_result(
                branch, pending_call, INTERRUPTED_RESULT if was_interrupted(run, pending_call) else SKIPPED_RESULT
            )
        branch.messages = [*branch.messages, HumanMessage(text)]
        # A recording's tools run only when the user presses Step or Run.
        return BranchExecution(branch, replace(run_request, single_step=True) if run.recorded else run_request)

    # A stale follow-up raises instead of being ignored, so that the page can restore its text.
    stale_message = "This session has changed, possibly in another tab. Review it and send the message again."
    return _submit_action(workspace, version, run_request, prepare_execution, idempotency_key, stale_message)


def resolve_pending_call(
    workspace: Workspace,
    version: BranchVersion,
    run_request: RunRequest,
    result: ToolCallResult | None,
    *,
    idempotency_key: Hashable | None = None,
) -> str:
    """Record `result` for the call that awaits input, or approve the call if it is None. Never creates a branch."""

    def prepare_execution(run: Run) -> BranchExecution:
        if not get_pending_input(run):
            raise UserError("This call is not awaiting input. Press Step or Run.")
        call = message_state.get_pending_calls(run.messages)[0]
        if result:
            record_result(run, call, result)
        return BranchExecution(
            run,
            replace(run_request, loop_config=get_branch_data(run).loop_config),
            approved_call_id=None if result else call.id,
            step_budget=0 if result else 1,
            tools_only=bool(describe_config_changes(run, run_request)),
        )

    return _submit_action(workspace, version, run_request, prepare_execution, idempotency_key)


def start_branch(
    workspace: Workspace,
    version: BranchVersion,
    run_request: RunRequest,
    create_branch: Callable[[Run], Run],
    *,
    idempotency_key: Hashable | None = None,
) -> str:
    """Continue in the branch that `create_branch` returns, typically from a `fork_*` function in `branches`."""

    def prepare_execution(run: Run) -> BranchExecution:
        branch = create_branch(run)
        changes = [get_branch_data(branch).change_summary, *describe_config_changes(run, run_request)]
        _apply_loop_config(branch, run_request.loop_config, ", ".join(filter(None, changes)) or "asked again")
        return BranchExecution(branch, run_request)

    return _submit_action(workspace, version, run_request, prepare_execution, idempotency_key)


def get_pending_input(run: Run) -> PendingInput | None:
    """Return the input that `run` awaits. A recording awaits none, because it continues in a new live branch."""
    if run.recorded or not message_state.get_pending_calls(run.messages):
        return None
    return get_branch_data(run).pending_input


def get_run_toolset(workspace: Workspace, run: Run, definitions: list[JsonObject]) -> registry.Toolset | None:
    """Return the toolset for a session that continues `run`, whose model call was sent `definitions`, if any."""
    if run.kind == "tools" and (job := workspace.store.get_job(run.job or "")):
        return get_branch_toolset(job, run)
    return registry.match_toolset(workspace, definitions) if definitions else None


def describe_config_changes(run: Run, run_request: RunRequest) -> list[str]:
    """Return a short description of each difference from `run` that requires a new branch."""
    old_config, new_config = get_branch_data(run).loop_config, run_request.loop_config
    descriptions = {
        "engine": "create_agent" if new_config.engine == "agent" else "loop by hand",
        "tool_choice": f"tool choice {new_config.tool_choice}",
        "strict": "strict" if new_config.strict else "not strict",
        "parallel": "parallel calls" if new_config.parallel else "one call a turn",
        "runtime_context": "another runtime context",
    }
    if structured_answer.needs_structured_answer(run.messages, has_schema=False):
        descriptions["answer_schema"] = "another schema" if new_config.answer_schema else "no schema"
    changes = [text for name, text in descriptions.items() if getattr(old_config, name) != getattr(new_config, name)]
    return [run_request.spec.name, *changes] if run.model and run.model != run_request.spec.name else changes


def _fork_if_config_changed(run: Run, run_request: RunRequest) -> Run:
    """Return `run` itself if it can continue with `run_request`, or else a new branch."""
    if run.recorded or get_branch_data(run).is_captured or describe_config_changes(run, run_request):
        return _fork_from_end(run, run_request)
    with edit_branch_data(run) as branch_data:
        branch_data.loop_config = run_request.loop_config
    return run


def _fork_from_end(run: Run, run_request: RunRequest) -> Run:
    branch = branches.fork_branch(run, run.messages, "")
    _apply_loop_config(branch, run_request.loop_config, ", ".join(describe_config_changes(run, run_request)) or "live")
    for pending_call in message_state.get_pending_calls(run.messages):
        if was_interrupted(run, pending_call):
            record_result(branch, pending_call, INTERRUPTED_RESULT)
    return branch


def _apply_loop_config(run: Run, loop_config: LoopConfig, change_summary: str) -> None:
    with edit_branch_data(run) as branch_data:
        has_new_schema = loop_config.answer_schema != branch_data.loop_config.answer_schema
        if has_new_schema and structured_answer.needs_structured_answer(run.messages, has_schema=False):
            run.messages = run.messages[:-1]  # the last message requests the old schema
            branch_data.inherited_message_count, branch_data.edited_index = len(run.messages), None
        if loop_config.tool_choice != branch_data.loop_config.tool_choice:
            branch_data.tool_choice_start_index = len(run.messages)
        branch_data.loop_config, branch_data.change_summary = loop_config, change_summary


def _validate_loop_config(loop_config: LoopConfig, toolset: registry.Toolset) -> None:
    loop_config.parse_runtime_context()
    if loop_config.answer_schema:
        structured_answer.parse_answer_schema(loop_config.answer_schema)
    if loop_config.tool_choice not in ("auto", "none", "any", *toolset.names):
        raise UserError(
            f"tool_choice is {loop_config.tool_choice}, which is not a selected tool. Change it under Loop."
        )


def _submit_action(
    workspace: Workspace,
    version: BranchVersion,
    run_request: RunRequest,
    prepare_execution: Callable[[Run], BranchExecution],
    idempotency_key: Hashable | None,
    stale_message: str = "",
) -> str:
    """Start an action. If `version` is stale, raise UserError with `stale_message`, or do nothing if that is empty."""

    def prepare_if_current() -> list[BranchExecution]:
        run = workspace.store.get_run(version.run_id)
        return [prepare_execution(run)] if run and BranchVersion.from_run(run) == version else []

    def start_action() -> str:
        if not (job := workspace.store.get_job(version.job_id)):
            raise UserError(DELETED_SESSION_MESSAGE)
        if run := workspace.worker.get_run(version.run_id):
            _validate_loop_config(run_request.loop_config, get_branch_toolset(job, run))
        is_running = any(run.id == version.run_id for run in workspace.worker.list_active_runs(job.id))
        run_id = None if is_running else start_executions(workspace, job, prepare_if_current)
        if stale_message and not run_id:
            raise UserError(stale_message)
        return run_id or version.run_id

    return workspace.worker.start_once(idempotency_key, start_action)
