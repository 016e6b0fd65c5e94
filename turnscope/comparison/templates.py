"""Substitution of {{name}} variables in a suite's texts."""

import json
import re
from typing import Any

from turnscope.errors import UserError

VARIABLE_PATTERN = re.compile(r"\\\{\{|\{\{ *(\w[\w .-]{0,99}?) *\}\}")


def substitute_variables(template: Any, variables: dict[str, Any], preserve_type: bool = False) -> Any:
    """Substitute `variables` in a single pass, so that a value is never expanded as a template.

    With `preserve_type`, a string that is exactly one variable takes the type of that variable's value.
    """

    def get_variable(match: re.Match[str]) -> Any:
        if match[1] is None:
            return "{{"
        if match[1].casefold() not in variables:
            raise UserError(f"{match[0]} has no value. Add it to vars, or write \\{match[0]} to send it literally.")
        return variables[match[1].casefold()]

    def format_variable(match: re.Match[str]) -> str:
        return value if isinstance(value := get_variable(match), str) else json.dumps(value, ensure_ascii=False)

    if isinstance(template, list):
        return [substitute_variables(item, variables, preserve_type) for item in template]
    if isinstance(template, dict):
        return {key: substitute_variables(item, variables, preserve_type) for key, item in template.items()}
    if not isinstance(template, str):
        return template
    return (
        get_variable(full_match)
        if preserve_type and (full_match := VARIABLE_PATTERN.fullmatch(template))
        else VARIABLE_PATTERN.sub(format_variable, template)
    )
