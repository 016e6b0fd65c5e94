"""The session state and query parameters of the Compare page."""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import Field

from components import error_display
from components.current_workspace import get_current_workspace
from components.page_state import QueryParams, SessionState
from turnscope.base_model import map_stored_keys
from turnscope.comparison.job_data import COMPARE_JOB, ComparisonJobData
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import Column, Suite, SuiteSource, parse_suite
from turnscope.errors import UserError
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Job
from turnscope.workspaces.workspace import Workspace

COLUMN_QUERY_PARAMETERS = ("model", "again")  # retained on navigation


class CompareQuery(QueryParams):
    """The selected models, the open comparison and its view. Case, repeat and page numbers start at 1."""

    model_config = map_stored_keys(
        models="model",
        duplicate_models="again",
        editor="edit",
        extraction_job_id="extraction",
        job_id="job",
        run_id="run",
        filter_name="show",
        page_number="page",
        case_number="case",
        repeat_number="repeat",
    )

    models: list[str] = Field(default_factory=list)
    duplicate_models: list[str] = Field(default_factory=list)  # one entry for each additional column of the same model
    mode: str | None = None
    editor: str | None = None
    extraction_job_id: str | None = None  # an extraction to import as a suite
    job_id: str | None = None
    run_id: str | None = None  # a link to a run, which opens its case
    view: str | None = None
    turns: str | None = None  # "all" shows every turn of a conversation
    filter_name: str | None = None
    page_number: int | None = None
    case_number: int | None = None
    repeat_number: int | None = None


@dataclass
class OpenComparison:
    """A job with its parsed suite and results, cached between reruns because a large one is slow to load."""

    workspace: Workspace
    job: Job
    suite: Suite
    result_index: ResultIndex
    is_running: bool = False  # a snapshot taken by `refresh`, so that it is consistent throughout one script run

    @property
    def job_data(self) -> ComparisonJobData:
        return self.result_index.job_data

    def refresh(self) -> None:
        self.job = self.workspace.worker.get_job(self.job.id, with_data=False) or self.job
        self.is_running = self.job.status in ACTIVE_STATUSES
        self.result_index.refresh()


class CaseEditorSnapshot(NamedTuple):
    """The cases when the table was first rendered. `st.data_editor` reports edits relative to them."""

    widget_key: str
    draft_revision: int
    cases: list[SuiteSource]
    columns: list[str]


class RejectedYaml(NamedTuple):
    draft_revision: int
    text: str
    error_message: str


@dataclass
class CompareState(SessionState):
    open_comparison: OpenComparison | None = None
    submission_token: str = field(default_factory=secrets.token_hex)  # part of every idempotency key
    columns_by_key: dict[str, Column] = field(default_factory=dict)
    saved_columns_by_key: dict[str, Column | None] = field(default_factory=dict)  # the last stored drafts
    prompt_editor_key: str | None = None  # the key of the column, or of the suite, whose prompt editor is open
    draft: SuiteSource | None = None  # None until it is loaded from the store
    draft_token: str | None = None  # differs from the stored token after another tab has saved the draft
    previous_draft: SuiteSource | None = None  # restored by Undo
    draft_revision: int = 0  # incremented when the whole draft is replaced, which resets its widgets
    spending_cap: float | None = None
    saved_suite_name: str | None = None  # the saved suite that the draft was opened from or last saved as
    case_editor_snapshot: CaseEditorSnapshot | None = None
    case_editor_error: str | None = None
    rejected_yaml: RejectedYaml | None = None


def load_comparison(workspace: Workspace, job: Job) -> OpenComparison:
    """Load the suite and results of `job`, which may have been loaded with `with_data=False`."""
    job_data = COMPARE_JOB.read_job_data(workspace.worker.get_job(job.id) or job)
    suite = parse_suite(job_data.suite, job_data.columns)
    return OpenComparison(workspace, job, suite, ResultIndex(workspace.store, job.id, job_data))


def load_open_comparison() -> OpenComparison | None:
    """Load or refresh the comparison in the URL. Return None if there is none or it cannot be loaded."""
    workspace, job_id, state = get_current_workspace(), CompareQuery.from_url().job_id, CompareState.load()
    if not job_id:
        return None
    job, comparison = workspace.worker.get_job(job_id, with_data=False), state.open_comparison
    try:
        if not job or job.kind != "compare":
            raise UserError("That comparison does not exist. It may have been deleted. Start a new one below.")
        # A conversation is always reloaded, because each turn adds a case to its suite.
        if not comparison or comparison.job.id != job_id or comparison.job_data.conversation:
            comparison = state.open_comparison = load_comparison(workspace, job)
    except UserError as error:
        error_display.set_captured_error(str(error))
        open_start_screen()
        return None
    comparison.refresh()
    return comparison


def open_job(job_id: str, filter_name: str | None = None) -> None:
    CompareState.load().prompt_editor_key = None
    CompareQuery(job_id=job_id, filter_name=filter_name).replace_url(keep=COLUMN_QUERY_PARAMETERS)


def renew_submission_token() -> None:
    """Allow an identical job. Call it only for a button: a double click on Run can repeat an editor's callback."""
    CompareState.load().submission_token = secrets.token_hex()


def open_start_screen(mode: str | None = None) -> None:
    CompareQuery(mode=mode).replace_url(keep=COLUMN_QUERY_PARAMETERS)


def get_number_in_range(number: int | None, max_number: int) -> int | None:
    """Return `number` if it is between 1 and `max_number`, and None otherwise."""
    return number if number is not None and 1 <= number <= max_number else None
