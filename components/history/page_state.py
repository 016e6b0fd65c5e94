"""The History page's session state and query parameters."""

from dataclasses import dataclass, field

from pydantic import Field

from components.page_state import QueryParams, SessionState
from turnscope.base_model import map_stored_keys
from turnscope.storage.history_queries import SearchResult
from turnscope.storage.run_groups import GroupIndex


@dataclass
class HistoryState(SessionState):
    search_result: SearchResult | None = None  # cached until the filter or the database changes
    group_index: GroupIndex | None = None  # cached with `search_result`
    expanded_groups: dict[str, bool] = field(default_factory=dict)  # by group ID, if the user has toggled it
    selected_run_ids: set[str] = field(default_factory=set)  # across all pages of the list
    deleted_run_count: int | None = None  # set by a deletion, until the next script run reports it


class HistoryQuery(QueryParams):
    """The parameters that are read before their widgets exist. The filter widgets bind the others themselves."""

    model_config = map_stored_keys(models="by")

    models: list[str] = Field(default_factory=list)
