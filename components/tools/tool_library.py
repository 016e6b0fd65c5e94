"""The tool library: each tool's schema, with controls to run, edit, delete and add tools."""

import json
import time
from typing import Any

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_code_block
from components.tools import tool_selection
from components.tools.page_state import ToolsQuery, ToolsState, create_render_id
from components.tools.real_python_confirmation import show_real_python_offer
from components.tools.tool_editor import show_tool_editor
from components.tools.tool_selection import ToolOption
from turnscope import event_loop, formatting
from turnscope.json_values import replace_surrogates
from turnscope.tools import execution, registry
from turnscope.tools.execution import ToolCallResult
from turnscope.tools.real_python import sources
from turnscope.tools.tool import SandboxLimitError, Tool, UnsupportedCallError
from turnscope.workspaces.workspace import Workspace

PLACEHOLDER_VALUES_BY_TYPE: dict[str, Any] = {
    "string": "",
    "number": 1,
    "integer": 1,
    "boolean": False,
    "array": [],
    "object": {},
}


def show_tool_library(workspace: Workspace) -> None:
    unloaded_titles = tool_selection.show_load_errors(workspace, connect_all_servers=True)
    index_column, card_column = st.columns([1, 3], gap="medium")
    with index_column:
        if st.button("Write a tool", icon=":material/add:", type="primary", width="stretch"):
            show_tool_editor(workspace)
        for title in unloaded_titles:
            with st.container(horizontal=True, key=f"unloaded:{title}"):
                if st.button(escape_markdown(f"Edit {title}"), icon=":material/edit:"):
                    show_tool_editor(workspace, title)
                _show_delete_menu(workspace, title, f"unloaded:{title}")
        tool_options = tool_selection.get_tool_options(workspace)
        requested_key = ToolsQuery.from_url().library_tool_key
        selected_key = requested_key if requested_key in tool_options else next(iter(tool_options))
        _show_tool_index(tool_options, selected_key)
        if workspace.is_owner and not (workspace.get_mcp_servers() or registry.list_file_sources(workspace)):
            st.caption(
                "For your own file, start with `turnscope --python FILE`. For MCP, add `[mcp.NAME]` to config.toml."
            )
    with card_column:
        _show_tool_card(workspace, selected_key, tool_options[selected_key])


def _show_tool_index(tool_options: dict[str, ToolOption], selected_key: str) -> None:
    def select_tool(widget_key: str) -> None:
        ToolsQuery(library_tool_key=st.session_state[widget_key] or selected_key).update_url()

    for group in dict.fromkeys(option.group for option in tool_options.values()):
        tool_keys, widget_key = [key for key, option in tool_options.items() if option.group == group], f"shelf:{group}"
        st.session_state[widget_key] = selected_key if selected_key in tool_keys else None
        st.pills(
            escape_markdown(group),
            tool_keys,
            format_func=lambda key: escape_markdown(key.split("/", 2)[-1]),
            key=widget_key,
            wrap=True,
            on_change=select_tool,
            args=(widget_key,),
        )


def _show_tool_card(workspace: Workspace, tool_key: str, tool_option: ToolOption) -> None:
    tool, selected_keys = tool_option.tool, tool_selection.get_selected_keys()
    badges = [f":gray-badge[{escape_markdown(tool.label)}]"] if tool.label else []
    badges += [":orange-badge[:material/front_hand: needs approval]"] if tool.needs_approval else []
    card = st.card(f"{escape_markdown(tool.name)} {' '.join(badges)}", icon=":material/build:", height="content")
    with card.header_extras:
        st.session_state["offered"] = tool_key in selected_keys
        other_keys = [other_key for other_key in selected_keys if other_key != tool_key]
        st.toggle(
            "Offer it",
            key="offered",
            on_change=tool_selection.set_selected_keys,
            args=[other_keys if tool_key in selected_keys else [*other_keys, tool_key]],
        )
        if tool_option.saved_title:
            if st.button("Edit", icon=":material/edit:"):
                show_tool_editor(workspace, tool_option.saved_title)
            if tool.origin == "python" and not tool.is_sandboxed:
                st.button(
                    "Use the sandbox", on_click=sources.revoke_pasted_code, args=(workspace, tool_option.source.text)
                )
            _show_delete_menu(workspace, tool_option.saved_title, "card")
    with card:
        trial_column, schema_column = st.columns([2, 3], gap="medium")
    with trial_column:
        st.text(replace_surrogates(tool.description) or "No description")
        hit_sandbox_limit = _show_trial_form(workspace, tool_key, tool_option)
    with schema_column:
        st.caption("What the model sees")
        st.code(replace_surrogates(format_json(tool.definition["function"])), language="json", wrap_lines=True)
    if hit_sandbox_limit:
        with card:
            show_real_python_offer(workspace, tool_option.source.text, "library", ToolsState.load().trial_futures.clear)


def _show_delete_menu(workspace: Workspace, source_title: str, key_suffix: str) -> None:
    with st.popover("Delete", icon=":material/delete:", key=f"delete-menu:{key_suffix}"):
        st.markdown(escape_markdown(f"Delete {source_title}? Past sessions keep their own copy."))
        st.button(
            "Delete for good",
            key=f"delete:{key_suffix}",
            on_click=registry.delete_source,
            args=(workspace, source_title),
        )


def _show_trial_form(workspace: Workspace, tool_key: str, tool_option: ToolOption) -> bool:
    """Show the form that calls a tool without a model. Return whether its last call raised `SandboxLimitError`."""
    tool = tool_option.tool
    if tool_option.source == registry.SEARCH_SOURCE and not workspace.get_tavily_key():
        st.info(
            escape_markdown(f"{registry.MISSING_SEARCH_KEY_MESSAGE} Until then, you type its results."),
            icon=":material/key:",
        )
        return False
    if tool.is_manual:
        st.info(
            "This tool has no code. The loop waits at each call for you to type a result.", icon=":material/keyboard:"
        )
        return False
    arguments_key, approval_key = f"trial:{tool_key}:{hash(tool_option.source)}", f"consent:{tool_key}"
    render_id = create_render_id()

    def start_trial() -> None:
        # An approval is valid for one run, so a second click does nothing.
        if tool.needs_approval and not st.session_state.get(approval_key):
            return
        st.session_state[approval_key] = False
        arguments_json = st.session_state[arguments_key]
        ToolsState.load().trial_futures[arguments_key] = workspace.worker.start_once(
            (render_id, arguments_json),
            lambda: event_loop.schedule_coroutine(_execute_timed_call(tool, arguments_json)),
        )

    st.text_area("Arguments", _build_placeholder_arguments(tool.parameters), key=arguments_key, height="content")
    is_approved = not tool.needs_approval or st.checkbox("I approve this one call", key=approval_key)
    st.button("Run it alone", icon=":material/play_arrow:", disabled=not is_approved, on_click=start_trial)
    if future := ToolsState.load().trial_futures.get(arguments_key):
        try:
            with st.spinner("Running…"):
                result, elapsed_seconds = future.result()
        except UnsupportedCallError as error:
            st.warning(escape_markdown(str(error)), icon=":material/block:")
            return isinstance(error, SandboxLimitError)
        _show_result(result, elapsed_seconds)
    return False


async def _execute_timed_call(tool: Tool, arguments_json: str) -> tuple[ToolCallResult, float]:
    start_time = time.perf_counter()
    return await execution.execute_tool_call([tool], tool.name, arguments_json), time.perf_counter() - start_time


def _show_result(result: ToolCallResult, elapsed_seconds: float) -> None:
    badge = ":red-badge[:material/error: Failed]" if result.is_error else ":green-badge[:material/check: OK]"
    st.caption(f"{badge} What the model would read, after {formatting.format_duration(elapsed_seconds)}")
    show_code_block(result.content)
    if result.artifact is not None:
        st.caption("Artifact")
        show_code_block(format_json(result.artifact, compact=True), "json")
    if result.detail and result.detail not in result.content:
        st.caption("Detail")
        show_code_block(result.detail)


def _build_placeholder_arguments(parameters: dict[str, Any]) -> str:
    def get_placeholder_value(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return None
        return next(
            iter(schema.get("enum", ())), schema.get("default", PLACEHOLDER_VALUES_BY_TYPE.get(str(schema.get("type"))))
        )

    properties = parameters.get("properties", {})
    return json.dumps(
        {name: get_placeholder_value(properties.get(name)) for name in parameters.get("required", ())},
        ensure_ascii=False,
    )
