"""Schemas from classes that are imported and that validate values themselves: `--schema FILE.py:NAME`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnscope.errors import UserError
from turnscope.json_schema.validation import validate_schema
from turnscope.json_values import JsonSchema
from turnscope.tools.real_python import process_pool, sources
from turnscope.tools.real_python.process import UserCodeError
from turnscope.tools.real_python.sources import PythonSource
from turnscope.workspaces.workspace import Workspace

_PROCESS_SCOPE = "schema classes"

# A job stores only an id, so that neither it nor a recording can cause a file to be imported.
_loaded_classes: dict[str, tuple[PythonSource, str]] = {}


@dataclass(frozen=True)
class ValidationOutcome:
    values: Any
    errors: list[str]


async def load_schema_class(workspace: Workspace, path: Path, class_name: str) -> tuple[str, JsonSchema]:
    """Import `class_name` from `path`. Return its id, which changes with the code, and its JSON Schema."""
    source = sources.get_source_for_path(workspace, path)
    async with process_pool.lease_process(source, _PROCESS_SCOPE) as pool_entry:
        try:
            schema = await pool_entry.process.send_request(
                "get_schema", process_pool.IMPORT_TIMEOUT_SECONDS, name=class_name
            )
        except UserCodeError as error:
            raise UserError(f"{path}:{class_name} is not a usable schema. {error}") from None
        class_id = f"{path.name}:{class_name}@{pool_entry.version}"
    validate_schema(schema)
    _loaded_classes[class_id] = source, class_name
    return class_id, schema


async def validate_values(class_id: str, values: Any, is_list: bool = False) -> ValidationOutcome:
    """Validate `values` as one instance of the class or, with `is_list`, as a list of them."""
    if class_id not in _loaded_classes:
        raise UserError(
            f"This extraction validates with {class_id.rpartition('@')[0]}, which is not loaded. "
            "Run its turnscope extract command again."
        )
    source, class_name = _loaded_classes[class_id]
    async with process_pool.lease_process(source, _PROCESS_SCOPE) as pool_entry:
        try:
            result = await pool_entry.process.send_request(
                "validate_values", source.config.timeout, name=class_name, values=values, is_list=is_list
            )
        except UserCodeError as error:
            return ValidationOutcome(values, [f"A validator of {class_name} failed. {error}"])
    return ValidationOutcome(**result)
