"""Compare an extraction with its predecessor, and score both against the values that the user has confirmed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from turnscope.errors import UserError
from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.results import ExtractionResults
from turnscope.extraction.schema_changes import rename_fields
from turnscope.extraction.value_pairing import ValuePair, pair_values
from turnscope.storage.store import Store


@dataclass(frozen=True)
class Score:
    """How many confirmed values a model's output matches."""

    match_count: int = 0
    value_count: int = 0

    def __add__(self, other: Score) -> Score:
        return Score(self.match_count + other.match_count, self.value_count + other.value_count)


@dataclass(frozen=True)
class RerunScores:
    current: Score
    previous: Score
    example_count: int  # scored rows that the model also received as examples


class RerunComparison:
    """Keep one instance while `results` is displayed: a document is compared again only if its row changes."""

    def __init__(self, results: ExtractionResults, previous_results: ExtractionResults) -> None:
        self._results, self.previous_results = results, previous_results
        self._changes_by_id: dict[str, tuple[DocumentRow, list[ValuePair]]] = {}

    def get_changes(self, row: DocumentRow) -> list[ValuePair]:
        """Return the values of `row` that differ from the previous table's. Both include the user's corrections."""
        cached_row, changes = self._changes_by_id.get(row.document.id, (None, list[ValuePair]()))
        if cached_row is not row:
            previous_row = self._get_previous_row(row)
            pairs = (
                pair_values(self._apply_renames(previous_row.result.values), row.result.values) if previous_row else ()
            )
            changes = [pair for pair in pairs if pair.differs]
            self._changes_by_id[row.document.id] = row, changes
        return changes

    def count_changes(self) -> dict[int, int]:
        """Return the number of changed values by document index, for the documents that have any."""
        indexes = range(len(self._results.rows))
        if not self._changes_by_id:
            self.previous_results.rows.get_by_indexes(range(len(self.previous_results.rows)))  # one query for all
        rows = self._results.rows.get_by_indexes(indexes)
        return {row.index: len(changes) for row in rows if (changes := self.get_changes(row))}

    def compute_scores(self) -> RerunScores:
        """Score the uncorrected output of both extractions on the corrected rows that this one has finished."""
        rows = [row for row in self._results.get_corrected_rows() if row.state != "waiting"]
        example_texts = {example.text for example in self._results.metadata.config.examples}
        previous_outputs = [
            (row, self._apply_renames(previous_row.extracted_values))
            for row in rows
            if (previous_row := self._get_previous_row(row))
        ]
        return RerunScores(
            current=_score_outputs((row, row.extracted_values) for row in rows),
            previous=_score_outputs(previous_outputs),
            example_count=sum(row.document.text in example_texts for row in rows),
        )

    def _get_previous_row(self, row: DocumentRow) -> DocumentRow | None:
        previous_row = self.previous_results.rows.get(row.document.id)
        return previous_row if previous_row and "waiting" not in (row.state, previous_row.state) else None

    def _apply_renames(self, values: Any) -> Any:
        return rename_fields(values, self._results.metadata.field_renames)


def load_rerun_comparison(store: Store, results: ExtractionResults) -> RerunComparison | None:
    """Return None if `results` is not a rerun, or its predecessor has been deleted."""
    if not (previous_job_id := results.metadata.previous_job_id):
        return None
    try:
        return RerunComparison(results, ExtractionResults(store, previous_job_id))
    except UserError:
        return None


def _score_outputs(outputs: Iterable[tuple[DocumentRow, Any]]) -> Score:
    score = Score()
    for row, output in outputs:
        is_confirmed, edited_pointers = row.corrections.create_confirmation_check(), {*row.corrected_pointers}
        pairs = list(pair_values(output, row.result.values))
        # A cell that is empty on both sides counts only if the user emptied it. It may have no pair.
        for pointer in edited_pointers - {pair.pointer for pair in pairs} - {""}:
            if not any(pair.pointer.startswith(f"{pointer}/") for pair in pairs):
                score += Score(1, 1)
        for pair in pairs:
            if is_confirmed(pair.pointer) and (pair.differs or pair.new is not None or pair.pointer in edited_pointers):
                score += Score(int(not pair.differs), 1)
    return score
