"""A job's `documents` list, stored as one row for each document, so that a page can be read without the rest."""

import json
import sqlite3

from turnscope.json_values import JsonObject
from turnscope.storage.serialization import encode_json

DOCUMENTS_KEY = "documents"


def store_documents(connection: sqlite3.Connection, job_id: str, data: JsonObject) -> JsonObject:
    """Store the documents in `data`, if it has any, and return `data` with an empty list in their place.

    Documents are immutable: only the first save of a job writes them.
    """
    if DOCUMENTS_KEY not in data:
        return data
    if not connection.execute("SELECT 1 FROM documents WHERE job = ?", [job_id]).fetchone():
        connection.execute(
            "INSERT INTO documents SELECT ?, key, json_extract(value, '$.id'), value FROM json_each(?)",
            [job_id, encode_json(data[DOCUMENTS_KEY]).decode()],
        )
    return data | {DOCUMENTS_KEY: []}


def attach_documents(connection: sqlite3.Connection, job_id: str, data: JsonObject) -> JsonObject:
    """Return `data` with the job's stored documents, if it has any."""
    rows = connection.execute("SELECT data FROM documents WHERE job = ? ORDER BY position", [job_id]).fetchall()
    if not rows:
        return data
    return data | {DOCUMENTS_KEY: json.loads(f"[{','.join(row['data'] for row in rows)}]")}
