"""A protocol's description of a LangChain script. turnscope.inspection.snippets formats it as source code."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from turnscope.json_values import JsonObject

ORGANIZATION_HEADER = "OpenAI-Organization"
MESSAGE_CLASSES = {
    "system": "SystemMessage",
    "developer": "SystemMessage",
    "user": "HumanMessage",
    "assistant": "AIMessage",
    "tool": "ToolMessage",
}
# The message fields that LangChain's classes can represent. `reasoning_content` is not one: ChatOpenAI drops it.
MESSAGE_FIELDS = frozenset({"type", "role", "content", "name", "tool_calls", "tool_call_id"})


class RawCode(str):
    """Python source that is inserted unquoted. It must never contain unescaped text from a request."""


@dataclass(frozen=True)
class CallExpression:
    name: str
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CustomHeader:
    """A header whose value is `prefix` followed by the environment variable `variable`."""

    name: str
    prefix: str
    variable: str

    @property
    def expression(self) -> RawCode:
        lookup_code = f"os.environ[{json.dumps(self.variable)}]"
        return RawCode(f"{json.dumps(self.prefix)} + {lookup_code}" if self.prefix else lookup_code)


@dataclass(frozen=True)
class Endpoint:
    """`key_variable` is the environment variable with the API key, if one was sent. `headers` excludes the key."""

    url: str
    key_variable: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    custom_headers: tuple[CustomHeader, ...] = ()

    @property
    def key_expression(self) -> RawCode:
        return RawCode(f"os.environ[{json.dumps(self.key_variable)}]")


@dataclass
class Snippet:
    """If `message_expressions` is None, the script passes `history` as dicts. `bound_arguments` go to `model.bind`."""

    client_class_path: str
    history: list[JsonObject]
    is_streaming: bool
    tools: list[JsonObject] | None
    tool_options: dict[str, Any] = field(default_factory=dict)
    message_expressions: list[CallExpression] | None = None
    client_arguments: dict[str, Any] = field(default_factory=dict)
    bound_arguments: dict[str, Any] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    prompt: str | None = None  # the input of a completion model, which takes no messages

    @property
    def client_class_name(self) -> str:
        return self.client_class_path.rpartition(".")[2]


def pop_fields(fields: JsonObject, names: Iterable[str]) -> JsonObject:
    return {name: fields.pop(name) for name in names if name in fields}


def build_message_expression(message: JsonObject) -> CallExpression | None:
    """Return the constructor call for a message with a `role`, or None if LangChain's class cannot represent it."""
    if message.get("role") not in MESSAGE_CLASSES or not message.keys() <= MESSAGE_FIELDS:
        return None
    keywords: dict[str, Any] = {name: message[name] for name in ("name", "tool_call_id") if name in message}
    if tool_calls := message.get("tool_calls"):
        keywords["tool_calls"] = [build_tool_call(call["function"], call.get("id")) for call in tool_calls]
    return CallExpression(MESSAGE_CLASSES[message["role"]], (message.get("content") or "",), keywords)


def build_tool_call(function: JsonObject, call_id: str | None) -> JsonObject:
    """Convert a tool call from a request body to LangChain's format."""
    arguments = function["arguments"]
    parsed_arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"name": function["name"], "args": parsed_arguments, "id": call_id}


def add_openai_client_arguments(snippet: Snippet, fields: JsonObject, endpoint: Endpoint, history_field: str) -> None:
    """Add ChatOpenAI's credentials, and pass the remaining `fields` as its `extra_body`."""
    if snippet.message_expressions is None:
        fields[history_field] = RawCode("messages")
        snippet.comments.append(
            "LangChain would drop the earlier reasoning, so extra_body sends the dicts as they are."
        )
    # Without `api_key`, the client would send OPENAI_API_KEY to any base URL.
    snippet.client_arguments["api_key"] = endpoint.key_expression if endpoint.key_variable else "unused"
    if organization := endpoint.headers.get(ORGANIZATION_HEADER):
        snippet.client_arguments["organization"] = organization
    if fields:
        snippet.client_arguments["extra_body"] = fields
