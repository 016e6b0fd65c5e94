"""Validation of the keys and values of one entry in a suite."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import Field, ValidationError

from turnscope.base_model import FrozenModel
from turnscope.comparison.expectations import NonEmptyText
from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models.spec import Settings


class TaskFields(FrozenModel):
    """The keys of a case, other than settings and checks. The suite can set a default for each."""

    prompt: NonEmptyText | None = None
    messages: list[JsonObject] = Field(default_factory=list)
    system: str = ""
    tools: list[JsonObject | str] = Field(default_factory=list)
    tool_choice: JsonObject | str = "auto"
    max_steps: int | None = Field(default=None, ge=1, le=1_000)
    text: NonEmptyText | None = None
    values_schema: JsonObject | str | None = Field(default=None, alias="schema")


def build_messages(task_fields: TaskFields) -> list[BaseMessage]:
    try:
        messages = convert_to_messages(
            [{"content": None} | message if message.get("tool_calls") else message for message in task_fields.messages]
        )
    except (ValueError, LookupError, TypeError, AttributeError, NotImplementedError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise UserError(f'messages: write each as {{"role": "user", "content": "..."}}. {reason}') from None
    return [*messages, HumanMessage(task_fields.prompt)] if task_fields.prompt else messages


def parse_tool_choice(tool_choice: Any, tool_names: list[str]) -> str:
    if isinstance(tool_choice, dict):
        function = tool_choice.get("function")
        tool_choice = (function if isinstance(function, dict) else tool_choice).get("name")
    if tool_names:
        reject_unknown_names([str(tool_choice)], ["auto", "none", "any", "required", *tool_names], "tool_choice")
    return "any" if tool_choice == "required" else str(tool_choice)


def parse_settings(entry: JsonObject) -> dict[str, Any]:
    """Return the model settings in `entry`. A null value resets a setting to its default, overriding the suite."""
    raw_settings = {key: value for key, value in entry.items() if key in Settings.model_fields}
    settings = Settings.model_validate(select_non_null(raw_settings, raw_settings))
    return settings.model_dump(mode="json", include=set(raw_settings))


def select_non_null(entry: JsonObject, keys: Collection[str]) -> JsonObject:
    return {key: value for key, value in entry.items() if key in keys and value is not None}


def reject_unknown_names(names: Collection[str], allowed_names: Collection[str], noun: str = "key") -> None:
    if unknown_names := [name for name in names if name not in allowed_names]:
        suggestions = difflib.get_close_matches(unknown_names[0].lower(), list(allowed_names), 1)
        hint = f"Did you mean “{suggestions[0]}”?" if suggestions else f"Use one of: {', '.join(allowed_names)}."
        raise UserError(f"Unknown {noun} {', '.join(f'“{name[:60]}”' for name in unknown_names[:10])}. {hint}")


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{location}: {error}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = [part for part in first_error["loc"][:1] if isinstance(part, str) and "[" not in part]
        raise UserError(
            ": ".join([location, *field_path, first_error["msg"].removeprefix("Value error, ")]) + "."
        ) from None
