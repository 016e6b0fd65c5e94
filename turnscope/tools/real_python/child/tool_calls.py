"""Calls a tool as an agent does: through LangGraph's ToolNode, which supplies the injected arguments."""

import asyncio
import contextlib
import inspect
import types
import typing
import warnings
from importlib.util import find_spec
from typing import Any

from .tool_discovery import is_single_input_tool
from .user_module import UserModule

CONTEXT_ADVICE = "Set the runtime context under Loop, or `context` in config.toml."
GRAPH_ADVICE = "which needs your own graph. To step through that, use `turnscope run`."


class _UnsupportedCallError(Exception):
    """The call needs something that only the user's own program supplies."""


class _MissingContextKeyError(_UnsupportedCallError, AttributeError, KeyError):
    pass


class _ContextDict(dict[str, Any]):
    """The context of a tool that declares no context class. It allows `context.key` and `context["key"]`."""

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __missing__(self, name: str) -> Any:
        raise _MissingContextKeyError(f"The tool reads {name!r}, which the runtime context lacks. {CONTEXT_ADVICE}")


def call_tool(
    loop: asyncio.AbstractEventLoop,
    module: UserModule,
    tool: Any,
    args: dict[str, Any],
    call_id: str,
    thread_id: str,
    messages: list[dict[str, Any]],
    context: dict[str, Any],
) -> dict[str, Any]:
    """Return `content` and `artifact`, a `failure` that the model may read, or why the call is `unsupported`.

    Other exceptions propagate.
    """
    if inspect.isfunction(tool):
        value = tool(**args)
        return {"content": loop.run_until_complete(value) if inspect.isawaitable(value) else value}
    from langchain_core.tools import ToolException
    from pydantic import ValidationError

    if unknown_names := _find_unknown_arguments(tool, args):
        return {"failure": f"The arguments are not valid. Unknown: {', '.join(unknown_names)}.", "retryable": True}
    call = {"type": "tool_call", "id": call_id, "name": tool.name, "args": args}
    config = {"configurable": {"thread_id": thread_id, **context}}
    try:
        tool = _bind_injected_arguments(tool, context)
        if find_spec("langgraph"):
            message = loop.run_until_complete(_call_in_graph(module, tool, call, config, messages, context))
        else:
            message = loop.run_until_complete(tool.ainvoke(call, config))
    except _UnsupportedCallError as error:
        return {"unsupported": error.args[0]}
    except (ToolException, ValidationError) as error:
        cause = error.__cause__ if type(error).__name__ == "ToolInvocationError" else error
        if not isinstance(cause, ValidationError):
            return {"failure": str(error), "retryable": False}
        if cause.title != tool.get_input_schema().__name__:  # raised by a model that the body builds
            raise cause from None
        return {"failure": f"The arguments are not valid. {_format_validation_errors(cause)}", "retryable": True}
    if message.status == "error":
        return {"failure": str(message.content), "retryable": False}
    return {"content": _flatten_text_content(message.content), "artifact": _convert_artifact(message.artifact)}


async def _call_in_graph(
    module: UserModule,
    tool: Any,
    call: dict[str, Any],
    config: Any,
    messages: list[dict[str, Any]],
    context: dict[str, Any],
) -> Any:
    from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, messages_from_dict
    from langgraph.errors import GraphInterrupt
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.store.memory import InMemoryStore

    history = messages_from_dict(messages)
    while history and history[-1].type == "tool":
        history.pop()
    if history and history[-1].type == "ai":
        history.pop()
    state = {**module.graph_state, "messages": [*history, AIMessage("", tool_calls=[call])]}
    outputs: list[Any] = []

    async def run_tool_node(_state: Any) -> None:
        try:
            output = await ToolNode([tool], handle_tool_errors=False).ainvoke(state)
        except GraphInterrupt:
            raise _UnsupportedCallError(f"The tool called interrupt(), {GRAPH_ADVICE}") from None
        outputs.extend(output if isinstance(output, list) else [output])

    if module.graph_store is None:
        stores = [value for value in module.variables.values() if isinstance(value, InMemoryStore)]
        module.graph_store = stores[0] if len(stores) == 1 else InMemoryStore()
    graph: Any = StateGraph(MessagesState).add_node("tools", run_tool_node).add_edge(START, "tools")  # type: ignore
    stream = graph.compile(store=module.graph_store).astream(
        {"messages": []}, config, context=_build_context(tool, context), stream_mode="custom"
    )
    async for event in stream:
        print(f"stream_writer: {event}")
    result_messages = []
    for output in outputs:
        if getattr(output, "goto", None) or getattr(output, "graph", None):
            raise _UnsupportedCallError(f"The tool returned a Command with `goto` or `graph`, {GRAPH_ADVICE}")
        update = dict(getattr(output, "update", None) or {}) if not isinstance(output, dict) else output
        result_messages += convert_to_messages(update.pop("messages", []))
        module.graph_state.update(update)
    for message in result_messages:
        if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
            return message
    raise RuntimeError("The tool's Command has no ToolMessage with the call's ID.")


def _format_validation_errors(validation_error: Any) -> str:
    return " ".join(f"{'.'.join(map(str, issue['loc']))}: {issue['msg']}." for issue in validation_error.errors()[:5])


def _get_type_hints(tool: Any) -> dict[str, Any]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    with contextlib.suppress(NameError, TypeError):
        return typing.get_type_hints(function, include_extras=True)
    return {}


def _bind_injected_arguments(tool: Any, context: dict[str, Any]) -> Any:
    """Return a tool that takes its required InjectedToolArg arguments from `context`. ToolNode supplies none."""
    from langchain_core.tools import InjectedToolArg

    injected_arguments = {
        name: _ContextDict(context)[name]
        for name, field in getattr(tool.get_input_schema(), "model_fields", {}).items()
        if field.is_required()
        and any(marker is InjectedToolArg or type(marker) is InjectedToolArg for marker in field.metadata)
    }
    if not injected_arguments:
        return tool
    bound_tool = tool.model_copy()
    vars(bound_tool)["ainvoke"] = lambda call, config: tool.ainvoke(
        call | {"args": call["args"] | injected_arguments}, config
    )
    return bound_tool


def _find_unknown_arguments(tool: Any, args: dict[str, Any]) -> list[str]:
    """Return the keys that Pydantic would ignore silently, or that would replace an injected argument."""
    from langchain_core.utils.function_calling import convert_to_openai_tool

    if is_single_input_tool(tool) or isinstance(tool.args_schema, dict):
        return []
    schema = convert_to_openai_tool(tool)["function"]["parameters"]
    allows_extra = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    return [] if allows_extra else sorted(args.keys() - schema.get("properties", {}).keys())


def _build_context(tool: Any, context: dict[str, Any]) -> Any:
    """Return `context` as an instance of the class in the tool's `ToolRuntime[Context]` annotation, if it has one."""
    from pydantic import TypeAdapter, ValidationError

    for hint in _get_type_hints(tool).values():
        if getattr(typing.get_origin(hint), "__name__", "") == "ToolRuntime":
            context_class = typing.get_args(hint)[0]
            if inspect.isclass(context_class) and context_class not in (Any, types.NoneType):
                try:
                    return TypeAdapter(context_class).validate_python(context)
                except ValidationError as error:
                    error_details = _format_validation_errors(error)
                    message = f"The runtime context is not a valid {context_class.__name__}. {error_details}"
                    raise _UnsupportedCallError(f"{message} {CONTEXT_ADVICE}") from None
    # Pydantic warns because a ToolRuntime without a type argument declares no context.
    warnings.filterwarnings("ignore", f"(?s).*{_ContextDict.__name__}", UserWarning)
    return _ContextDict(context)


def _flatten_text_content(content: Any) -> Any:
    if isinstance(content, list) and content and all(isinstance(block, dict) and "text" in block for block in content):
        return "\n".join(block["text"] for block in content)
    return content


def _convert_artifact(artifact: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(artifact, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
