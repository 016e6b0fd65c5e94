"""The tool type shared by all tool sources."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, JsonSchema

type ToolOrigin = Literal["builtin", "python", "fixed", "manual", "mcp"]
type ToolArguments = dict[str, Any]


class SyntheticResultLabel(StrEnum):
    """Labels of results that the tool did not produce. The values are stored, so they must not change."""

    MANUAL = "typed by hand"
    SIMULATED_FAILURE = "made to fail"
    REJECTED = "rejected"
    SKIPPED = "not run"
    INTERRUPTED = "outcome unknown"


@dataclass(frozen=True)
class ToolOutput:
    """A tool's return value. `content` is sent to the model; `artifact` and `stdout` are shown only to the user."""

    content: Any
    artifact: Any = None
    stdout: str = ""


class ToolError(Exception):
    """A tool failure. The message is sent to the model; `detail` is shown only to the user.

    `retryable` means that the model can fix the error by correcting its call.
    """

    def __init__(self, message: str, detail: str = "", *, retryable: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.retryable = retryable


class UnsupportedCallError(UserError):
    """Turnscope cannot run a call as the user's program would. Unlike a ToolError, it is not sent to the model."""


class SandboxLimitError(UnsupportedCallError):
    """The sandbox cannot run a call that real Python can."""


@dataclass(frozen=True)
class CallContext:
    """The context of a call. Calls with the same `scope`, a run id, share the module state of a Python tool."""

    scope: str = "standalone"
    call_id: str = "standalone"
    messages: Sequence[BaseMessage] = ()
    ancestors: Sequence[tuple[str, int]] = ()  # (run id, number of its messages inherited), nearest first
    runtime_context: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class Tool:
    """A tool's definition and implementation. Call it through `execute_tool_call`, which catches every failure."""

    name: str
    description: str
    parameters: JsonSchema = field(hash=False)
    origin: ToolOrigin
    run: Callable[[ToolArguments, CallContext], Awaitable[ToolOutput]] = field(repr=False, compare=False)
    needs_approval: bool = False
    label: str = ""
    version: str = ""  # a hash of the code, for a tool in real Python
    validates_arguments: bool = False  # the tool checks its arguments itself, and may coerce them
    has_own_timeout: bool = False
    return_direct: bool = False  # as in LangChain: its result ends the loop

    @property
    def is_manual(self) -> bool:
        """Whether the tool has no implementation, so that the user enters each result."""
        return self.origin == "manual"

    @property
    def is_sandboxed(self) -> bool:
        return self.origin == "python" and not self.version

    @property
    def definition(self) -> JsonObject:
        """The OpenAI-style definition, with the unsanitized tool name."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def select_tools_for_approval(setting: bool | list[str], tool_names: Sequence[str], location: str) -> set[str]:
    """Return the names that the `needs_approval` setting of the config table `location` selects."""
    if isinstance(setting, bool):
        return set(tool_names) if setting else set()
    # A misspelled name would let the intended tool run without approval.
    if unknown_names := set(map(str, setting)) - set(tool_names):
        raise UserError(f"needs_approval in {location} names {min(unknown_names)}, which is not one of its tools.")
    return set(setting)


def validate_unique_names(tools: Iterable[Tool]) -> list[Tool]:
    """Return `tools` as a list, or raise UserError if a name is empty or duplicated."""
    tools_by_name: dict[str, Tool] = {}
    for tool in tools:
        if not tool.name.strip():
            raise UserError("A tool has an empty name. Set its `name`.")
        if tool.name in tools_by_name:
            raise UserError(f"Two tools are named “{tool.name}”. Rename or remove one.")
        tools_by_name[tool.name] = tool
    return list(tools_by_name.values())
