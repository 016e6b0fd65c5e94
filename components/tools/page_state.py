"""The Tools page's session state and query parameters."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import uuid4

from langchain_core.messages import BaseMessage
from pydantic import Field, NonNegativeInt

from components.page_state import QueryParams, SessionState
from components.shared_state import SharedQuery
from components.url_state import read_query
from turnscope.base_model import map_stored_keys
from turnscope.storage.records import RunSummary
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tools.execution import ToolCallResult
from turnscope.tools.registry import Toolset
from turnscope.tools.tool import Tool
from turnscope.workspaces.workspace import Workspace, is_missing_api_key

NAVIGATION_PARAMETERS = ("job", "run", "at", "vs", "view", "from", "example", "tool", "show", "tab", "inspect-tab")


class PastedSession(NamedTuple):
    messages: list[BaseMessage]
    toolset: Toolset | None


@dataclass
class ToolsState(SessionState):
    loop_configs: dict[str, LoopConfig] = field(default_factory=dict)  # edits, by run id or NEW_SESSION_KEY
    selected_tool_keys: list[str] | None = None  # used if the URL has none; None until there is a selection
    # By source and version: the tools, and the error messages.
    loaded_tools: dict[str, tuple[list[Tool], list[str]]] = field(default_factory=dict)
    # By widget key: the result and elapsed seconds of a tool's trial run in the library.
    trial_futures: dict[str, Future[tuple[ToolCallResult, float]]] = field(default_factory=dict)
    timeline_first_index: int = 0
    pasted_session: PastedSession | None = None  # shown instead of the start screen until it starts


class ToolsQuery(QueryParams):
    model_config = map_stored_keys(
        job_id="job",
        run_id="run",
        entry_index="at",
        compared_run_id="vs",
        pane="view",
        tool_keys="tool",
        library_tool_key="show",
    )

    job_id: str | None = None
    run_id: str | None = None
    entry_index: NonNegativeInt | None = None
    compared_run_id: str | None = None
    pane: str | None = None
    tool_keys: list[str] = Field(default_factory=list)
    library_tool_key: str | None = None

    def update_navigation_parameters(self) -> None:
        """Replace the URL's navigation parameters with these fields. Others, such as the model, are kept."""
        self.replace_url(keep=[name for name in read_query() if name not in NAVIGATION_PARAMETERS])


def create_render_id() -> str:
    """Return a unique id for the widgets being drawn, to use in the idempotency keys of their callbacks.

    Both clicks of a double click invoke the callback of the same render, so they submit the same key. A deliberate
    repeat comes from a later render.
    """
    return uuid4().hex


def open_start_screen() -> None:
    ToolsQuery().update_navigation_parameters()


def open_session(job_id: str) -> None:
    """Open a session. The model parameter is removed, so that the session's own model is selected."""
    ToolsQuery(job_id=job_id).update_navigation_parameters()
    SharedQuery(models=[]).update_url()


def select_branch_model(workspace: Workspace, run: RunSummary) -> None:
    """Select the model of `run`, so that continuing does not change the model unintentionally."""
    provider = workspace.get_providers().get(run.model.partition(":")[0])
    if provider and not run.recorded and not is_missing_api_key(provider):
        SharedQuery(models=[run.model]).update_url()
