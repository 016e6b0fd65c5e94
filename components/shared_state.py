"""The session state and query parameters of the components that every page shares."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from components.page_state import QueryParams, SessionState
from turnscope.models.spec import Settings


@dataclass
class SharedState(SessionState):
    error_message: str | None = None  # shown once, by `error_display.show_captured_error`
    fallback_visitor_token: str | None = None  # used if the request has no session cookie
    script_run_count: int = 0
    mount_rerun_count: int = 0  # see MOUNT_RERUN_DELAYS_SECONDS
    is_presenting: bool = False
    accepts_example_selection: bool = False
    pending_recording_name: str | None = None  # an example to play; a callback cannot switch the page
    rejected_file_id: str | None = None  # the last recording file whose import failed
    has_waited_for_model_lists: bool = False
    recent_menu_revision: int = 0  # part of the Recent popover's key, incremented to close it
    selected_model: str | None = None
    selected_models: list[str] | None = None  # None until the multi-model picker has a selection
    settings_by_key: dict[str, Settings] = field(default_factory=dict)
    settings_errors_by_key: dict[str, str] = field(default_factory=dict)


class SharedQuery(QueryParams):
    # Explicit aliases, because a subclass that uses `map_stored_keys` replaces the alias generator.
    models: Annotated[list[str], Field(alias="model")] = Field(default_factory=list)
    settings_token: Annotated[str | None, Field(alias="settings")] = None
    example: str | None = None
    present: str | None = None
    transferred_step_link: Annotated[str | None, Field(alias="from")] = None

    @property
    def model(self) -> str | None:
        """The selection of a single-model picker."""
        return self.models[-1] if self.models else None
