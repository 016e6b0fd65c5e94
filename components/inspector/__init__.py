"""The run inspector. The query parameter `inspect=RUN` or `inspect=RUN.STEP` opens it on any page."""

from components.inspector.navigation import open_inspector, show_inspect_button
from components.inspector.page_state import InspectorQuery
from components.step_links import parse_step_link
lazy from components.inspector.drawer import show_drawer

__all__ = ["open_inspector", "show_inspect_button", "show_inspector"]


def show_inspector() -> None:
    """Show the inspector if the URL requests it. Call this before the page, which may stream for minutes."""
    if step_link := InspectorQuery.from_url().step_link:
        show_drawer(*parse_step_link(step_link))
