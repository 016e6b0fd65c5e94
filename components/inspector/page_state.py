"""The inspector's query parameters and session state."""

from dataclasses import dataclass

from components.page_state import QueryParams, SessionState
from turnscope.base_model import map_stored_keys

# A run's status, step count and active step count.
type RunVersion = tuple[str, int, int]


class InspectorQuery(QueryParams):
    """The inspected step. The `inspect-tab` parameter is omitted, because the tabs widget reads and writes it."""

    model_config = map_stored_keys(step_link="inspect")

    step_link: str | None = None


@dataclass
class InspectorState(SessionState):
    rendered_step: tuple[str, int, RunVersion] | None = None  # run id, step index and run version
    fetched_prompt: tuple[str, int, str] | None = None  # run id, step index and prompt
    scroll_waterfall_to_end: bool = False
