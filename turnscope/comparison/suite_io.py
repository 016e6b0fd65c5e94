"""Reading of suites from files and tables, and serialization to YAML."""

import json
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

lazy import yaml

from turnscope.comparison.checks import CHECKS
from turnscope.comparison.suite import CASE_KEYS, SuiteSource
from turnscope.comparison.templates import VARIABLE_PATTERN
from turnscope.errors import UserError
from turnscope.files import readers
from turnscope.files.read_options import AUTO_DETECT, ReadOptionError, ReadOptions
from turnscope.files.readers.table import format_row_preview

SUITE_FILE_TYPES = list(readers.TABLE_TYPES | readers.DATA_TYPES)
# Cells that start with [ or { are parsed as JSON. For OPTIONAL_JSON_KEYS, invalid JSON is kept as text.
JSON_KEYS = {"messages", "tools", "tool_choice", "tool_calls", "fields", "schema", "fits_schema", "vars"}
OPTIONAL_JSON_KEYS = {"contains", "contains_any", "choice", "equals_number", "python", "excludes", "close_to", "stop"}
INPUT_KEYS = ("prompt", "messages", "text")
# YAML scalars under these keys keep their spelling, so 3.10 is not 3.1.
TEXT_KEYS = {"id", "name", "label", "prompt", "system", "text", "vars", *CHECKS} - {"fits_schema"}


def read_suite_file(
    file_name: str,
    data: bytes,
    options: ReadOptions = AUTO_DETECT,
    on_note: Callable[[str], object] = lambda _note: None,
) -> SuiteSource:
    """Return the unvalidated suite source in a JSON or YAML file, or in a table with one case per row.

    `on_note` receives each note on what was omitted or inferred.
    """
    if (extension := readers.get_file_type(file_name)) not in SUITE_FILE_TYPES:
        raise UserError(f"{file_name}: Unsupported file type. Use one of: {', '.join(SUITE_FILE_TYPES)}.")
    options, notes = readers.resolve_encoding(file_name, data, options)
    if extension in readers.DATA_TYPES:
        content = readers.read_data(file_name, data, options.encoding, is_text_path)
    else:
        content, table_notes = _read_table_cases(file_name, data, options)
        notes += table_notes
    for note in notes:
        on_note(note)
    return _build_suite_source(file_name, content)


def read_legacy_suite(file_name: str, data: bytes, options: ReadOptions) -> SuiteSource | None:
    """Return a YAML suite as version 0.2.1 read it, in which no scalar keeps its spelling. Other types give None."""
    if readers.get_file_type(file_name) not in ("yaml", "yml"):
        return None
    return _build_suite_source(file_name, readers.read_data(file_name, data, options.encoding))


def _build_suite_source(file_name: str, content: Any) -> SuiteSource:
    if not isinstance(content, dict | list):
        raise UserError(f'{file_name}: A suite must be an object with "cases", or a list of cases.')
    return {"name": PurePath(file_name).stem} | (content if isinstance(content, dict) else {"cases": content})


def is_text_path(path: tuple[str | int, ...]) -> bool:
    """Return whether the YAML scalar at `path` in a suite is compared or sent as text."""
    keys = [key for key in path if isinstance(key, str)]
    keys = keys[1:] if keys[:1] in (["cases"], ["columns"]) else keys
    return bool(keys) and keys[0] in TEXT_KEYS and keys != ["vars"]


def _select_case_tables(file_name: str, tables: list[readers.Table]) -> list[readers.Table]:
    """Return the tables that hold cases, as opposed to notes or lookup values."""
    case_key_sets = [{*map(get_case_key, table.column_keys)} for table in tables]
    for input_keys in ({"prompt", "messages"}, {"text"}):
        if case_tables := [
            table for table, case_keys in zip(tables, case_key_sets, strict=True) if case_keys & input_keys
        ]:
            return case_tables + [
                table
                for table, case_keys in zip(tables, case_key_sets, strict=True)
                if table not in case_tables and {"text", "schema"} <= case_keys
            ]
    case_tables = [table for table in tables if len(table.columns) > 1] or tables
    case_tables = [table for table in case_tables if {*map(get_case_key, table.column_keys)} - {None}] or case_tables
    sheet_names = list(dict.fromkeys(table.sheet_name for table in case_tables))
    if len(sheet_names) > 1 and len({frozenset(map(str.casefold, table.columns)) for table in case_tables}) > 1:
        raise ReadOptionError(
            f"{file_name}: Which sheet has the cases? Set the sheet (--sheet) to one of: {', '.join(sheet_names)}.",
            "sheet",
        )
    return case_tables


def _read_table_cases(file_name: str, data: bytes, options: ReadOptions) -> tuple[list[SuiteSource], list[str]]:
    """Return the cases in a table file, and the notes on how it was read."""
    tables = readers.read_tables(file_name, data, options, [*INPUT_KEYS, *CHECKS])
    case_tables = _select_case_tables(file_name, tables)
    notes = tables[0].notes + [
        f"{file_name}: Left out the table {format_row_preview([table.columns, *table.rows[:3]])}, which has no prompts."
        for table in tables
        if table not in case_tables
    ]
    cases: list[SuiteSource] = []
    for table in case_tables:
        # Without a header there is no name to match, so a single column can only hold the prompts.
        columns = ["prompt"] if table.columns == ["column 1"] else table.column_keys
        for row_index, row in enumerate(table.rows):
            try:
                if row_index in table.row_errors:
                    raise UserError(table.row_errors[row_index])
                cases.append(apply_row_to_case({}, dict(zip(columns, row, strict=True))))
            except UserError as error:
                raise UserError(f"{file_name}, data row {row_index + 1}: {error}") from None
    return cases, notes


def get_case_key(column: str) -> str | None:
    """Return the case key that a table column maps to, or None if the column is a variable."""
    key = re.sub(r"[\s-]+", "_", column.strip().casefold())
    return key if key in CASE_KEYS else None


def apply_row_to_case(case: SuiteSource, cells: dict[str, str | None]) -> SuiteSource:
    """Return `case` updated from a table row. An empty cell removes its key, so the suite's default applies."""
    case = dict(case)
    for column, cell in cells.items():
        if (key := get_case_key(column)) is None:
            case["vars"] = case.get("vars", {}) | {column.removeprefix("{{").removesuffix("}}"): cell or ""}
        elif cell:
            case[key] = _parse_cell(key, cell)
        else:
            case.pop(key, None)
    return case


def convert_case_to_row(case: SuiteSource) -> dict[str, str]:
    """Return `case` as a table row, with each variable in a column named {{name}}."""
    variables = {"{{" + name + "}}": value for name, value in (case.get("vars") or {}).items()}
    cells = {key: value for key, value in case.items() if key != "vars" and value is not None} | variables
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in cells.items()
    }


def _parse_cell(key: str, cell: str) -> Any:
    if key in JSON_KEYS | OPTIONAL_JSON_KEYS and cell.lstrip().startswith(("[", "{")):
        try:
            return readers.read_data(f"{key}.json", cell.encode(errors="replace"))
        except UserError as error:
            if key in JSON_KEYS:
                raise UserError(str(error).replace(".json", "", 1)) from None
    return re.split(r"\s*[,;]\s*", cell.strip()) if key in ("tools", "tool_calls") else cell


def find_unused_variables(source: SuiteSource) -> list[str]:
    """Return the variables that no template references. In a table, these can be misspelled check columns."""
    entries = [entry for entry in [source, *source["cases"]] if isinstance(entry, dict)]
    used_names = {name.casefold() for name in VARIABLE_PATTERN.findall(json.dumps(source, ensure_ascii=False))}
    names = dict.fromkeys(name for entry in entries for name in entry.get("vars") or ())
    return [name for name in names if name.casefold() not in used_names]


def rename_variable_to_key(case: SuiteSource, variable_name: str, key: str) -> SuiteSource:
    """Return `case` as if the table column of `variable_name` had been named `key`."""
    if (cell := convert_case_to_row(case).get("{{" + variable_name + "}}")) is None:
        return case
    other_variables = {name: value for name, value in case["vars"].items() if name != variable_name}
    updated_case = apply_row_to_case(case, {key: cell, "vars": None})
    return updated_case | {"vars": other_variables} if other_variables else updated_case


def format_yaml(source: SuiteSource) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def represent_string(dumper: Dumper, value: str) -> yaml.Node:
        # The YAML reader parses 1e3 as a number, but PyYAML would write that string unquoted.
        style = '"' if re.search("[\x85\u2028\u2029]|^[-.\\d]+[eE][-+]?\\d+$|^-?\\.\\d+$", value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style or ("|" if "\n" in value else None))

    Dumper.add_representer(str, represent_string)
    ordered_source = dict(sorted(source.items(), key=lambda item: {"name": -1, "cases": 1}.get(item[0], 0)))
    return yaml.dump(ordered_source, Dumper=Dumper, allow_unicode=True, sort_keys=False, width=120)
