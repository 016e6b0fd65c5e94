"""A conversation's chain configuration: system message, prompt template, model type, output parser and streaming."""

from string import Formatter
from typing import Literal

from pydantic import Field, field_validator

from turnscope.base_model import FrozenModel
from turnscope.errors import UserError
from turnscope.json_values import JsonSchema
lazy from turnscope.python_source.schema_parser import parse_schema

type ParserName = Literal["message", "string", "sentences", "structured"]

DEFAULT_TEMPLATE = "{input}"
MAX_VARIABLES = 20
TEMPLATE_SYNTAX_HINT = "Write a variable as a plain name, such as {language}, and a literal brace as {{ or }}"


class ChainConfig(FrozenModel):
    """Only `template` has variables. The system message and the user's input are never parsed as templates."""

    system: str = ""
    template: str = DEFAULT_TEMPLATE
    values: dict[str, str] = Field(default_factory=dict)
    parser: ParserName = "message"
    # Python source or JSON Schema, for the "structured" parser.
    output_schema: str = Field(default="", exclude_if=lambda text: not text)
    streamed: bool = True
    is_completion: bool = Field(default=False, exclude_if=lambda value: not value)  # text completion, not chat

    @field_validator("template")
    @classmethod
    def _validate_template(cls, template: str) -> str:
        names = _parse_variable_names(template)
        if "input" not in names:
            raise ValueError("it must contain {input}, which is replaced with your message")
        if "history" in names:
            raise ValueError("{history} is reserved for the earlier messages, so use another variable name")
        if len(names) > MAX_VARIABLES + 1:
            raise ValueError(f"it has {len(names) - 1} variables besides {{input}}; use at most {MAX_VARIABLES}")
        return template

    @property
    def variables(self) -> dict[str, str]:
        """The template's variables other than `input`, with their values."""
        return {name: self.values.get(name, "") for name in _parse_variable_names(self.template) if name != "input"}

    def parse_output_schema(self) -> JsonSchema | None:
        """Return the schema of the "structured" parser, or None for another parser."""
        if self.parser != "structured":
            return None
        if self.is_completion:
            raise UserError("Structured output needs a chat model. Select Chat or another parser under Chain.")
        if not self.output_schema.strip():
            raise UserError("The structured parser has no schema. Enter one under Chain.")
        if (schema := parse_schema(self.output_schema)).get("type") != "object":
            raise UserError("The output schema must describe an object. Put this type in a field of a class.")
        return schema

    def format_template(self, input_text: str) -> str:
        if missing_names := [name for name, value in self.variables.items() if not value]:
            raise UserError(f"The prompt template has no value for {', '.join(missing_names)}. Set one under Chain.")
        return self.template.format_map(self.variables | {"input": input_text})


def _parse_variable_names(template: str) -> list[str]:
    try:
        fields = [field for field in Formatter().parse(template) if field[1] is not None]
    except ValueError:
        raise ValueError(f"a brace is unmatched. {TEMPLATE_SYNTAX_HINT}") from None
    for _, name, format_spec, conversion in fields:
        if not str(name).isidentifier() or str(name).startswith("_") or format_spec or conversion:
            raise ValueError(f"the placeholder for {name!r} is not a plain variable. {TEMPLATE_SYNTAX_HINT}")
    return list(dict.fromkeys(str(field[1]) for field in fields))
