"""Copy corrections from one extraction job to its successor, whose schema and documents may differ."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from turnscope.extraction.corrections import Corrections, DroppedCorrection, DropReason, is_within_any
from turnscope.extraction.documents import Document
from turnscope.extraction.job_data import ExtractionJobData
from turnscope.extraction.schema_changes import OMITTED, FieldRenames, ValueMigration
from turnscope.extraction.value_pairing import pair_values
from turnscope.json_schema.normalization import normalize_schema
from turnscope.json_values import JsonSchema


def inherit_corrections(
    previous_data: ExtractionJobData, documents: Sequence[Document], schema: JsonSchema, renames: FieldRenames
) -> tuple[dict[str, Corrections], list[DroppedCorrection]]:
    """Return the corrections that apply to `documents` and `schema`, by document id, and the dropped ones."""
    old_schema, texts_by_id = (
        previous_data.config.document_schema,
        {document.id: document.text for document in documents},
    )
    inherited_by_id, dropped_corrections = {}, list[DroppedCorrection]()
    previous_texts = {document.id: document.text for document in previous_data.documents}
    for document_id, corrections in previous_data.corrections.items():
        corrections = corrections.select_applicable(old_schema)
        rejections: list[tuple[str, Any, DropReason]]
        if document_id not in texts_by_id or texts_by_id[document_id] != previous_texts.get(document_id):
            reason: DropReason = "text_changed" if document_id in texts_by_id else "document_removed"
            rejections = [(pointer, value, reason) for pointer, value in corrections.values_by_pointer.items()]
        elif schema == old_schema:
            inherited_by_id[document_id], rejections = corrections, []
        else:
            migration = ValueMigration(normalize_schema(old_schema), normalize_schema(schema), renames)
            inherited_by_id[document_id] = _migrate_corrections(corrections, migration)
            rejections = [
                (
                    rejection.old_pointer,
                    rejection.value,
                    "field_removed" if rejection.new_pointer is None else "invalid",
                )
                for rejection in migration.rejected_values
            ]
        dropped_corrections += _list_dropped_corrections(document_id, corrections, rejections)
    return {
        document_id: corrections for document_id, corrections in inherited_by_id.items() if corrections.cell_pointers
    }, dropped_corrections


def _migrate_corrections(corrections: Corrections, migration: ValueMigration) -> Corrections:
    def convert_pointers(pointers: list[str]) -> Iterator[str]:
        for pointer in pointers:
            with suppress(ValueError):  # an imported recording can contain a malformed pointer
                if location := migration.find_location(pointer):
                    yield location.new_pointer

    values_by_pointer = {}
    for pointer, value in corrections.values_by_pointer.items():
        if (new_value := migration.convert_value(value, pointer)) is not OMITTED:
            values_by_pointer[next(convert_pointers([pointer]))] = new_value
    invalid_pointers = [
        rejection.new_pointer for rejection in migration.rejected_values if rejection.new_pointer is not None
    ]
    unconfirmed_pointers = [*convert_pointers(corrections.unconfirmed_pointers), *invalid_pointers]
    cell_pointers = convert_pointers(corrections.cell_pointers if values_by_pointer else [])
    return Corrections(
        cell_pointers=[pointer for pointer in cell_pointers if not is_within_any(pointer, invalid_pointers)],
        values_by_pointer=values_by_pointer,
        unconfirmed_pointers=sorted({*unconfirmed_pointers, *migration.added_paths}),
    )


def _list_dropped_corrections(
    document_id: str, corrections: Corrections, rejections: list[tuple[str, Any, DropReason]]
) -> list[DroppedCorrection]:
    """Return the values in `rejections` that the user entered or confirmed."""
    is_confirmed = corrections.create_confirmation_check()
    return [
        DroppedCorrection(document_id=document_id, pointer=pair.pointer, value=pair.new, reason=reason)
        for pointer, value, reason in rejections
        for pair in pair_values(None, value, pointer)
        if is_confirmed(pair.pointer) and (pair.new is not None or pair.pointer in corrections.cell_pointers)
    ]
