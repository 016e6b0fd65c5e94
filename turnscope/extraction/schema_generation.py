"""Generate a schema from a description. The model only lists fields, so even a small model yields a valid schema."""

import asyncio
import json

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import BaseModel

from turnscope import model_check
from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.jobs import model_calls
from turnscope.json_schema.request_adapter import adapt_schema
from turnscope.json_schema.validation import get_validation_errors
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models import structured_output
from turnscope.models.providers import get_adapter
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec
from turnscope.python_source.field_rows import FIELD_TYPES, FieldRow, convert_rows_to_schema
from turnscope.storage.records import Run, RunSummary
from turnscope.workspaces.workspace import Workspace

MAX_FIELDS = 40
SCALAR_FIELD_TYPES = [field_type for field_type in FIELD_TYPES if field_type != "record"]
FIELD_PROPERTIES = {
    "name": {"type": "string", "minLength": 1},
    "description": {"type": "string"},
    "type": {"type": "string", "enum": SCALAR_FIELD_TYPES},
    "list": {"type": "boolean"},
    "choices": {"type": "array", "items": {"type": "string"}, "maxItems": 20},
}
RESPONSE_SCHEMA = {
    "type": "object",
    "properties": {
        "fields": {
            "type": "array",
            "items": {"type": "object", "properties": FIELD_PROPERTIES, "required": list(FIELD_PROPERTIES)},
            "minItems": 1,
            "maxItems": MAX_FIELDS,
        }
    },
    "required": ["fields"],
}
SYSTEM_PROMPT = (
    "List, as JSON, the fields that the user wants extracted from documents, and no others. "
    f"A type is one of: {', '.join(SCALAR_FIELD_TYPES)}. Give choices only where the user names them."
)
EXAMPLE_REQUEST = "A book's title, its authors, its pages and whether it is new or used"
EXAMPLE_FIELDS: tuple[tuple[object, ...], ...] = (
    ("title", "The book's title", "text", False, []),
    ("authors", "The names of its authors", "text", True, []),
    ("pages", "The number of pages", "integer", False, []),
    ("condition", "Whether it is new or used", "text", False, ["new", "used"]),
)


class _SchemaGenerationData(BaseModel):
    model_config = map_stored_keys(json_schema="schema")

    json_schema: JsonSchema


def start_schema_generation(workspace: Workspace, spec: ModelSpec, description: str) -> Run:
    """Start a run that generates a schema from `description`. Read its result with `get_generated_schema`."""
    if not description.strip():
        raise UserError("The description is empty. Describe in a sentence the fields to extract from each document.")
    example_response = json.dumps(
        {"fields": [dict(zip(FIELD_PROPERTIES, field, strict=True)) for field in EXAMPLE_FIELDS]}
    )
    messages = [
        SystemMessage(SYSTEM_PROMPT),
        HumanMessage(EXAMPLE_REQUEST),
        AIMessage(example_response),
        HumanMessage(description),
    ]
    dialect = get_adapter(spec.provider).schema_dialect
    method = model_check.select_structured_output_method(workspace, spec)

    async def generate_schema(run: Run) -> None:
        adapted_schema = await asyncio.to_thread(adapt_schema, RESPONSE_SCHEMA, dialect)
        reply = await model_calls.invoke_model(
            spec.with_automatic_options(SCHEMA_METHOD),
            messages,
            **structured_output.build_options(method, adapted_schema.schema, dialect == "strict"),
        )
        parsed_response = adapted_schema.decode_response(structured_output.parse_reply(reply))
        if errors := get_validation_errors(parsed_response, RESPONSE_SCHEMA):
            raise UserError(f"The response is not a list of fields ({errors[0]}). Retry, or select another model.")
        run.data = _SchemaGenerationData(json_schema=_build_schema(parsed_response["fields"])).model_dump()

    run = Run(kind="extract", title=f"Draft a schema: {description[:80]}", model=spec.name, messages=messages)
    workspace.worker.start_run(run, generate_schema)
    return run


def get_generated_schema(run: RunSummary) -> JsonSchema:
    """Return the schema of a run from `start_schema_generation` whose status is `ok`."""
    return _SchemaGenerationData.model_validate(run.data).json_schema


def _build_schema(fields: list[JsonObject]) -> JsonSchema:
    """Make every field optional, so that a value missing from a document is reported as absent."""
    fields_by_name = {"_".join(field["name"].replace(".", " ").split()): field for field in fields}
    return convert_rows_to_schema(
        FieldRow(
            name,
            field["type"],
            field["description"],
            optional=True,
            choices=tuple(field["choices"]) if field["type"] == "text" else (),
            is_list=field["list"],
        )
        for name, field in fields_by_name.items()
    )
