"""The differences between the prompts and settings of two columns, usually of different versions of a suite."""

import json
from typing import NamedTuple

from turnscope.comparison.suite import SuiteSource
from turnscope.comparison.versions import ColumnPrompts
from turnscope.models.spec import Settings

# Compared as part of ColumnPrompts, or irrelevant to a case's result.
_SEPARATELY_COMPARED_KEYS = {"name", "cases", "columns", "system", "prompt", *Settings.model_fields}


class PromptChange(NamedTuple):
    title: str
    old_text: str
    new_text: str


def format_prompt_parts(prompts: ColumnPrompts) -> dict[str, str]:
    """Return the text of each part of `prompts`, by its title."""
    return {
        "Model": prompts.model,
        "System message": prompts.system,
        "User template": prompts.template,
        "Settings": _format_entries(prompts.settings),
    }


def find_prompt_changes(old_prompts: ColumnPrompts, new_prompts: ColumnPrompts) -> list[PromptChange]:
    old_parts, new_parts = format_prompt_parts(old_prompts), format_prompt_parts(new_prompts)
    return [
        PromptChange(title, old_parts[title], text) for title, text in new_parts.items() if text != old_parts[title]
    ]


def find_shared_key_changes(old_source: SuiteSource, new_source: SuiteSource) -> list[PromptChange]:
    """Return the changes to the other keys that apply to every case, such as tools, a schema or a check."""
    old_values, new_values = {"repeat": 1} | old_source, {"repeat": 1} | new_source
    return [
        PromptChange(key, _format_value(old_values.get(key)), _format_value(new_values.get(key)))
        for key in old_values | new_values
        if key not in _SEPARATELY_COMPARED_KEYS and old_values.get(key) != new_values.get(key)
    ]


def _format_entries(entries: SuiteSource) -> str:
    return ", ".join(f"{key} {_format_value(value)}" for key, value in sorted(entries.items()) if value is not None)


def _format_value(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # a column stores `temperature: 0` as 0.0
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
