"""The configuration of an extraction: schema, structured output method and few-shot examples."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.json_schema.normalization import normalize_schema
from turnscope.json_schema.response_adapter import is_array_schema
from turnscope.json_values import JsonSchema

MAX_RETRIES = 3
MAX_EXAMPLES = 200
MAX_INSTRUCTION_CHARACTERS = 50_000

MethodChoice = Literal["auto", "json_schema", "function_calling", "json_mode"]
METHOD_LABELS: dict[MethodChoice, str] = {
    "auto": "Automatic",
    "json_schema": "Native schema",
    "function_calling": "Tool calling",
    "json_mode": "JSON mode",
}


class Example(BaseModel):
    text: str
    values: Any
    is_partial: bool = Field(default=False, exclude_if=lambda flag: not flag)  # an omitted field is unknown, not null


class ExtractionConfig(BaseModel):
    # This model's JSON is hashed into `Job.key`: changing its keys or their order keeps unfinished jobs from resuming.
    model_config = map_stored_keys(multiple_records="many", max_retries="reasks")

    json_schema: JsonSchema
    multiple_records: bool = False  # extract a list of `json_schema` records from each document
    method: MethodChoice = "auto"
    examples: list[Example] = Field(default_factory=list)
    max_retries: int = Field(default=1, ge=0, le=MAX_RETRIES)
    instructions: str = Field(default="", exclude_if=lambda text: not text)  # appended to the system message
    schema_class_id: str | None = Field(default=None, exclude_if=lambda class_id: class_id is None)  # also validates

    @property
    def document_schema(self) -> JsonSchema:
        """The schema of one document's values."""
        if not self.multiple_records or is_array_schema(normalize_schema(self.json_schema)):
            return self.json_schema
        record_schema = {key: value for key, value in self.json_schema.items() if key not in ("$schema", "$id", "id")}
        dialect = {key: value for key, value in self.json_schema.items() if key == "$schema"}
        return dialect | {"type": "array", "items": _rebase_references(record_schema)}


def _rebase_references(node: Any) -> Any:
    """Return a copy of a schema node with each local `$ref` rebased onto `#/items`."""
    if isinstance(node, list):
        return [_rebase_references(value) for value in node]
    if not isinstance(node, dict):
        return node
    rebased_node = {key: _rebase_references(value) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str) and (reference == "#" or reference.startswith("#/")):
        rebased_node["$ref"] = "#/items" + reference[1:]
    return rebased_node


def validate_config(config: ExtractionConfig) -> None:
    if len(config.instructions) > MAX_INSTRUCTION_CHARACTERS:
        raise UserError(
            f"The instructions have {len(config.instructions):,} characters, and the maximum is "
            f"{MAX_INSTRUCTION_CHARACTERS:,}. They are sent with every document, so shorten them."
        )
    if len(config.examples) > MAX_EXAMPLES:
        raise UserError(
            f"The extraction has {len(config.examples):,} examples, and the maximum is {MAX_EXAMPLES}. "
            "Each is sent with every document, so remove some; four are often enough."
        )
