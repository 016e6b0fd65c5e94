"""Structural validation of a suite that may still be incomplete, such as a draft in the editor."""

from turnscope.comparison.suite import Column, SuiteSource, parse_column
from turnscope.errors import UserError


def normalize_suite(source: SuiteSource) -> tuple[SuiteSource, list[Column]]:
    """Return `source` without "columns" and with every case as an object, and its parsed columns.

    Raises UserError if "cases", "vars" or "columns" has the wrong type. `parse_suite` validates everything else.
    """
    cases, columns = source.get("cases", []), source.get("columns") or []
    if not _is_entry_list(cases):
        raise UserError('The suite\'s "cases" must be a list, such as [{"prompt": "What is 9 times 6?"}].')
    cases = [{"prompt": case} if isinstance(case, str) else case for case in cases]
    if not all(isinstance(entry.get("vars") or {}, dict) for entry in [source, *cases]):
        raise UserError('"vars" must map variable names to values, such as {"city": "Oslo"}.')
    if not _is_entry_list(columns):
        raise UserError('The suite\'s "columns" must be a list, such as ["builtin:smollm2-360m"].')
    return replace_columns(source, []) | {"cases": cases}, [parse_column(column) for column in columns]


def replace_columns(source: SuiteSource, columns: list[Column]) -> SuiteSource:
    """Return a copy of `source` with `columns` as its "columns" key, which is omitted if there are none."""
    suite = {key: value for key, value in source.items() if key != "columns"}
    return suite | {"columns": [column.to_source() for column in columns]} if columns else suite


def _is_entry_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict | str) for entry in value)
