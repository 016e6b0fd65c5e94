"""Parsing and validation of a suite's source into cases, before any model is called."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from pydantic import Field

from turnscope.base_model import FrozenModel
from turnscope.comparison.checks import CHECKS, MODEL_GRADED_CHECKS, parse_expectation, parse_schema
from turnscope.comparison.expectations import NonEmptyText
from turnscope.comparison.suite_fields import (
    TaskFields,
    build_messages,
    parse_settings,
    parse_tool_choice,
    prefix_errors,
    reject_unknown_names,
    select_non_null,
)
from turnscope.comparison.templates import VARIABLE_PATTERN, substitute_variables
from turnscope.errors import UserError
from turnscope.models.spec import Settings
from turnscope.tools import json_tools
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.tool import Tool, validate_unique_names

type SuiteSource = dict[str, Any]

MAX_CASES = 100_000
MAX_COLUMNS = 12
MAX_REPEATS = 1_000
DEFAULT_MAX_STEPS = 8


class Column(FrozenModel):
    """A model with its own settings, system message and user template.

    `system` goes before the suite's system message or, with `replace_system`, in its place. `prompt` replaces each
    case's prompt, which it can include as {{prompt}}.
    """

    model: str
    label: str = ""
    system: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    # Omitted when unset, so that job keys match those of earlier releases.
    prompt: str = Field(default="", exclude_if=lambda prompt: not prompt)
    replace_system: bool = Field(default=False, exclude_if=lambda replace_system: not replace_system)

    def to_source(self) -> SuiteSource:
        return self.model_dump(exclude_defaults=True, exclude={"settings"}) | self.settings


class _SuiteFields(FrozenModel):
    """The keys that are valid only at the top level of a suite."""

    name: NonEmptyText = "Suite"
    repeat: int = Field(default=1, ge=1, le=MAX_REPEATS)
    judge: str | None = None
    embedder: str = "builtin:minilm"
    columns: list[SuiteSource | str] = Field(default_factory=list, max_length=MAX_COLUMNS)
    cases: list[SuiteSource | str] = Field(default_factory=list, max_length=MAX_CASES)


TASK_KEYS = [field.alias or name for name, field in TaskFields.model_fields.items()]
CASE_KEYS = ["id", *TASK_KEYS, *CHECKS, *Settings.model_fields, "vars"]


@dataclass(frozen=True)
class Case:
    id: str
    input_text: str  # the last message, or the text to extract from
    messages: list[BaseMessage]
    system: str
    settings: dict[str, Any]
    explicit_setting_names: set[str]  # set by the case itself, so a column cannot override them
    tools: list[Tool]
    tool_choice: str
    max_steps: int
    schema: dict[str, Any] | None
    checks: dict[str, Any]
    source: SuiteSource  # the case's own entry, without the suite's defaults
    tool_sources: list[SuiteSource | str]
    variables: dict[str, Any]

    @property
    def external_tool_names(self) -> list[str]:
        """The Python and MCP tools. They are not in `tools` until the comparison is prepared."""
        return _select_external_tool_names(self.tool_sources)

    @property
    def kind(self) -> Literal["prompt", "tools", "extraction"]:
        return "extraction" if self.schema is not None else "tools" if self.tool_sources else "prompt"


@dataclass(frozen=True)
class Suite:
    name: str
    repeat: int
    judge: str | None
    embedder: str
    columns: list[Column]
    cases: list[Case]
    parser: _CaseParser

    def get_column_case(self, case_index: int, column: Column) -> Case:
        """Return the case as `column` sends it: with the column's template and replacement system message."""
        case = self.cases[case_index]
        if not (column.prompt or column.replace_system):
            return case
        with prefix_errors(f"Column “{(column.label or column.model)[:60]}”"):
            return self.parser.parse_case(case.source, case_index + 1, column)

    def reject_empty_checks(self) -> None:
        """Raise UserError for a check that is blank, or null without a default to remove.

        An unquoted # in YAML produces such a null. This is separate from parsing, so that stored comparisons still
        open.
        """
        defaults = self.parser.defaults
        entries = [("The suite", defaults), *((f"Case “{case.id[:60]}”", case.source) for case in self.cases)]
        for location, entry in entries:
            for name in CHECKS:
                is_null = name in entry and entry[name] is None and defaults.get(name) is None
                if is_null or (name in MODEL_GRADED_CHECKS and str(entry.get(name)).isspace()):
                    raise UserError(
                        f"{location}: {name}: the check is empty. Give it a value, in quotes if it starts with #, "
                        "or remove it."
                    )

    def uses_check(self, check_name: str) -> bool:
        return any(check_name in case.checks for case in self.cases)


def parse_suite(source: SuiteSource, columns: Sequence[Column] = ()) -> Suite:
    """Parse and validate `source`. Raises a UserError that names the invalid case and key.

    `columns` replace those of `source`. A case without input is valid if they all have a template.
    """
    with prefix_errors("The suite"):
        reject_unknown_names(source, [*_SuiteFields.model_fields, *CASE_KEYS[1:]])
        suite_fields = _SuiteFields.model_validate(select_non_null(source, _SuiteFields.model_fields))
        parse_settings(source)
        if not suite_fields.cases:
            raise UserError('There are no cases. Add some, such as "cases": [{"prompt": "What is 9 times 6?"}].')
    entries = [{"prompt": entry} if isinstance(entry, str) else entry for entry in suite_fields.cases]
    # Without variables, braces are literal text: a prompt can be about template syntax.
    is_templated = bool(source.get("prompt")) or any(entry.get("vars") for entry in [source, *entries])
    source_columns = [*map(parse_column, suite_fields.columns)]
    columns = columns or source_columns
    default_template = columns[0].prompt if columns and all(column.prompt for column in columns) else ""
    parser = _CaseParser({key: source[key] for key in CASE_KEYS if key in source}, is_templated, default_template)
    cases = [parser.parse_case(entry, case_number) for case_number, entry in enumerate(entries, 1)]
    [(case_id, id_count)] = Counter(case.id for case in cases).most_common(1)
    if id_count > 1:
        raise UserError(f"{id_count} cases have the id “{case_id}”. Make each id unique.")
    return Suite(
        suite_fields.name,
        suite_fields.repeat,
        suite_fields.judge,
        suite_fields.embedder,
        list(columns),
        cases,
        parser,
    )


def parse_column(entry: SuiteSource | str) -> Column:
    entry = {"model": entry} if isinstance(entry, str) else entry
    column_keys = ("model", "label", "system", "replace_system", "prompt")
    with prefix_errors("A column"):
        reject_unknown_names(entry, [*column_keys, *Settings.model_fields])
        return Column.model_validate(select_non_null(entry, column_keys) | {"settings": parse_settings(entry)})


class _CaseParser:
    """Parses each case over the suite's defaults, and caches the tools and schemas that cases share."""

    def __init__(self, defaults: SuiteSource, is_templated: bool, default_template: str) -> None:
        self.defaults, self._is_templated, self._default_template = defaults, is_templated, default_template
        self._tool_cache: dict[str, list[Tool]] = {}
        self._schema_cache: dict[str, Any] = {}

    def parse_case(self, entry: SuiteSource, case_number: int, column: Column | None = None) -> Case:
        case_id = entry.get("id")
        case_id = str(case_number if case_id in (None, "") else case_id)
        with prefix_errors(f"Case “{case_id[:60]}”"):
            reject_unknown_names(entry, CASE_KEYS)
            merged_entry = self._render_entry(entry, column)
            task_fields = TaskFields.model_validate(select_non_null(merged_entry, TASK_KEYS))
            checks = {}
            for name, value in select_non_null(merged_entry, CHECKS).items():
                with prefix_errors(name):
                    checks[name] = parse_expectation(name, value)
            messages, tools, schema = (
                build_messages(task_fields),
                self._parse_tools(task_fields.tools),
                self._parse_schema(task_fields),
            )
            input_text = task_fields.text or (messages[-1].text if messages else "")
            if schema is not None and task_fields.prompt:
                task_fields = task_fields.model_copy(
                    update={"system": f"{task_fields.system}\n\n{task_fields.prompt}".strip()}
                )
            if not messages and schema is None:
                if variable_list := ", ".join(f"“{name[:60]}”" for name in list(entry.get("vars") or ())[:10]):
                    raise UserError(f'There is no input. Rename one of these columns to "prompt": {variable_list}.')
                raise UserError('There is no input. Set "prompt" or "messages", or "text" and "schema".')
            external_names = _select_external_tool_names(task_fields.tools)
            has_results = bool(external_names) or not all(tool.is_manual for tool in tools)
            checks_only_tool_calls = set(checks) == {"tool_calls"} and not has_results
            max_steps = task_fields.max_steps or (1 if checks_only_tool_calls else DEFAULT_MAX_STEPS)
            tool_choice = parse_tool_choice(
                task_fields.tool_choice,
                [*(tool.name for tool in tools), *(name.rpartition("/")[2] for name in external_names)],
            )
            settings = parse_settings(merged_entry)
            explicit_setting_names = settings.keys() & entry
            return Case(
                case_id,
                input_text,
                messages,
                task_fields.system,
                settings,
                explicit_setting_names,
                tools,
                tool_choice,
                max_steps,
                schema,
                checks,
                entry,
                task_fields.tools,
                (self.defaults.get("vars") or {}) | (entry.get("vars") or {}),
            )

    def _render_entry(self, entry: SuiteSource, column: Column | None) -> SuiteSource:
        """Return `entry` over the suite's defaults, with the prompts of `column` and every variable substituted."""
        merged_entry = self.defaults | entry
        if column and column.replace_system:
            case_system_message = entry.get("system")
            merged_entry["system"] = "\n\n".join(filter(None, [column.system.strip(), case_system_message]))
        variable_scopes = [self.defaults.get("vars") or {}, merged_entry.get("vars") or {}]
        if not all(isinstance(scope, dict) for scope in variable_scopes):
            raise UserError('vars: expected an object, such as {"city": "Oslo"}.')
        variables = {name.casefold(): value for scope in variable_scopes for name, value in scope.items()}
        has_input = any(merged_entry.get(key) is not None for key in ("prompt", "messages", "schema"))
        template = column.prompt if column else "" if has_input else self._default_template
        if "text" in merged_entry and "schema" not in merged_entry and _uses_variable(merged_entry, template, "text"):
            variables["text"] = merged_entry.pop("text")  # a table column named "text", used as a variable
        is_choice_variable = (
            "choice" in entry and "choice" not in variables and _uses_variable(merged_entry, template, "choice")
        )
        if is_choice_variable:
            variables["choice"] = merged_entry.pop("choice")
        if self._is_templated or is_choice_variable:
            templated_keys = ["prompt", "messages", "system", "text", *CHECKS.keys() - {"fits_schema"}]
            merged_entry |= {
                key: substitute_variables(value, variables, key in ("fields", "tool_calls"))
                for key, value in select_non_null(merged_entry, templated_keys).items()
            }
        if template:
            merged_entry["prompt"] = substitute_variables(
                template, select_non_null(merged_entry, ["prompt"]) | variables
            )
        return merged_entry

    def _parse_tools(self, entries: list[SuiteSource | str]) -> list[Tool]:
        if (cache_key := json.dumps(entries)) not in self._tool_cache:
            tools = (
                BUILTIN_TOOLS[entry] if isinstance(entry, str) else json_tools.parse_json_tools([entry])[0]
                for entry in entries
                if isinstance(entry, dict) or entry in BUILTIN_TOOLS
            )
            self._tool_cache[cache_key] = validate_unique_names(tools)
        return self._tool_cache[cache_key]

    def _parse_schema(self, task_fields: TaskFields) -> Any:
        if task_fields.text is None:
            return None
        if task_fields.values_schema is None or task_fields.messages or task_fields.tools:
            raise UserError('A case with "text" is an extraction. Set "schema", and remove "messages" and "tools".')
        if (cache_key := json.dumps(task_fields.values_schema)) not in self._schema_cache:
            self._schema_cache[cache_key] = parse_schema(task_fields.values_schema)
        return self._schema_cache[cache_key]


def _select_external_tool_names(entries: list[SuiteSource | str]) -> list[str]:
    return [entry for entry in entries if isinstance(entry, str) and entry not in BUILTIN_TOOLS]


def _uses_variable(entry: SuiteSource, column_template: str, name: str) -> bool:
    return name in map(str.casefold, VARIABLE_PATTERN.findall(f"{entry.get('prompt')} {column_template}"))
