"""Calls the user's check functions, and validates values with the user's classes."""

import asyncio
import inspect
import json
from decimal import Decimal
from typing import Any

from .user_module import UserModule


def list_function_names(module: UserModule) -> list[str]:
    return [name for name, value in module.variables.items() if inspect.isfunction(value) and not name.startswith("_")]


def call_check(
    loop: asyncio.AbstractEventLoop, module: UserModule, name: str, answer: str, keywords: dict[str, Any]
) -> dict[str, Any]:
    """Call `name` with `answer`, and with each of `keywords` that it declares as a later parameter."""
    function = module.variables[name]
    extra_parameter_names = list(inspect.signature(function).parameters)[1:]
    try:
        value = function(answer, **{key: keywords[key] for key in extra_parameter_names if key in keywords})
        value = loop.run_until_complete(value) if inspect.isawaitable(value) else value
    except AssertionError as error:
        return {"passed": False, "detail": str(error) or "An assertion failed."}
    if isinstance(value, tuple) and len(value) == 2:
        value = {"passed": value[0], "detail": str(value[1])}
    outcome = value if isinstance(value, dict) else {"passed": value}
    if not isinstance(outcome.get("passed"), bool):
        raise TypeError(f'{name} returned {value!r:.100}. Return a bool, (bool, reason) or a dict with "passed".')
    return outcome


def get_type_adapter(module: UserModule, name: str, is_list: bool = False) -> Any:
    from pydantic import TypeAdapter

    if name not in module.variables:
        class_names = [
            key for key, value in module.variables.items() if inspect.isclass(value) and value.__module__ == module.name
        ]
        raise NameError(f"{name} is not defined. The classes are: {', '.join(class_names) or 'none'}.")
    return TypeAdapter(list[module.variables[name]] if is_list else module.variables[name])  # type: ignore


def validate_values(module: UserModule, name: str, values: Any, is_list: bool) -> dict[str, Any]:
    """Return the validation errors of `values`, or else the values that the class's validators produce."""
    from pydantic import ValidationError
    from pydantic_core import to_jsonable_python

    adapter = get_type_adapter(module, name, is_list)
    try:
        instance = adapter.validate_json(json.dumps(values))
    except ValidationError as error:
        errors = [f"/{'/'.join(map(str, issue['loc']))}: {issue['msg']}" for issue in error.errors()[:20]]
        return {"values": values, "errors": errors}
    dumped_values = _convert_decimals(adapter.dump_python(instance, by_alias=True))
    return {"values": to_jsonable_python(dumped_values, fallback=str), "errors": []}


def _convert_decimals(value: Any) -> Any:
    """Replace each Decimal with a float if that loses no digit. Pydantic would write it as a string."""
    if isinstance(value, dict):
        return {key: _convert_decimals(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_convert_decimals(item) for item in value]
    is_exact = isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value
    return float(value) if is_exact else value
