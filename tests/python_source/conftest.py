import importlib.util
import sys
from itertools import count

import pytest

IMPORT_HEADER = """\
import datetime as dt
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import Enum, IntEnum, StrEnum, auto
from typing import *
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, conint
"""


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    """A function that imports a test's source as a module, for comparison with Pydantic or LangChain."""
    module_counter = count()

    def import_source(source, header=IMPORT_HEADER):
        path = tmp_path / f"example_{next(module_counter)}.py"
        path.write_text(header + source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module

    return import_source


@pytest.fixture
def expand_schema():
    """A function that removes a schema's titles and inlines its references to a fixed depth."""

    def expand_schema(value, root=None, depth=0):
        root = root or value
        if isinstance(value, list):
            return [expand_schema(item, root, depth) for item in value]
        if not isinstance(value, dict):
            return value
        if "$ref" in value:
            value = root["$defs"][value["$ref"].split("/")[-1]] | value
        ignored_keywords = ("title", "$defs", "$ref")
        return (
            {key: expand_schema(child, root, depth + 1) for key, child in value.items() if key not in ignored_keywords}
            if depth < 9
            else {}
        )

    return expand_schema
