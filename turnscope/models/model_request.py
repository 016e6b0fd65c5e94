"""A request in protocol-independent form, which a provider adapter adjusts and a protocol serializes."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from turnscope.models.adjustments import TOOL_OPTIONS, TOOLS_FILTERED, TOOLS_REMOVED, RequestAdjustment
from turnscope.models.spec import ModelSpec


@dataclass(frozen=True)
class ModelCapabilities:
    """What is known about a model before it is called. None means unknown."""

    context_size: int | None = None
    reasoning_efforts: tuple[str, ...] | None = None  # the valid values of the `reasoning` setting
    supports_images: bool | None = None
    is_small: bool = False  # known to have under two billion parameters and no reasoning


@dataclass
class ModelRequest:
    """`options` uses the names of Settings and `bind_tools`, with tools as OpenAI function definitions."""

    spec: ModelSpec
    capabilities: ModelCapabilities
    messages: list[BaseMessage]
    options: dict[str, Any]
    adjustments: list[RequestAdjustment] = field(default_factory=list)

    @property
    def forces_tool_call(self) -> bool:
        return self.options.get("tool_choice") not in (None, "auto", "none")

    def record_adjustment(self, option: str, code: str, message: str) -> None:
        self.adjustments.append(RequestAdjustment(option=option, code=code, message=message))

    def remove_disabled_tools(self) -> None:
        """Remove the tool options if `tool_choice` is "none", for servers that ignore that value."""
        if self.options.get("tool_choice") == "none":
            self.options = {name: value for name, value in self.options.items() if name not in TOOL_OPTIONS}
            self.record_adjustment(
                "tools", TOOLS_REMOVED, "This server does not honour a tool choice of none, so no tools were offered."
            )

    def filter_to_named_tool(self, server_title: str) -> None:
        """Replace a named `tool_choice` with "required" and that tool alone, for servers that lack the named form."""
        if isinstance(tool_choice := self.options.get("tool_choice"), dict):
            name = tool_choice["function"]["name"]
            self.options["tools"] = [tool for tool in self.options["tools"] if tool["function"]["name"] == name]
            self.options["tool_choice"] = "required"
            message = f"{server_title} cannot force a tool by name, so that tool alone was offered, as required."
            self.record_adjustment("tools", TOOLS_FILTERED, message)

    def add_json_instruction(self, force: bool = False) -> None:
        """Describe `response_format` in the system message. Unless `force`, only if no message mentions JSON."""
        response_format = self.options.get("response_format")
        if not response_format or (not force and any("json" in message.text.lower() for message in self.messages)):
            return
        instruction = "Reply with one JSON object."
        if schema := response_format.get("json_schema", {}).get("schema"):
            instruction += f" It must fit this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
        if self.messages and self.messages[0].type == "system":
            instruction = f"{self.messages.pop(0).text}\n\n{instruction}"
        self.messages.insert(0, SystemMessage(instruction))
        self.record_adjustment(
            "messages",
            "json_instruction_added",
            "The reply's format was added to the system message, where this provider needs it.",
        )
