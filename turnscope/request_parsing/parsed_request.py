"""The API-independent form of a request, and the conversions that several APIs share."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from pydantic import ValidationError

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, parse_strict_json
from turnscope.models.spec import Settings

type ApiName = Literal["chat_completions", "responses", "messages", "ollama"]
type ContentBlocks = list[JsonObject]

# Sampling parameters that Settings lacks, each with the value at which it has no effect.
SAMPLING_DEFAULTS = {"frequency_penalty": 0, "presence_penalty": 0, "repeat_penalty": 1, "top_k": None, "min_p": None}
JSON_TYPE_NAMES = {str: "a string", list: "an array", dict: "an object", bool: "a boolean", int: "an integer"}


@dataclass
class ParsedRequest:
    api: ApiName
    model: str
    messages: list[BaseMessage] = field(default_factory=list)
    # The keyword arguments of `invoke_model`: tools, tool_choice, parallel_tool_calls and response_format.
    options: dict[str, Any] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    sampling: JsonObject = field(default_factory=dict)  # see SAMPLING_DEFAULTS
    # The value of each part that has no equivalent above, by its path in the body.
    unsupported_fields: JsonObject = field(default_factory=dict)
    previous_response_id: str | None = None  # the stored response whose history precedes `messages`

    @property
    def tools(self) -> list[JsonObject]:
        """The tools, as Chat Completions function definitions."""
        return list(self.options.get("tools", ()))

    @property
    def response_schema(self) -> JsonObject | None:
        schema: JsonObject | None = self.options.get("response_format", {}).get("json_schema", {}).get("schema")
        return schema

    def set_settings(self, **values: Any) -> None:
        present_values = {name: value for name, value in values.items() if value is not None}
        if present_values.get("top_p") == 0:  # greedy decoding, which Settings expresses only as a temperature
            present_values |= {"top_p": None, "temperature": 0}
        try:
            self.settings = Settings(**present_values)
        except ValidationError as error:  # some servers accept values that Settings does not
            for name in {str(detail["loc"][0]) for detail in error.errors()}:
                value = present_values.pop(name)
                self.unsupported_fields[f"{name}={value!r:.40}"] = value
            self.settings = Settings(**present_values)

    def pop_sampling_fields(self, fields: JsonObject) -> None:
        for name, default in SAMPLING_DEFAULTS.items():
            if (value := fields.pop(name, None)) not in (None, default):
                self.sampling[name] = value

    def pop_parallel_tool_calls(self, fields: JsonObject) -> None:
        with report_errors_at("parallel_tool_calls"):
            if not require_type(fields.pop("parallel_tool_calls", True), bool):
                self.options["parallel_tool_calls"] = False

    def add_tool(self, definition: JsonObject, schema_field: str = "parameters") -> None:
        function = {
            "name": require_type(definition["name"], str),
            "description": require_type(definition.get("description") or "", str),
            "parameters": require_type(definition.get(schema_field) or {"type": "object", "properties": {}}, dict),
        }
        strict_field = {"strict": True} if definition.get("strict") else {}
        self.options.setdefault("tools", []).append({"type": "function", "function": function | strict_field})

    def set_forced_tool(self, name: object) -> None:
        if name in [tool["function"]["name"] for tool in self.tools]:
            self.options["tool_choice"] = {"type": "function", "function": {"name": name}}
        else:
            self.unsupported_fields["tool_choice"] = name

    def set_response_schema(self, schema: object, name: object = None, strict: object = False) -> None:
        json_schema = {"name": require_type(name or "answer", str), "schema": require_type(schema, dict)}
        self.options["response_format"] = {"type": "json_schema", "json_schema": json_schema | {"strict": bool(strict)}}

    def add_message(self, role: object, blocks: ContentBlocks) -> None:
        """Append a system or user message."""
        if role not in ("system", "developer", "user"):
            raise ValueError(f"role is {role!r:.40}")
        self.messages.append((HumanMessage if role == "user" else SystemMessage)(_simplify_content(blocks)))

    def add_reply(self, text: str, calls: Iterable[tuple[Any, Any, Any]] = (), reasoning: str = "") -> None:
        """Append an assistant message. A call is its ID, its name, and its arguments as an object or as JSON text."""
        message = AIMessage(text, additional_kwargs={"reasoning_content": reasoning} if reasoning else {})
        for call in calls:
            append_tool_call(message, *call)
        self.messages.append(message)

    def add_tool_result(self, call_id: object, blocks: ContentBlocks, is_error: bool = False) -> None:
        status = "error" if is_error else "success"
        self.messages.append(
            ToolMessage(_simplify_content(blocks), tool_call_id=require_type(call_id, str), status=status)
        )

    def record_unsupported_block(self, path: str, block: JsonObject) -> JsonObject:
        """List `block` as unsupported, and return a placeholder for the message."""
        block_type = require_type(block["type"], str)
        self.unsupported_fields[f"{path} ({block_type})"] = block
        return {"type": block_type}


def append_tool_call(message: AIMessage, call_id: object, name: object, arguments: object) -> None:
    call_id, name = require_type(call_id, str), require_type(name, str)
    try:
        args = parse_strict_json(arguments or "{}") if isinstance(arguments, str) else arguments or {}
    except ValueError:
        args = None
    if isinstance(args, dict):
        message.tool_calls.append(tool_call(name=name, args=args, id=call_id))
    else:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        message.invalid_tool_calls.append(invalid_tool_call(name=name, args=text, id=call_id))


def build_text_block(text: object) -> JsonObject:
    return {"type": "text", "text": require_type(text, str)}


def build_image_block(url: object, detail: object = None) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": require_type(url, str)} | ({"detail": detail} if detail else {})}


def normalize_content(content: object) -> list[JsonObject]:
    """Return a message's `content` as a list of blocks, each with a `type`."""
    blocks = [content or ""] if isinstance(content, str | None) else require_type(content, list)
    return [build_text_block(block) if isinstance(block, str) else require_type(block, dict) for block in blocks]


def join_text(blocks: ContentBlocks) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _simplify_content(blocks: ContentBlocks) -> Any:
    return join_text(blocks) if len(blocks) < 2 and all(block["type"] == "text" for block in blocks) else blocks


def discard_fields(fields: JsonObject, names: Iterable[str], defaults: Mapping[str, object]) -> None:
    """Remove `names`, which do not affect the reply, and each field that has its value in `defaults`."""
    for name in [*names, *(name for name, default in defaults.items() if fields.get(name) == default)]:
        fields.pop(name, None)


def pop_objects(fields: JsonObject, name: str) -> Iterator[tuple[str, JsonObject]]:
    """Remove the array `name`, and yield the path and value of each of its objects."""
    with report_errors_at(name):
        items = require_type(fields.pop(name, []), list)
    for index, item in enumerate(items):
        with report_errors_at(path := f"{name}[{index}]"):
            require_type(item, dict)
        yield path, item


def pop_object(fields: JsonObject, name: str) -> JsonObject:
    """Remove the object `name`, and return a copy without its null values."""
    with report_errors_at(name):
        return {key: value for key, value in require_type(fields.pop(name, {}), dict).items() if value is not None}


def require_type[T](value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise ValueError(f"expected {JSON_TYPE_NAMES[expected_type]}, got {value!r:.40}")
    return value


@contextmanager
def report_errors_at(path: str) -> Iterator[None]:
    """Report a missing or mistyped value as a UserError that names `path`."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"The request's `{path}` has no `{error.args[0]}`. Add it.") from None
    except TypeError, AttributeError, ValidationError:
        raise UserError(f"The request's `{path}` has a value of the wrong type. Correct it.") from None
    except ValueError as error:
        raise UserError(f"The request's `{path}` is invalid: {error}. Correct it.") from None
