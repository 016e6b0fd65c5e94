"""The outcomes of one run of a suite, and the matching of its cases and columns with those of another run."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turnscope.comparison.hashing import compute_hash
from turnscope.comparison.job_data import ComparisonJobData, Outcome
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import Case, Column, Suite

IDENTITY_HASH_CHARACTERS = 12


class CaseIdentity(NamedTuple):
    """What identifies a case across runs. The hashes are None in the output of releases before 0.3.0."""

    id: str
    input_hash: str | None = None
    checks_hash: str | None = None
    has_explicit_id: bool = False

    @classmethod
    def from_case(cls, case: Case) -> CaseIdentity:
        # The suite's shared prompts are excluded, because they are what changes between versions.
        inputs = [case.source.get(key) for key in ("prompt", "messages", "text", "system")]
        variables = sorted((case.source.get("vars") or {}).items())
        input_hash, checks_hash = map(_compute_identity_hash, ([inputs, variables], case.checks))
        return cls(case.id, input_hash, checks_hash, case.source.get("id") not in (None, ""))


class ColumnIdentity(NamedTuple):
    label: str
    model: str
    config_hash: str | None = None
    has_explicit_label: bool = False

    @classmethod
    def from_column(cls, column: Column, label: str) -> ColumnIdentity:
        config_hash = _compute_identity_hash(sorted(column.model_copy(update={"label": ""}).to_source().items()))
        return cls(label, column.model, config_hash, bool(column.label))


def _compute_identity_hash(value: object) -> str:
    return compute_hash(value)[:IDENTITY_HASH_CHARACTERS]


@dataclass(frozen=True)
class ScoreGrid:
    """`outcomes` maps a case index and a column index to the outcome of each finished repeat."""

    cases: list[CaseIdentity]
    columns: list[ColumnIdentity]
    outcomes: dict[tuple[int, int], dict[int, Outcome]] = field(default_factory=dict)

    @classmethod
    def from_suite(cls, suite: Suite, job_data: ComparisonJobData) -> ScoreGrid:
        """Return a grid without outcomes."""
        columns = map(ColumnIdentity.from_column, job_data.columns, job_data.labels, strict=True)
        return cls([*map(CaseIdentity.from_case, suite.cases)], [*columns])

    @classmethod
    def from_results(cls, suite: Suite, result_index: ResultIndex) -> ScoreGrid:
        grid = cls.from_suite(suite, result_index.job_data)
        for cell, entry in result_index.cells.items():
            if entry.is_done:
                grid.outcomes.setdefault((cell.case_index, cell.column_index), {})[cell.repeat_index] = entry.outcome
        return grid


def match_cases(cases: Sequence[CaseIdentity], baseline_cases: Sequence[CaseIdentity]) -> dict[int, int]:
    """Map case indexes to baseline indexes. A default id is only a row number, so the input has precedence."""
    matcher = _Matcher(cases, baseline_cases)
    matcher.match_by(lambda case: (case.id, case.input_hash, case.checks_hash))
    matcher.match_by(lambda case: (case.id, case.input_hash), lambda case: case.has_explicit_id)
    matcher.match_by(lambda case: (case.input_hash, case.checks_hash))
    matcher.match_by(lambda case: case.input_hash)
    has_hashes = any(case.input_hash for case in baseline_cases)
    matcher.match_by(lambda case: case.id, lambda case: case.has_explicit_id or not has_hashes)
    # A case with an edited prompt and no id can only be identified by its checks.
    matcher.match_by(lambda case: case.checks_hash, lambda case: not case.has_explicit_id, requires_equal_counts=True)
    matcher.match_by(lambda case: (case.id, case.checks_hash))
    return matcher.matches


def match_columns(columns: Sequence[ColumnIdentity], baseline_columns: Sequence[ColumnIdentity]) -> dict[int, int]:
    """Map column indexes to baseline indexes: by label, then configuration, then model, then order."""
    matcher = _Matcher(columns, baseline_columns)
    matcher.match_by(lambda column: column.label, lambda column: column.has_explicit_label)
    matcher.match_by(lambda column: column.config_hash)
    matcher.match_by(lambda column: column.model)
    matcher.match_by(lambda column: None, requires_equal_counts=True)
    return matcher.matches


class _Matcher[Item]:
    """Pairs items with baseline items in passes. Each pass sees only what earlier passes left unmatched."""

    def __init__(self, items: Sequence[Item], baseline_items: Sequence[Item]) -> None:
        self._items, self._baseline_items = dict(enumerate(items)), dict(enumerate(baseline_items))
        self.matches: dict[int, int] = {}

    def match_by(
        self,
        get_key: Callable[[Item], Hashable],
        is_eligible: Callable[[Item], bool] = lambda item: True,
        requires_equal_counts: bool = False,
    ) -> None:
        """Pair the eligible items with the baseline items that have the same key, in order."""
        groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index, item in self._items.items():
            if is_eligible(item):
                groups[get_key(item)][0].append(index)
        for index, item in self._baseline_items.items():
            groups[get_key(item)][1].append(index)
        for indexes, baseline_indexes in groups.values():
            if len(indexes) == len(baseline_indexes) or not requires_equal_counts:
                for index, baseline_index in zip(indexes, baseline_indexes, strict=False):
                    self.matches[index] = baseline_index
                    del self._items[index], self._baseline_items[baseline_index]
