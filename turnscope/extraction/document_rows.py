"""A document joined with its latest run and its corrections, loaded from the store on first access."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from turnscope.extraction.corrections import Corrections
from turnscope.extraction.documents import Document
from turnscope.extraction.grounding.verification import ground_values
from turnscope.extraction.job_data import EXTRACT_JOB, ExtractionMetadata
from turnscope.extraction.run_data import ExtractionResult
from turnscope.jobs.batch import UNFINISHED_STATUSES
from turnscope.json_values import JsonSchema, replace_surrogates
from turnscope.storage.records import RunSummary
from turnscope.storage.serialization import parse_summary
from turnscope.storage.store import Store

DocumentState = Literal["complete", "partial", "empty", "failed", "unreadable", "waiting"]
DOCUMENT_STATES: tuple[DocumentState, ...] = ("complete", "partial", "empty", "failed", "unreadable", "waiting")
MAX_SEARCH_CHARACTERS = 500

_DOCUMENT_ADAPTER = TypeAdapter(Document)
_SELECT_WITH_LATEST_RUN = """SELECT position, documents.data AS document, runs.*
FROM documents LEFT JOIN runs ON runs.rowid = (
    SELECT max(rowid) FROM runs WHERE kind = 'extract' AND job = documents.job AND key = documents.id
) WHERE documents.job = ?"""
_SELECT_DOCUMENT_RUNS = "SELECT * FROM runs WHERE kind = 'extract' AND job = ? AND key = ? ORDER BY rowid DESC"


@dataclass(frozen=True, slots=True)
class DocumentRow:
    """`result` includes the user's corrections, and `extracted_values` does not."""

    index: int
    document: Document
    state: DocumentState
    error: str | None
    result: ExtractionResult
    run: RunSummary | None
    extracted_values: Any = None
    corrections: Corrections = field(default_factory=Corrections)

    @property
    def corrected_pointers(self) -> list[str]:
        return self.corrections.cell_pointers


class DocumentRows(Mapping[str, DocumentRow]):
    """A job's rows by document id, in order. Only iteration loads the whole job."""

    def __init__(self, store: Store, job_id: str, metadata: ExtractionMetadata) -> None:
        self.metadata = metadata
        self._database, self._job_id = store.database, job_id
        self._schema = metadata.config.document_schema
        self._rows_by_id: dict[str, DocumentRow] = {}
        self._rows_by_index: dict[int, DocumentRow] = {}
        ((self._row_count,),) = self._fetch_all("SELECT coalesce(max(position) + 1, 0) FROM documents WHERE job = ?")

    def __len__(self) -> int:
        return int(self._row_count)

    def __iter__(self) -> Iterator[str]:
        return (row.document.id for row in self.get_by_indexes(range(len(self))))

    def __getitem__(self, document_id: str) -> DocumentRow:
        if document_id not in self._rows_by_id:
            self.reload([document_id])
        return self._rows_by_id[document_id]

    def get_by_indexes(self, indexes: Sequence[int]) -> list[DocumentRow]:
        self._load_rows("position", [index for index in indexes if index not in self._rows_by_index])
        return [self._rows_by_index[index] for index in indexes if index in self._rows_by_index]

    def reload(self, document_ids: Iterable[str]) -> list[DocumentRow]:
        """Load these rows from the store, bypassing the cache. Unknown ids are ignored."""
        return self._load_rows("id", list(document_ids))

    def load_superseded_result(self, document_id: str) -> ExtractionResult | None:
        """Return the result of the document's latest run that a retry has superseded, if there is one."""
        run_ids = self.metadata.superseded_run_ids
        for record in self._fetch_all(_SELECT_DOCUMENT_RUNS, document_id) if run_ids else []:
            if record["id"] in run_ids and (run := parse_summary(record)).data:
                return EXTRACT_JOB.read_run_data(run)
        return None

    def load_initial_states(self) -> list[DocumentState]:
        """Return each document's state before any run."""
        records = self._fetch_all("SELECT data FROM documents WHERE job = ? ORDER BY position")
        return [get_initial_state(_DOCUMENT_ADAPTER.validate_json(data)) for (data,) in records]

    def search(self, search_text: str) -> list[int]:
        """Return the indexes of the documents whose id or text contains `search_text`, case-insensitively."""
        search_text = replace_surrogates(search_text[:MAX_SEARCH_CHARACTERS].replace("\0", ""))
        # LIKE is several times faster than GLOB, but is case-insensitive only for ASCII.
        if all(character.isascii() or character.lower() == character.upper() for character in search_text):
            condition, pattern = "LIKE ?2 ESCAPE '!'", "%" + re.sub("[%_!]", r"!\g<0>", search_text) + "%"
        else:
            condition, pattern = "GLOB ?2", "*" + "".join(map(_build_case_insensitive_glob, search_text)) + "*"
        where_clause = f"job = ?1 AND (id {condition} OR json_extract(data, '$.text') {condition})"
        ((indexes_json,),) = self._fetch_all(
            f"SELECT json_group_array(position) FROM documents WHERE {where_clause}", pattern
        )
        return sorted(json.loads(indexes_json))

    def _load_rows(self, column: str, keys: Sequence[object]) -> list[DocumentRow]:
        query = f"{_SELECT_WITH_LATEST_RUN} AND documents.{column} IN (SELECT value FROM json_each(?))"
        rows = []
        for record in self._fetch_all(query, json.dumps(keys)) if keys else []:
            document = _DOCUMENT_ADAPTER.validate_json(record["document"])
            has_current_run = record["id"] and record["id"] not in self.metadata.superseded_run_ids
            run = parse_summary(record) if has_current_run else None
            if run and run.status not in UNFINISHED_STATUSES and run.data:
                result = EXTRACT_JOB.read_run_data(run)
            else:  # a retry has not produced a result
                result = self.load_superseded_result(document.id) or ExtractionResult()
            corrections = self.metadata.corrections.get(document.id)
            row = _build_row(record["position"], document, run, result, corrections, self._schema)
            self._rows_by_id[document.id] = self._rows_by_index[row.index] = row
            rows.append(row)
        return rows

    def _fetch_all(self, query: str, *parameters: object) -> list[Any]:
        with self._database.connect() as connection:
            return connection.execute(query, [self._job_id, *parameters]).fetchall()


def _build_case_insensitive_glob(character: str) -> str:
    case_variants = {
        variant
        for variant in (character, character.lower(), character.upper(), character.casefold())
        if len(variant) == 1
    }
    return f"[{''.join(case_variants)}]" if len(case_variants) > 1 or character in "*?[" else character


def get_initial_state(document: Document) -> DocumentState:
    if document.text.strip():
        return "waiting"
    return "unreadable" if document.error else "empty"


def _build_row(
    index: int,
    document: Document,
    run: RunSummary | None,
    result: ExtractionResult,
    corrections: Corrections | None,
    schema: JsonSchema,
) -> DocumentRow:
    is_finished = run is not None and run.status not in UNFINISHED_STATUSES
    error = " ".join(filter(None, [document.error, run.error if run and is_finished else None])) or None
    state: DocumentState
    if not is_finished or not document.text.strip():
        state = get_initial_state(document)
    elif run and run.status != "ok" and _is_blank(result.values):
        state = "failed"
    elif error or result.conflicts:
        state = "partial"
    else:
        state = "empty" if _is_blank(result.values) else "complete"
    if not corrections or (state == "waiting" and result.values is None):
        return DocumentRow(index, document, state, error, result, run, result.values)
    corrections, extracted_values = corrections.select_applicable(schema), result.values
    result.values, corrected_pointers = corrections.apply_to(result.values, schema)
    rejected_pointers = {*result.unsupported} - {*corrected_pointers}
    result.spans, unsupported_pointers = ground_values(result.values, schema, document.text, rejected_pointers)
    is_confirmed = corrections.create_confirmation_check()
    result.unsupported = [pointer for pointer in unsupported_pointers if not is_confirmed(pointer)]
    result.conflicts = {pointer: values for pointer, values in result.conflicts.items() if not is_confirmed(pointer)}
    if state != "waiting" and not (error or result.conflicts):
        state = "empty" if _is_blank(result.values) else "complete"
    return DocumentRow(index, document, state, error, result, run, extracted_values, corrections)


def _is_blank(values: Any) -> bool:
    if isinstance(values, dict | list):
        return all(map(_is_blank, values.values() if isinstance(values, dict) else values))
    return values is None or values == ""
