"""The tools available to a new session, and the selection stored in the URL."""

import json
from dataclasses import dataclass

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.tools.page_state import ToolsQuery, ToolsState
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.tools import registry
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.real_python import process_pool
from turnscope.tools.registry import Toolset, ToolSource
from turnscope.tools.tavily_search import create_search_tool
from turnscope.tools.tool import Tool
from turnscope.workspaces.workspace import Workspace

DEFAULT_TOOL_KEYS = ["add", "multiply"]


@dataclass(frozen=True)
class ToolOption:
    source: ToolSource
    tool: Tool
    group: str
    saved_title: str | None = None


def get_tool_options(workspace: Workspace) -> dict[str, ToolOption]:
    """Return the available tools by key: the tool name, prefixed with its group unless it is built in.

    Tools of files, saved sources and MCP servers are included only after `load_source` has cached them.
    """
    tool_options = {}
    for source in registry.list_file_sources(workspace):
        for tool in _get_loaded_tools(workspace, source):
            tool_options[f"python/{source.text}/{tool.name}"] = ToolOption(source, tool, f"Python: {source.text}")
    tool_options |= {
        name: ToolOption(registry.BUILTIN_SOURCE, tool, "Ready-made") for name, tool in BUILTIN_TOOLS.items()
    }
    search_tool = create_search_tool(workspace.get_tavily_key() or "")
    tool_options[search_tool.name] = ToolOption(registry.SEARCH_SOURCE, search_tool, "Ready-made")
    for title, source in registry.load_saved_sources(workspace).items():
        for tool in _get_loaded_tools(workspace, source):
            key = f"yours/{tool.name}"
            tool_options[f"{key} ({title})" if key in tool_options else key] = ToolOption(source, tool, "Yours", title)
    for source in _list_mcp_sources(workspace):
        for tool in _get_loaded_tools(workspace, source):
            tool_options[f"mcp/{source.text}/{tool.name}"] = ToolOption(source, tool, f"MCP: {source.text}")
    return tool_options


def load_source(workspace: Workspace, source: ToolSource) -> tuple[list[Tool], list[str]]:
    """Return the tools of `source` and its error messages. It is loaded again only when it has changed."""
    loaded_tools = ToolsState.load().loaded_tools
    if _build_cache_key(workspace, source) not in loaded_tools:
        try:
            tools_and_errors = event_loop.run_blocking(registry.load_tools(workspace, source))
        except UserError as error:
            tools_and_errors = [], [str(error)]
        # The key is rebuilt, because loading can add imported files to the version.
        loaded_tools[_build_cache_key(workspace, source)] = tools_and_errors
        return tools_and_errors
    return loaded_tools[_build_cache_key(workspace, source)]


def show_load_errors(workspace: Workspace, connect_all_servers: bool) -> list[str]:
    """Load the files, saved sources and selected MCP servers. Return the titles of saved sources that failed."""
    sources = registry.list_file_sources(workspace) + [
        source
        for source in _list_mcp_sources(workspace)
        if connect_all_servers or any(key.startswith(f"mcp/{source.text}/") for key in get_selected_keys())
    ]
    saved_sources = registry.load_saved_sources(workspace)
    error_messages = []
    with st.spinner("Loading tools…"):
        for source in [*sources, *saved_sources.values()]:
            error_messages += load_source(workspace, source)[1]
    if error_messages:
        with st.container():
            for error_message in error_messages:
                st.warning(escape_markdown(error_message), icon=":material/warning:")
            st.button("Load again", icon=":material/refresh:", on_click=ToolsState.load().loaded_tools.clear)
    state = ToolsState.load()
    if state.selected_tool_keys is None:  # the tools of the user's files are selected until the user chooses
        tool_options = get_tool_options(workspace)
        state.selected_tool_keys = [key for key in tool_options if tool_options[key].source.kind == "file"] or None
    return [title for title, source in saved_sources.items() if not load_source(workspace, source)[0]]


def get_selected_keys() -> list[str]:
    tool_keys = ToolsQuery.from_url().tool_keys or ToolsState.load().selected_tool_keys
    return DEFAULT_TOOL_KEYS if tool_keys is None else [key for key in dict.fromkeys(tool_keys) if key]


def set_selected_keys(tool_keys: list[str]) -> None:
    ToolsState.load().selected_tool_keys = tool_keys
    ToolsQuery(tool_keys=tool_keys or [""]).update_url()  # an empty value means no tools, and a missing one the default


def build_selected_toolset(workspace: Workspace) -> Toolset:
    for source in [*registry.list_file_sources(workspace), *registry.load_saved_sources(workspace).values()]:
        # A file may have been saved since the page was drawn.
        tools, error_messages = load_source(workspace, source)
        if not tools and any(key.startswith(f"python/{source.text}/") for key in get_selected_keys()):
            raise UserError(" ".join(error_messages) or f"{source.text} no longer defines a tool. Select other tools.")
    tool_options = get_tool_options(workspace)
    return registry.build_toolset(
        [(tool_options[key].source, tool_options[key].tool) for key in get_selected_keys() if key in tool_options]
    )


def get_selected_names(workspace: Workspace) -> list[str]:
    tool_options = get_tool_options(workspace)
    return [tool_options[key].tool.name for key in get_selected_keys() if key in tool_options]


def show_tool_selector(workspace: Workspace, label: str) -> None:
    show_load_errors(workspace, connect_all_servers=False)
    tool_options = get_tool_options(workspace)
    st.session_state["tool-pills"] = [key for key in get_selected_keys() if key in tool_options]
    st.pills(
        label,
        list(tool_options),
        selection_mode="multi",
        format_func=lambda key: escape_markdown(key.removeprefix("python/")),
        key="tool-pills",
        wrap=True,
        on_change=lambda: set_selected_keys(st.session_state["tool-pills"]),
    )
    loaded_tools = ToolsState.load().loaded_tools
    if any(_build_cache_key(workspace, source) not in loaded_tools for source in _list_mcp_sources(workspace)):
        st.caption("Open the tool shelf to connect to your MCP servers.")


def _list_mcp_sources(workspace: Workspace) -> list[ToolSource]:
    return [ToolSource(kind="mcp", text=name) for name in workspace.get_mcp_servers()]


def _get_loaded_tools(workspace: Workspace, source: ToolSource) -> list[Tool]:
    return ToolsState.load().loaded_tools.get(_build_cache_key(workspace, source), ([], []))[0]


def _build_cache_key(workspace: Workspace, source: ToolSource) -> str:
    """Return a key that changes with the source's code and configuration."""
    version = workspace.get_mcp_servers().get(source.text) if source.kind == "mcp" else None
    try:
        if python_source := registry.get_python_source(workspace, source):
            version = [python_source.config, process_pool.compute_version(python_source)]
    except UserError as error:
        version = str(error)
    return json.dumps([source.kind, source.text, version], default=str)
