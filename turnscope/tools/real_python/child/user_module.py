"""One import of the user's source, and snapshots of its variables."""

import base64
import io
import linecache
import pickle
import sys
import types
from pathlib import Path
from typing import Any

MAX_VARIABLE_BYTES = 2**20
_GRAPH_STATE_KEY = "runtime.state"  # not an identifier, so no variable has this name
# The sandbox knows these names without an import, so pasted code may rely on them.
_PASTED_CODE_IMPORTS = """
from dataclasses import asdict, dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from typing import Annotated, Any, Dict, List, Literal, NotRequired, Optional, TypedDict, Union
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException, tool
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
"""


class UserModule:
    """Imports `text` and reloads the modules in its directory. Installed packages stay imported."""

    def __init__(self, path: str, text: str, is_file: bool) -> None:
        self.directory = Path(path).parent if is_file else None
        self.tools: dict[str, Any] | None = None
        self.tool_errors: list[str] = []
        self.graph_state: dict[str, Any] = {}
        self.graph_store: Any = None
        for name in find_local_modules(self.directory):
            del sys.modules[name]
        module = self._create_module(path)
        sys.argv = [path]
        if not is_file:
            exec(_PASTED_CODE_IMPORTS, vars(module))
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
        self.name, self.variables = module.__name__, vars(module)
        self._initial_pickles = {name: _pickle_value(value) for name, value in self._get_data_variables().items()}

    def create_snapshot(self) -> dict[str, str]:
        """Return the variables that have changed since the import and can be pickled."""
        snapshot = {}
        for name, value in self._get_data_variables().items():
            initial_pickle = self._initial_pickles.get(name, "")
            if (
                initial_pickle is not None
                and (pickled_value := _pickle_value(value))
                and pickled_value != initial_pickle
            ):
                snapshot[name] = pickled_value
        return snapshot

    def restore_snapshot(self, snapshot: dict[str, str]) -> None:
        variables = self._get_data_variables()
        for name, pickled_value in snapshot.items():
            value: Any = pickle.loads(base64.b64decode(pickled_value))
            current_value = variables.get(name)
            # Containers are updated in place, because other objects may refer to them.
            if not isinstance(current_value, (list, dict, set)) or current_value.__class__ != value.__class__:
                self.variables[name] = value
            elif isinstance(current_value, list):
                current_value[:] = value
            else:
                current_value.clear()
                current_value.update(value)

    def _get_data_variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.variables.items()
            if not (name.startswith("__") or callable(value) or isinstance(value, types.ModuleType))
        } | {_GRAPH_STATE_KEY: self.graph_state}

    def _create_module(self, path: str) -> types.ModuleType:
        """Register an empty module under the name that `import` would give it, so that relative imports work."""
        name_parts, root_directory = [Path(path).stem if self.directory else "pasted_code"], self.directory
        while root_directory and (root_directory / "__init__.py").exists():
            name_parts, root_directory = [root_directory.name, *name_parts], root_directory.parent
        sys.path[:0] = [
            str(directory)
            for directory in (self.directory, root_directory)
            if directory and str(directory) not in sys.path
        ]
        name = ".".join(name_parts)
        if name in sys.stdlib_module_names or (name in sys.modules and self.directory):
            name = f"user_{name}"
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__, module.__package__ = path, ".".join(name_parts[:-1])
        return module


def find_local_modules(directory: Path | None) -> dict[str, types.ModuleType]:
    """Return the imported modules that belong to the user's project in `directory`."""
    while directory and (directory / "__init__.py").exists():
        directory = directory.parent
    if not directory:
        return {}
    excluded_directories = (str(Path(linecache.__file__).parent), str(Path(__file__).parent))
    return {
        name: module
        for name, module in list(sys.modules.items())
        if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str)
        and path.startswith(str(directory))
        and not path.startswith(excluded_directories)
        and "site-packages" not in path
        and "dist-packages" not in path
    }


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_VARIABLE_BYTES:
            raise OverflowError
        return super().write(data)


def _pickle_value(value: Any) -> str | None:
    buffer = _BoundedBuffer()
    try:
        pickle.dump(value, buffer)
    except Exception:  # a connection, a lock or a value above MAX_VARIABLE_BYTES
        return None
    return base64.b64encode(buffer.getvalue()).decode()
