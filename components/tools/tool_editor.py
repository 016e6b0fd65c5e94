"""The dialog in which the user writes a tool, in Python or as JSON."""

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.messages import format_json
from components.tools import tool_selection
from components.tools.page_state import ToolsQuery
from components.tools.real_python_confirmation import show_real_python_offer
from turnscope.errors import UserError
from turnscope.json_values import replace_surrogates
from turnscope.tools import registry
from turnscope.tools.python_tools import mentions_search_tool
from turnscope.tools.registry import ToolSource
from turnscope.workspaces.workspace import Workspace

SOURCE_TEMPLATES = {
    "python": '''\
@tool(parse_docstring=True)
def split_bill(total: float, people: int) -> float:
    """Work out each person's share of a bill.

    Args:
        total: The whole bill.
        people: How many people pay.
    """
    return round(total / people, 2)
''',
    "json": """\
{
  "name": "order_status",
  "description": "Look up an order.",
  "parameters": {
    "type": "object",
    "properties": {"order": {"type": "string"}},
    "required": ["order"]
  },
  "result": "Shipped on Monday."
}
""",
}
SOURCE_HINTS = {
    "python": "The schema is read from the source. The body runs in a sandbox, with no files and no network.",
    "json": 'Leave out `"result"` to type each result by hand. Add `"needs_approval": true` to be asked first.',
}


@st.dialog("Write a tool", width="large", icon=":material/build:")
def show_tool_editor(workspace: Workspace, saved_title: str | None = None) -> None:
    saved_source = registry.load_saved_sources(workspace).get(saved_title or "")
    kind_labels = {"python": "Python", "json": "JSON"}
    default_kind = saved_source.kind if saved_source else "python"
    source_kind = (
        st.segmented_control(
            "Form", list(kind_labels), default=default_kind, required=True, format_func=kind_labels.__getitem__
        )
        or default_kind
    )
    source_column, schema_column = st.columns(2)
    with source_column, st.container(key="tool-source"):
        initial_text = (
            saved_source.text if saved_source and saved_source.kind == source_kind else SOURCE_TEMPLATES[source_kind]
        )
        source_text = st.text_area(
            "Source", initial_text, key=f"source:{saved_title}:{source_kind}", height=300, persist_state="session"
        )
        source = ToolSource.model_validate({"kind": source_kind, "text": source_text})
        is_confirmed = registry.get_python_source(workspace, source) is not None
        st.caption(
            "This code runs in real Python. After an edit, confirm it again."
            if is_confirmed
            else SOURCE_HINTS[source_kind]
        )
    uses_search = source_kind == "python" and mentions_search_tool(source_text)
    with schema_column, st.spinner("Loading…"):
        tools, error_messages = tool_selection.load_source(workspace, source)
    with schema_column:
        if uses_search:
            st.info("`TavilySearch` is the ready-made tool `tavily_search`. Save selects it.", icon=":material/search:")
        for error in error_messages:
            st.error(escape_markdown(error), icon=":material/error:")
        if tools:
            st.caption("What the model sees")
            schemas_json = "\n".join(format_json(tool.definition["function"]) for tool in tools)
            st.code(replace_surrogates(schemas_json), language="json", wrap_lines=True, height=300)
    button_column, offer_column = st.columns([1, 9])
    if source_kind == "python" and not is_confirmed:
        with offer_column:
            show_real_python_offer(workspace, source_text, "editor", on_confirm=lambda: None)
    if button_column.button("Save", type="primary"):
        try:
            if tools or error_messages or not uses_search:
                registry.save_source(workspace, source, saved_title)
        except UserError as error:
            st.error(escape_markdown(f"Not saved. {error}"), icon=":material/error:")
            return
        saved_tool_keys = [
            key
            for key, option in tool_selection.get_tool_options(workspace).items()
            if option.source == source or (uses_search and option.source == registry.SEARCH_SOURCE)
        ]
        tool_selection.set_selected_keys(list(dict.fromkeys([*tool_selection.get_selected_keys(), *saved_tool_keys])))
        ToolsQuery(library_tool_key=saved_tool_keys[0]).update_url()
        del st.session_state[f"source:{saved_title}:{source_kind}"]
        st.rerun()
