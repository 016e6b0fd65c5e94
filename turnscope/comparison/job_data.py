"""The stored data of a comparison: its configuration in the job, and each cell's result in its run."""

from collections import Counter
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from turnscope.base_model import map_stored_keys
from turnscope.comparison.checks import Verdict
from turnscope.comparison.suite import Column, SuiteSource
from turnscope.jobs.batch import UNFINISHED_STATUSES
from turnscope.jobs.job_types import JobType
from turnscope.storage.records import RunSummary

type Outcome = Literal["passed", "failed", "unjudged", "answered", "bad ending", "provider error", "unfinished"]

JUDGE_RUN_KEY = "judge"


class Cell(NamedTuple):
    """The position of one cell in the grid."""

    case_index: int
    column_index: int
    repeat_index: int = 0

    @property
    def key(self) -> str:
        return f"{self.case_index}.{self.column_index}.{self.repeat_index}"

    @classmethod
    def from_key(cls, key: str) -> Cell | None:
        """Parse a run key. Return None if it is not a cell key, as for a judge's run."""
        parts = key.split(".")
        if len(parts) != 3 or not all(part.isdecimal() and len(part) < 9 for part in parts):
            return None
        return cls(*map(int, parts))


class Vote(BaseModel):
    """A user's blind vote between two runs. `runs` and `winner` are run IDs, and `winner` is None for a tie."""

    runs: tuple[str, str]
    winner: str | None


class ComparisonJobData(BaseModel):
    """The configuration and votes of a comparison.

    If `conversation` is set, the cases are consecutive turns and each column continues from its own last answer.
    """

    model_config = map_stored_keys(max_cost="cap")

    suite: SuiteSource
    columns: list[Column]
    repeat: int = 1
    conversation: bool = False
    max_cost: float | None = None
    example: str | None = None
    votes: list[Vote] = []
    reuse: bool = False  # copy the stored answer of each cell whose requests are unchanged

    @property
    def labels(self) -> list[str]:
        """A unique label for each column."""
        duplicate_counts: Counter[str] = Counter()
        labels: list[str] = []
        for column in self.columns:
            label = name = column.label or column.model
            while label in labels:
                duplicate_counts[name] += 1
                label = f"{name} ({duplicate_counts[name] + 1})"
            labels.append(label)
        return labels

    @property
    def case_count(self) -> int:
        return len(self.suite["cases"])

    @property
    def cell_count(self) -> int:
        return self.case_count * len(self.columns) * self.repeat

    def list_cells(self) -> list[Cell]:
        case_indexes, column_indexes = range(self.case_count), range(len(self.columns))
        return [
            Cell(case_index, column_index, repeat_index)
            for case_index in case_indexes
            for column_index in column_indexes
            for repeat_index in range(self.repeat)
        ]


class CellResult(BaseModel):
    """The part of a cell's result that the grid and the summary need without loading the run's steps."""

    model_config = map_stored_keys(has_checks="checked", provider_failed="provider_fault", ignored_settings="ignored")

    preview: str = ""
    has_checks: bool = False
    checks: dict[str, Verdict] = {}
    provider_failed: bool = False  # not counted against the model
    billed: bool = False
    ignored_settings: dict[str, str] = {}
    values: Any = None
    request_hash: str = ""  # see reuse.py; empty if the answer cannot be reused
    reused_from: str | None = None  # the ID of the run that generated the answer, which may have been deleted
    original_cost: float | None = None  # what a reused answer cost when it was generated
    embedding_cost: float = 0  # of the close_to check, whose calls are not steps of any run

    @property
    def has_pending_checks(self) -> bool:
        return any(verdict.pending for verdict in self.checks.values())


class Grade(BaseModel):
    reason: str
    meets_rubric: bool


class JudgeResult(BaseModel):
    """The data of a successful run whose key is JUDGE_RUN_KEY."""

    model_config = map_stored_keys(grade="mark")

    grade: Grade


COMPARE_JOB = JobType(
    "compare", ComparisonJobData, CellResult, error_prefix="This comparison cannot be read", exclude_run_defaults=True
)


def get_outcome(run: RunSummary, result: CellResult) -> Outcome:
    if run.status in UNFINISHED_STATUSES:
        return "unfinished"
    if run.status != "ok":
        return "provider error" if result.provider_failed else "failed" if result.has_checks else "bad ending"
    passed_values = {verdict.passed for verdict in result.checks.values()}
    return (
        "failed"
        if False in passed_values
        else "unjudged"
        if None in passed_values
        else "passed"
        if passed_values
        else "answered"
    )
