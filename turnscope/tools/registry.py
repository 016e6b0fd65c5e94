"""The tools available in a workspace, and the serializable form in which a session stores its tools."""

import asyncio
import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.json_tools import parse_json_tools
from turnscope.tools.mcp_client import load_mcp_tools
from turnscope.tools.python_tools import parse_python_tools
from turnscope.tools.real_python import loaded_modules, sources
from turnscope.tools.real_python.sources import PythonSource
from turnscope.tools.tavily_search import create_search_tool
from turnscope.tools.tool import Tool, validate_unique_names
from turnscope.workspaces.workspace import Workspace

SAVED_TOOLS_KIND = "tools"
MISSING_SEARCH_KEY_MESSAGE = "Web search needs a Tavily key. Set TAVILY_API_KEY and restart Turnscope."


class ToolSource(BaseModel, frozen=True):
    """The source of one or more tools. `text` is Python, JSON, or the name of an MCP server or a loaded file."""

    kind: Literal["ready-made", "search", "python", "json", "mcp", "file"]
    text: str = ""


class Toolset(BaseModel):
    """A session's tools: the definitions that are sent to the model and displayed, and the sources that run them."""

    definitions: list[JsonObject] = []
    sources: list[tuple[ToolSource, list[str]]] = []  # each source with the names of its selected tools
    # By tool name. These replace the descriptions that the sources give.
    reworded_descriptions: dict[str, str] = Field(default_factory=dict, exclude_if=lambda value: not value)

    @field_validator("definitions")
    @classmethod
    def _validate_names(cls, definitions: list[JsonObject]) -> list[JsonObject]:
        functions = [definition.get("function") for definition in definitions]
        if not all(isinstance(function, dict) and isinstance(function.get("name"), str) for function in functions):
            raise ValueError("A tool has no name.")
        return definitions

    @property
    def names(self) -> list[str]:
        return [definition["function"]["name"] for definition in self.definitions]

    def get_description(self, tool_name: str) -> str:
        return str(self.definitions[self.names.index(tool_name)]["function"].get("description") or "")

    def with_description(self, tool_name: str, description: str) -> Toolset:
        toolset = self.model_copy(deep=True)
        toolset.definitions[self.names.index(tool_name)]["function"]["description"] = description
        toolset.reworded_descriptions[tool_name] = description
        return toolset


BUILTIN_SOURCE, SEARCH_SOURCE = ToolSource(kind="ready-made"), ToolSource(kind="search")
EXAMPLE_FILE_SOURCE = ToolSource(kind="file", text=sources.EXAMPLE_NAME)


def inline_example_file(source: ToolSource) -> ToolSource:
    """Return the example file as Python text, which may be shown and copied. Any other source is unchanged."""
    if source != EXAMPLE_FILE_SOURCE:
        return source
    return ToolSource(kind="python", text=sources.EXAMPLE_PATH.read_text("utf-8"))


@functools.lru_cache(maxsize=512)
def parse_tools(source: ToolSource) -> list[Tool]:
    """Parse the tools declared by a Python or JSON source, without executing it."""
    tools = parse_python_tools(source.text) if source.kind == "python" else parse_json_tools(source.text)
    if not tools and source.kind == "json":
        raise UserError("The source declares no tool. Add a JSON definition.")
    return tools


def list_file_sources(workspace: Workspace) -> list[ToolSource]:
    return [ToolSource(kind="file", text=name) for name in sources.list_file_source_names(workspace)]


def get_python_source(workspace: Workspace, source: ToolSource) -> PythonSource | None:
    """Return the PythonSource that runs `source` in real Python, or None. It must be loaded or confirmed already."""
    if source.kind == "file":
        return sources.get_file_source(workspace, source.text)
    return sources.get_confirmed_source(workspace, source.text) if source.kind == "python" else None


async def load_tools(workspace: Workspace, source: ToolSource) -> tuple[list[Tool], list[str]]:
    """Return the tools of `source`, and an error message for each of its tools that is unusable."""
    if source.kind == "ready-made":
        return list(BUILTIN_TOOLS.values()), []
    if source.kind == "search":
        if not (api_key := workspace.get_tavily_key()):
            raise UserError(MISSING_SEARCH_KEY_MESSAGE)
        return [create_search_tool(api_key)], []
    if source.kind == "mcp":
        if source.text not in (servers := workspace.get_mcp_servers()):
            raise UserError(f"There is no MCP server “{source.text}” in config.toml.")
        return await load_mcp_tools(source.text, servers[source.text])
    if python_source := get_python_source(workspace, source):
        module = await loaded_modules.load_module(python_source)
        return module.tools, module.tool_errors
    return await asyncio.to_thread(parse_tools, source), []


def find_saved_source(workspace: Workspace, toolset: Toolset, tool_name: str) -> ToolSource | None:
    """Return the source of `tool_name` in `toolset`, or None if it is not among the user's saved sources."""
    saved_sources = load_saved_sources(workspace).values()
    return next((source for source, names in toolset.sources if tool_name in names and source in saved_sources), None)


def build_toolset(selected_tools: Sequence[tuple[ToolSource, Tool]]) -> Toolset:
    names_by_source: dict[ToolSource, list[str]] = {}
    for source, tool in selected_tools:
        names_by_source.setdefault(source, []).append(tool.name)
    tools = validate_unique_names(tool for _, tool in selected_tools)
    return Toolset(definitions=[tool.definition for tool in tools], sources=list(names_by_source.items()))


async def resolve_toolset(workspace: Workspace, toolset: Toolset) -> list[Tool]:
    """Return runnable tools. Each is reloaded from its source, so stored data cannot disable its approval.

    An unavailable tool takes manually entered results, and its label gives the reason.
    """
    tools_by_name = {tool.name: replace(tool, needs_approval=False) for tool in parse_json_tools(toolset.definitions)}
    for source, names in toolset.sources:
        try:
            loaded_tools_by_name = {tool.name: tool for tool in (await load_tools(workspace, source))[0]}
            unavailable_reason = "Its source no longer has this tool."
        except UserError as error:
            loaded_tools_by_name, unavailable_reason = {}, str(error)
        for name in tools_by_name.keys() & names:
            tools_by_name[name] = loaded_tools_by_name.get(name) or replace(
                tools_by_name[name], label=unavailable_reason
            )
    descriptions = toolset.reworded_descriptions
    return [replace(tool, description=descriptions.get(tool.name, tool.description)) for tool in tools_by_name.values()]


def load_saved_sources(workspace: Workspace) -> dict[str, ToolSource]:
    """Return the user's saved sources, keyed by title (the names of their tools)."""
    return {
        title: ToolSource.model_validate(source)
        for title, source in workspace.store.load_items(SAVED_TOOLS_KIND).items()
    }


def save_source(workspace: Workspace, source: ToolSource, replaced_title: str | None = None) -> list[Tool]:
    """Save `source`, replacing the one titled `replaced_title`. Any other saved source is never overwritten."""
    tools, tool_errors = event_loop.run_blocking(load_tools(workspace, source))
    if tool_errors or not tools:
        raise UserError(" ".join(tool_errors) or "No tool was found. Mark a function with @tool.")
    title = ", ".join(tool.name for tool in tools)
    if title != replaced_title and load_saved_sources(workspace).get(title, source) != source:
        raise UserError(f"You already have “{title}”. Edit that one, or rename this one.")
    workspace.store.save_item(SAVED_TOOLS_KIND, title, source)
    if replaced_title and replaced_title != title:
        delete_source(workspace, replaced_title)
    return tools


def delete_source(workspace: Workspace, title: str) -> None:
    if source := load_saved_sources(workspace).get(title):
        sources.revoke_pasted_code(workspace, source.text)
    workspace.store.delete_item(SAVED_TOOLS_KIND, title)


def match_toolset(workspace: Workspace, definitions: list[JsonObject]) -> Toolset:
    """Build a toolset from `definitions`. A definition that matches no available tool takes manual results."""
    available_tools = [(BUILTIN_SOURCE, tool) for tool in BUILTIN_TOOLS.values()]
    available_tools.append((SEARCH_SOURCE, create_search_tool("")))
    for source in [*load_saved_sources(workspace).values(), *list_file_sources(workspace)]:
        with suppress(UserError):
            available_tools += [(source, tool) for tool in event_loop.run_blocking(load_tools(workspace, source))[0]]
    requested_tools = parse_json_tools(definitions)
    matches = [
        next(
            (
                source_and_tool
                for source_and_tool in available_tools
                if source_and_tool[1].definition == tool.definition
            ),
            None,
        )
        for tool in requested_tools
    ]
    toolset = build_toolset([source_and_tool for source_and_tool in matches if source_and_tool])
    return Toolset(definitions=[tool.definition for tool in requested_tools], sources=toolset.sources)
