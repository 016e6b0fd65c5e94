"""The Models page's query parameters. Its only session state is its widgets' values."""

from components.page_state import QueryParams
from turnscope.base_model import map_stored_keys

PROVIDERS_TAB = "Providers"
CHECK_TAB = "Check a model"


class ModelsQuery(QueryParams):
    """Builds links to the Models page, whose tabs widget and model picker read these parameters."""

    model_config = map_stored_keys(tab="view")

    tab: str = PROVIDERS_TAB
    model: str | None = None
