"""Prepares a new session from a pasted request."""

from components import current_workspace, model_settings
from components.tools.loop_settings import NEW_SESSION_KEY
from components.tools.page_state import PastedSession, ToolsState
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tools import registry
lazy from turnscope.request_parsing.parsed_request import ParsedRequest
lazy from turnscope.request_parsing.pasted_request import get_response_schema


def open_pasted_request(request: ParsedRequest, _idempotency_key: str) -> list[str]:
    """Load the request's messages, tools and settings. Return the names of the options that do not apply."""
    workspace, state = current_workspace.get_current_workspace(), ToolsState.load()
    toolset = registry.match_toolset(workspace, request.tools) if request.tools else None
    tool_choice = request.options.get("tool_choice", "auto")
    if isinstance(tool_choice, dict):
        tool_choice = tool_choice["function"]["name"]
    answer_schema = get_response_schema(request)
    state.pasted_session = PastedSession(request.messages, toolset)
    state.loop_configs[NEW_SESSION_KEY] = LoopConfig(
        tool_choice="any" if tool_choice == "required" else tool_choice,
        strict=any(tool["function"].get("strict") for tool in request.tools),
        parallel=request.options.get("parallel_tool_calls", True),
        answer_schema=answer_schema,
    )
    model_settings.set_settings("tools", request.settings)
    return ["response_format"] if "response_format" in request.options and not answer_schema else []


def discard_pasted_request() -> None:
    """Discard the pasted request and its loop settings, whose `tool_choice` may name one of its tools."""
    state = ToolsState.load()
    if state.pasted_session:
        state.pasted_session = None
        state.loop_configs.pop(NEW_SESSION_KEY, None)
