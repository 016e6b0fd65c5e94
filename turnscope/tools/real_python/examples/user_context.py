"""A tool that knows which user is asking, although the model never sees the id."""

from dataclasses import dataclass

from langchain.tools import ToolRuntime, tool

CITIES = {"u1": "Lisbon", "u2": "Nairobi"}


@dataclass
class Context:
    user_id: str


@tool
def get_my_city(runtime: ToolRuntime[Context]) -> str:
    """Get the city in which the user lives."""
    return f"The user lives in {CITIES[runtime.context.user_id]}."
