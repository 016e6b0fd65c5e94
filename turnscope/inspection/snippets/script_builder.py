"""Builds the model, messages and imports of a generated script for a chain, an agent or an extraction."""

import ast
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from turnscope.errors import UserError
from turnscope.inspection.snippets.langchain_script import build_snippet
from turnscope.inspection.snippets.source_formatter import INDENT, format_assignment, format_value
from turnscope.inspection.step_protocol import get_step_protocol
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, RawCode, Snippet
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.python_source.code_generator import generate_schema_source

# The prefix by which `init_chat_model` selects each client class.
PROVIDER_PREFIXES = {
    "ChatOpenAI": "openai",
    "AzureChatOpenAI": "azure_openai",
    "ChatDeepSeek": "deepseek",
    "ChatAnthropic": "anthropic",
    "ChatGoogleGenerativeAI": "google_genai",
    "ChatOllama": "ollama",
}
MESSAGE_CLASS_NAMES = {"system": "SystemMessage", "ai": "AIMessage", "tool": "ToolMessage"}
# The body fields, of any API, that the script's prompt, tools and schema supply.
SCRIPT_SUPPLIED_FIELDS = frozenset(
    {"system", "systemInstruction", "instructions", "tools", "tool_choice", "toolConfig", "parallel_tool_calls"}
    | {"response_format", "format", "responseMimeType", "responseJsonSchema", "cache_control"}
)
# The objects in a body that can contain those fields.
OPTION_OBJECT_FIELDS = ("text", "output_config", "generationConfig")
MODEL_TEMPLATE = """# To use another provider, set CHAT_MODEL to "provider:model", such as "ollama:llama3.2".
if model_name := os.environ.get("CHAT_MODEL"):
    model = init_chat_model(model_name, configurable_fields=["model", "temperature"])
else:
    model = {}"""


@dataclass
class Script:
    """A script under construction. `imports` has its import statements, in any order."""

    imports: set[str] = field(default_factory=set)
    sections: list[str] = field(default_factory=list)

    def add_import(self, module_name: str, *names: str) -> None:
        self.imports.update([f"from {module_name} import {name}" for name in names] or [f"import {module_name}"])

    def add_module(self, source: str) -> None:
        """Add generated `source`, moving its leading imports to the top of the script."""
        header, _, body = source.partition("\n\n") if source.startswith(("import ", "from ")) else ("", "", source)
        self.imports.update(header.splitlines())
        self.sections.append(body.strip())

    def add_schema_class(self, schema: JsonSchema) -> tuple[str, bool]:
        """Add `schema` as Pydantic code. Return the name of its type, and whether that is a class."""
        source = generate_schema_source(schema, "pydantic")
        self.add_module(source)
        last_statement = ast.parse(source).body[-1]
        return (last_statement.name, True) if isinstance(last_statement, ast.ClassDef) else ("Result", False)

    def add_model(self, step: ModelStep, **configurable_values: object) -> None:
        """Define `model` as the model of `step`, and `config` as its run-time configuration."""
        snippet = _build_client_snippet(step)
        arguments = {name: value for name, value in snippet.client_arguments.items() if value != {}}
        model_name = f"{PROVIDER_PREFIXES[snippet.client_class_name]}:{arguments.pop('model', '')}"
        if arguments.get("temperature") is not None:
            configurable_values["temperature"] = arguments.pop("temperature")
        arguments["configurable_fields"] = ["model", "temperature"]
        init_call_code = format_value(CallExpression("init_chat_model", (model_name,), arguments), 1, len("model = "))
        lines = [MODEL_TEMPLATE.format(init_call_code)]
        if omitted_names := sorted(snippet.bound_arguments.keys() - {"stream"}):
            lines.append(f"{INDENT}# The recorded call also passed {json.dumps(omitted_names)}; see its own script.")
        lines.append('\n# Each call can override a configurable field, as in {"configurable": {"temperature": 0}}.')
        lines.append(format_assignment("config", {"configurable": configurable_values}))
        self.add_import("os")
        self.add_import("langchain.chat_models", "init_chat_model")
        self.sections.append("\n".join(lines))

    def build_message_expressions(self, messages: Sequence[BaseMessage]) -> list[CallExpression]:
        """Return the constructor calls of `messages`, and import their classes."""
        expressions = list(map(_build_message_expression, messages))
        for expression in expressions:
            self.add_import("langchain_core.messages", expression.name)
        return expressions

    def build_schema_instruction(self, class_name: str) -> RawCode:
        """Return an expression that tells the model the schema, which some servers only enforce."""
        self.add_import("json")
        return RawCode(f'"Reply in JSON with this schema: " + json.dumps({class_name}.model_json_schema())')

    def format_source(self) -> str:
        names_by_module: dict[str, set[str]] = defaultdict(set)
        for statement in self.imports:
            if statement.startswith("from "):
                module_name, _, names = statement.removeprefix("from ").partition(" import ")
                names_by_module[module_name].update(names.split(", "))
        import_lines = sorted(statement for statement in self.imports if statement.startswith("import "))
        module_names = sorted(names_by_module, key=lambda name: (name != "__future__", name))
        from_lines = [f"from {name} import {', '.join(sorted(names_by_module[name]))}" for name in module_names]
        future_lines = [from_lines.pop(0)] if "__future__" in names_by_module else []
        header = "\n\n".join("\n".join(group) for group in (future_lines, import_lines, from_lines) if group)
        return "\n\n\n".join([header, *self.sections]) + "\n"


def get_output_method(step: ModelStep) -> StructuredOutputMethod:
    """Return the method by which `step` requested structured output."""
    if step.options.get("tools"):
        return "function_calling"
    return "json_mode" if step.options.get("response_format") == {"type": "json_object"} else "json_schema"


def _build_client_snippet(step: ModelStep) -> Snippet:
    """Describe the client of `step`, without its messages, tools and schema."""
    body: JsonObject = _remove_script_supplied_fields(step.body) | {get_step_protocol(step).history_field: []}
    for name in OPTION_OBJECT_FIELDS:
        if isinstance(value := body.pop(name, None), dict) and (
            remaining_fields := _remove_script_supplied_fields(value)
        ):
            body[name] = remaining_fields
    snippet = build_snippet(step, body)
    if snippet.client_class_name not in PROVIDER_PREFIXES:
        raise UserError("`init_chat_model` cannot create this model. Use the script of this call.")
    return snippet


def _remove_script_supplied_fields(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in SCRIPT_SUPPLIED_FIELDS}


def _build_message_expression(message: BaseMessage) -> CallExpression:
    keywords: dict[str, Any] = {}
    if isinstance(message, ToolMessage):
        keywords["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage):
        for name, calls in (("tool_calls", message.tool_calls), ("invalid_tool_calls", message.invalid_tool_calls)):
            if calls:
                keywords[name] = [{"name": call["name"], "args": call["args"], "id": call["id"]} for call in calls]
    content = message.text if isinstance(message, AIMessage) else message.content
    return CallExpression(MESSAGE_CLASS_NAMES.get(message.type, "HumanMessage"), (content,), keywords)
