"""Runs a session's branches on the worker, each with the engine that its settings select."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from langchain_core.messages import AIMessage

from turnscope.json_values import JsonSchema
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.models.spec import ModelSpec
from turnscope.status import ACTIVE_STATUSES, Status
from turnscope.storage.records import Job, Run
from turnscope.tool_loop import manual_engine, message_state, timeline
from turnscope.tool_loop.job_data import PendingInput, edit_branch_data, get_branch_data, get_branch_toolset
from turnscope.tool_loop.stepper import LoopConfig, Stepper
from turnscope.tools import registry
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.tool_loop import agent_engine


@dataclass(frozen=True)
class RunRequest:
    """The model and loop settings to continue with, and whether to pause after one step."""

    spec: ModelSpec
    loop_config: LoopConfig
    single_step: bool


@dataclass(frozen=True)
class BranchExecution:
    """A branch that is ready to run, with its Stepper arguments."""

    run: Run
    run_request: RunRequest
    approved_call_id: str | None = None
    step_budget: int = 1  # applies only if `run_request.single_step`
    tools_only: bool = False


class _Engine(Protocol):
    """The interface of the `manual_engine` and `agent_engine` modules."""

    async def run_loop(self, stepper: Stepper) -> bool: ...

    async def request_structured_answer(
        self, stepper: Stepper, method: StructuredOutputMethod, schema: JsonSchema
    ) -> AIMessage: ...


def start_executions(
    workspace: Workspace, job: Job, prepare_executions: Callable[[], list[BranchExecution]]
) -> str | None:
    """Claim `job`, then save and run the prepared branches. Return the first one's id, or None if there are none.

    `prepare_executions` is called after the claim, so nothing that it reads can change concurrently.
    """
    first_run_id_future: Future[str | None] = Future()
    idle_status: Status = "paused" if job.status in ACTIVE_STATUSES else job.status

    async def execute_job(job: Job) -> Status:
        try:
            executions = prepare_executions()
            for execution in executions:
                _save_as_paused(workspace, execution)
        except Exception as error:
            first_run_id_future.set_exception(error)
            return idle_status
        first_run_id_future.set_result(executions[0].run.id if executions else None)
        status = idle_status
        for execution in executions:
            execute_branch = partial(_execute_branch, workspace, job, execution)
            status = (await workspace.worker.execute_run(execution.run, execute_branch)).status
        return status

    job_future = workspace.worker.start_job(job, execute_job)
    job_future.add_done_callback(lambda _: None if first_run_id_future.done() else first_run_id_future.set_result(None))
    return first_run_id_future.result()


def _save_as_paused(workspace: Workspace, execution: BranchExecution) -> None:
    run = execution.run
    run.status, run.model = "paused", run.model or execution.run_request.spec.name
    with edit_branch_data(run) as updated_branch_data:
        updated_branch_data.single_step, updated_branch_data.pending_input = execution.run_request.single_step, None
    workspace.store.save_run(run)


async def _execute_branch(workspace: Workspace, job: Job, execution: BranchExecution, run: Run) -> Status:
    branch_data = get_branch_data(run)
    run.messages = list(run.messages)
    stepper = Stepper(
        workspace,
        run,
        execution.run_request.spec,
        await registry.resolve_toolset(workspace, get_branch_toolset(job, run)),
        branch_data.loop_config,
        remaining_steps=execution.step_budget if execution.run_request.single_step else None,
        tools_only=execution.tools_only,
        approved_call_id=execution.approved_call_id,
        tool_choice_start_index=branch_data.tool_choice_start_index,
        step_limit_start_index=branch_data.step_limit_start_index,
        ancestors=timeline.get_inherited_counts(timeline.get_lineage(run, workspace.store.get_run)),
    )
    is_finished = await _run_engine(stepper)
    if stepper.required_input:
        with edit_branch_data(run) as updated_branch_data:
            updated_branch_data.pending_input = PendingInput(
                input_kind=stepper.required_input,
                tool_label=stepper.pending_tool_label,
                is_blocked_by_sandbox=stepper.is_blocked_by_sandbox,
            )
    return "ok" if is_finished else "paused"


async def _run_engine(stepper: Stepper) -> bool:
    """Run the loop, and then request the structured answer if there is one. Return False if it paused first."""
    engine: _Engine = manual_engine
    if stepper.loop_config.engine == "agent":
        engine = await asyncio.to_thread(_import_agent_engine)
    is_loop_finished = message_state.has_final_answer(stepper.run.messages) or stepper.needs_structured_answer()
    if not is_loop_finished and not await engine.run_loop(stepper):
        return False
    if stepper.needs_structured_answer():
        return await stepper.produce_structured_answer(engine.request_structured_answer)
    return True


def _import_agent_engine() -> _Engine:
    """Resolve the lazy import. Call it in a thread, because importing LangGraph would block the event loop."""
    return agent_engine
