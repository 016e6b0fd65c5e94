"""Conversion between records and database rows."""

import functools
import json
import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic import BaseModel, TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from turnscope.models.model_step import ModelStep
from turnscope.models.protocols import get_history_field
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage import content_store
from turnscope.storage.database import Database
from turnscope.storage.records import Run, RunSummary, RunTotals, Step

MAX_SEARCH_TEXT_CHARACTERS = 20_000
DEDUPLICATED_FIELDS = {"messages", "options", "body"}
TOTALS_COLUMNS = tuple(RunTotals().model_dump())
HASH_COLUMNS = ("messages", "request_history", "options", "request_template")


def encode_json(value: object, exclude: set[str] | None = None) -> bytes:
    """Encode `value` as JSON. A value with no JSON form, such as a tool's artifact, becomes a string.

    `exclude` names the fields to omit when `value` is a Pydantic model.
    """
    try:
        return to_json(value, exclude=exclude, fallback=str, inf_nan_mode="strings", bytes_mode="base64")
    except PydanticSerializationError:  # a lone surrogate, which is stored as it is sent: as a question mark
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude=exclude)
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_to_json_compatible)
        return text.encode(errors="replace")


def _to_json_compatible(value: object) -> object:
    return value.model_dump() if isinstance(value, BaseModel) else str(value)


def decode_message(body: bytes) -> BaseMessage:
    data = json.loads(body)
    return messages_from_dict([{"type": data["type"], "data": data}])[0]


@functools.cache
def _get_step_adapter() -> TypeAdapter[Step]:
    return TypeAdapter(Step)


def load_messages(database: Database, head_hash: bytes | None) -> Sequence[BaseMessage]:
    return content_store.StoredList(database, head_hash, decode_message) if head_hash else ()


def build_run_row(run: Run) -> dict[str, Any]:
    return run.model_dump(exclude={"totals", "messages", "steps", "data"}) | {
        **run.totals.model_dump(),
        "data": encode_json(run.data).decode(),
    }


def parse_summary_fields(row: sqlite3.Row) -> dict[str, Any]:
    values = dict(row)
    totals = {column: values[column] for column in TOTALS_COLUMNS}
    return values | {"totals": totals, "data": json.loads(values["data"]), "messages": ()}


def parse_summary(row: sqlite3.Row) -> RunSummary:
    return RunSummary.model_validate(parse_summary_fields(row))


def build_search_text(run: Run) -> str:
    """Build the text that History searches: the title, the last prompt, every response and the error."""
    steps = run.model_steps
    prompt_texts = [message.text for message in (steps[0].messages if steps else run.messages)[-1:]]
    parts = [run.title, *prompt_texts, *(step.text for step in steps), run.error or ""]
    return "\n".join(part[:MAX_SEARCH_TEXT_CHARACTERS] for part in parts).casefold()


def build_step_row(connection: sqlite3.Connection, step: Step) -> dict[str, Any]:
    if not isinstance(step, ModelStep):
        return dict.fromkeys(HASH_COLUMNS) | {"body": zlib.compress(encode_json(step), 1)}
    # The history is stored apart from the rest of the request (settings and tools), which a batch shares.
    history_field = get_history_field(step.body)
    history = step.body.get(history_field)
    history_hash = (
        content_store.put_list(connection, history, encode_json)
        if isinstance(history, list | content_store.StoredList)
        else None
    )
    return {
        "messages": content_store.put_list(connection, step.messages, encode_json),
        "request_history": history_hash,
        "options": content_store.put_blob(connection, encode_json(step.options)),
        "request_template": content_store.put_blob(
            connection, encode_json(step.body | {history_field: None} if history_hash else step.body)
        ),
        "body": zlib.compress(encode_json(step, exclude=DEDUPLICATED_FIELDS), 1),
    }


def load_step(database: Database, connection: sqlite3.Connection, row: sqlite3.Row, run: Run) -> Step:
    step = _get_step_adapter().validate_json(zlib.decompress(row["body"]))
    if step.status in ACTIVE_STATUSES and run.status not in ACTIVE_STATUSES:
        step.status = "interrupted"
    if isinstance(step, ModelStep):
        step.messages = load_messages(database, row["messages"])
        step.options = json.loads(content_store.get_blob(connection, row["options"]))
        step.body = json.loads(content_store.get_blob(connection, row["request_template"]))
        if row["request_history"]:
            step.body[get_history_field(step.body)] = content_store.StoredList(
                database, row["request_history"], json.loads
            )
    return step
