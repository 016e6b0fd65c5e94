"""Example extraction schemas. To add one, add a file with Pydantic classes, `TITLE`, `SCHEMA` and `SAMPLES`."""

import importlib
import inspect
import pkgutil
from dataclasses import dataclass
from functools import cache

from pydantic import BaseModel


@dataclass(frozen=True)
class ExampleSchema:
    """`source` is the file up to its `TITLE`: the imports and classes, ready to show or edit."""

    name: str
    title: str
    model: type[BaseModel]
    source: str
    samples: tuple[str, ...]


@cache
def load_example_schemas() -> dict[str, ExampleSchema]:
    """Return every schema in this package, keyed by module name."""
    schemas_by_name = {}
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{module_info.name}")
        source = inspect.getsource(module).partition("\nTITLE = ")[0].rstrip() + "\n"
        schemas_by_name[module_info.name] = ExampleSchema(
            module_info.name, module.TITLE, module.SCHEMA, source, module.SAMPLES
        )
    return schemas_by_name
