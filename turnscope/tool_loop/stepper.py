"""The steps of a tool loop. Both engines use `Stepper`, so they share validation, limits and recording."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import BaseModel, ConfigDict, Field

from turnscope import model_check
from turnscope.errors import UserError
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models.errors import ModelCallError
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec
from turnscope.models.tool_errors import build_error_metadata
from turnscope.python_source.parser import parse_pasted_json
from turnscope.storage.records import ChainStep, Run, ToolStep
from turnscope.tool_loop import message_state, structured_answer
from turnscope.tool_loop.message_state import ToolCallRequest
from turnscope.tools import execution
from turnscope.tools.execution import ToolCallResult
from turnscope.tools.tool import CallContext, SandboxLimitError, SyntheticResultLabel, Tool, UnsupportedCallError
from turnscope.workspaces.workspace import Workspace

MAX_CALLS_PER_TURN = 128

type InputKind = Literal["approval", "result"]

INTERRUPTED_RESULT = ToolCallResult(
    "Error: The call was interrupted, and it is unknown whether it took effect.",
    is_error=True,
    detail="The run ended while this tool was executing. It was not retried; check its side effects.",
    label=SyntheticResultLabel.INTERRUPTED,
)
UNATTENDED_RESULTS: dict[InputKind, ToolCallResult] = {
    "approval": ToolCallResult(
        "Error: This tool needs approval, which an unattended run cannot give. It was not run.",
        is_error=True,
        detail="A tool that needs approval never runs unattended.",
        label=SyntheticResultLabel.SKIPPED,
    ),
    "result": ToolCallResult(
        "Error: This tool's result must be entered manually, which an unattended run cannot do.",
        is_error=True,
        detail='Give the tool a "result" to use it unattended.',
        label=SyntheticResultLabel.SKIPPED,
    ),
}


class LoopConfig(BaseModel):
    """The settings of a tool loop. `tool_choice` is auto, none, any or a tool name."""

    model_config = ConfigDict(frozen=True)

    engine: Literal["hand", "agent"] = "hand"  # the hand-written loop, or LangChain's create_agent
    tool_choice: str = "auto"
    strict: bool = False
    parallel: bool = True
    max_steps: int = Field(default=8, ge=1)
    answer_schema: str = ""  # Python source or JSON Schema
    answer_as_tool: bool = False  # request the structured answer as a tool call, as ToolStrategy does
    runtime_context: str = ""  # a JSON object, which unsandboxed Python tools read as `runtime.context`

    def parse_runtime_context(self) -> JsonObject:
        try:
            context = parse_pasted_json(self.runtime_context.strip() or "{}")
        except UserError as error:
            raise UserError(f"The runtime context is invalid. {error}") from None
        if not isinstance(context, dict):
            raise UserError('The runtime context must be a JSON object, such as {"user_id": "u1"}.')
        return context


def record_result(run: Run, request: ToolCallRequest, result: ToolCallResult, step: ToolStep | None = None) -> None:
    """Add a call's result to the run's steps and messages. Pass `step` if the tool was executed."""
    if step is None:
        run.steps.append(step := ToolStep(call_id=request.id, name=request.name, args=request.args))
    step.content, step.artifact, step.label = result.content, result.artifact, str(result.label) or None
    step.error, step.status, step.finished = result.detail or None, "error" if result.is_error else "ok", time.time()
    metadata = build_error_metadata(retryable=result.retryable, rejected=result.label is SyntheticResultLabel.REJECTED)
    message = ToolMessage(
        result.content,
        tool_call_id=request.id,
        name=request.name,
        artifact=result.artifact,
        status="error" if result.is_error else "success",
        response_metadata=metadata | ({message_state.RETURN_DIRECT_KEY: True} if result.return_direct else {}),
    )
    run.messages = [*run.messages, message]


def was_interrupted(run: Run, request: ToolCallRequest) -> bool:
    """Return whether this pending call was started by a run that was then stopped or killed."""
    for step in reversed(run.steps):
        if isinstance(step, ToolStep) and step.call_id == request.id:
            return step.status in ("stopped", "interrupted")
        if not isinstance(step, ToolStep | ChainStep):
            break
    return False


@dataclass
class Stepper:
    """Advances a run until it finishes, exhausts `remaining_steps` or requires user input."""

    workspace: Workspace
    run: Run
    spec: ModelSpec
    tools: Sequence[Tool]
    loop_config: LoopConfig
    is_interactive: bool = True
    remaining_steps: int | None = None  # model and tool calls left before a pause; None is unlimited
    tools_only: bool = False  # pause before any model call
    approved_call_id: str | None = None
    tool_choice_start_index: int = 0  # a forced tool choice applies to the first reply from this message index
    step_limit_start_index: int = 0  # the step limit counts replies from this message index
    required_input: InputKind | None = None  # set when the loop pauses for user input
    pending_tool_label: str = ""  # the label of the tool that requires the input
    is_blocked_by_sandbox: bool = False  # the input is required because the sandbox refused the tool
    ancestors: Sequence[tuple[str, int]] = ()  # see CallContext

    def try_start_model_call(self) -> bool:
        """Consume one step for a model call. Return False if the loop must pause first."""
        return not self.tools_only and self._try_consume_step()

    def build_tool_options(self) -> dict[str, Any]:
        """Return the `bind_tools` arguments for the next model call."""
        loop_config, tool_choice = self.loop_config, self.loop_config.tool_choice
        if not self.tools:
            return {}
        is_first_reply = not any(message.type == "ai" for message in self.run.messages[self.tool_choice_start_index :])
        options = {
            "tools": [tool.definition for tool in self.tools],
            "tool_choice": tool_choice if tool_choice == "none" or (is_first_reply and tool_choice != "auto") else None,
            "strict": loop_config.strict or None,
            "parallel_tool_calls": None if loop_config.parallel else False,
        }
        return {name: value for name, value in options.items() if value is not None}

    def record_reply(self, reply: BaseMessage) -> None:
        """Append the model's reply. Raise if its tool calls exceed the per-turn limit or the step limit."""
        tool_calls = message_state.get_tool_calls(reply)
        if len(tool_calls) > MAX_CALLS_PER_TURN:
            raise UserError(f"The model made {len(tool_calls)} calls at once, and the limit is {MAX_CALLS_PER_TURN}.")
        # LangChain's message id is random, and would make two recordings of the same loop differ.
        self.run.messages = [*self.run.messages, reply.model_copy(update={"id": None})]
        turn_count = message_state.count_model_turns(self.run.messages[self.step_limit_start_index :])
        max_steps = self.loop_config.max_steps
        if tool_calls and turn_count >= max_steps:
            raise ModelCallError(
                "step_limit", f"The model still asked for tools at the step limit of {max_steps}, so they were not run."
            )

    def needs_structured_answer(self) -> bool:
        """Return whether the next step is the request for a structured answer."""
        return structured_answer.needs_structured_answer(self.run.messages, bool(self.loop_config.answer_schema))

    @property
    def answer_spec(self) -> ModelSpec:
        """The spec for the structured answer. Its schema method may be replaced unless `answer_as_tool` is set."""
        return self.spec if self.loop_config.answer_as_tool else self.spec.with_automatic_options(SCHEMA_METHOD)

    async def produce_structured_answer(
        self, request_answer: Callable[[Stepper, StructuredOutputMethod, JsonSchema], Awaitable[AIMessage]]
    ) -> bool:
        """Request and record the structured answer. Return False if the loop must pause first."""
        if not self.try_start_model_call():
            return False
        if not (schema := structured_answer.get_requested_schema(self.run.messages[-1])):
            schema = structured_answer.parse_answer_schema(self.loop_config.answer_schema)
            self.run.messages = [*self.run.messages, structured_answer.build_answer_request(schema)]
        method: StructuredOutputMethod = "function_calling"
        if not self.loop_config.answer_as_tool:
            method = model_check.select_structured_output_method(self.workspace, self.spec)
        structured_answer.record_answer(self.run, await request_answer(self, method, schema), schema)
        return True

    async def resolve_tool_call(self, request: ToolCallRequest) -> bool:
        """Record a result for a pending call. Return False if the loop must pause first."""
        if self.required_input:  # create_agent goes on to the turn's other calls, which must pause too
            return False
        tool = next((tool for tool in self.tools if tool.name == request.name), None)
        error_result = (
            INTERRUPTED_RESULT
            if was_interrupted(self.run, request)
            else execution.validate_tool_call(self.tools, request.name, request.args)
        )
        if tool and not error_result and (required_input := self._get_required_input(tool, request)):
            if self.is_interactive:
                self.required_input, self.pending_tool_label = required_input, tool.label
                return False
            error_result = UNATTENDED_RESULTS[required_input]
        if not self._try_consume_step():
            return False
        if error_result:
            record_result(self.run, request, error_result)
        elif tool:
            try:
                await self._execute_tool(tool, request)
            except UnsupportedCallError as error:
                if not self.is_interactive:
                    raise
                self.required_input, self.pending_tool_label = "result", str(error)
                self.is_blocked_by_sandbox = isinstance(error, SandboxLimitError)
                return False
        self.workspace.worker.notify_change()
        return True

    def _get_required_input(self, tool: Tool, request: ToolCallRequest) -> InputKind | None:
        if tool.is_manual:
            return "result"
        return "approval" if tool.needs_approval and self.approved_call_id != request.id else None

    async def _execute_tool(self, tool: Tool, request: ToolCallRequest) -> None:
        runtime_context = self.loop_config.parse_runtime_context()
        context = CallContext(self.run.id, request.id, self.run.messages, self.ancestors, runtime_context)
        self.approved_call_id = None  # a later turn may reuse the call id
        step = ToolStep(call_id=request.id, name=request.name, args=request.args)
        if not tool.is_sandboxed:
            self._record_call_start(step)
        try:
            result = await execution.execute_tool_call([tool], request.name, request.args, context)
        except UnsupportedCallError as error:
            step.status, step.error, step.finished = "error", str(error), time.time()
            raise
        if tool.is_sandboxed:  # it has no side effects, so a refused or interrupted call leaves no step and can rerun
            self.run.steps.append(step)
        record_result(self.run, request, result, step)
        self.workspace.worker.save_checkpoint(self.run)

    def _record_call_start(self, step: ToolStep) -> None:
        """Store `step` before the tool runs, in case of a crash."""
        self.run.steps.append(step)
        try:
            self.workspace.worker.save_checkpoint(self.run)
        except UserError:
            self.run.steps.pop()  # the call never started, so it can run later
            raise

    def _try_consume_step(self) -> bool:
        if self.remaining_steps is None:
            return True
        self.remaining_steps -= 1
        return self.remaining_steps >= 0
