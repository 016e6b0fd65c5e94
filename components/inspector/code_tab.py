"""The Code tab: a script of the whole chain, agent or extraction, and snippets that repeat one call."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from components import current_workspace, presenter_mode
from components.inspector.widgets import MAX_DISPLAY_CHARACTERS, show_download_button
from turnscope.errors import UserError
from turnscope.inspection.anonymization import PLACEHOLDER_HOST
from turnscope.inspection.snippets import curl, endpoint, langchain_script
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import Run
lazy from turnscope.chat import chain_script
lazy from turnscope.extraction import extraction_script
lazy from turnscope.tool_loop import agent_script

SNIPPET_FORMATS = {
    "This call": (langchain_script.build_script, "python", "call.py"),
    "curl": (curl.build_command, "bash", "call.sh"),
}
# Maps a run's kind to the label and file name of the script that reproduces the run.
RUN_SCRIPT_FORMATS = {
    "chat": ("Whole chain", "chain.py"),
    "tools": ("Whole agent", "agent.py"),
    "extract": ("Whole extraction", "extract.py"),
}
# Higher than the limit of other tabs, because a truncated script cannot run.
MAX_SNIPPET_CHARACTERS = 3 * MAX_DISPLAY_CHARACTERS


def show_code_tab(run: Run, step: ModelStep) -> None:
    if not step.url:
        st.caption("Nothing was sent, so there is no call to repeat.")
        return
    snippet_formats: dict[str, tuple[Callable[[ModelStep], str], str, str]] = dict(SNIPPET_FORMATS)
    if run.kind in RUN_SCRIPT_FORMATS and not step.is_completion:
        label, file_name = RUN_SCRIPT_FORMATS[run.kind]
        snippet_formats = {label: (partial(_build_run_script, run), "python", file_name), **snippet_formats}
    default_format = next(iter(snippet_formats))
    controls_row = st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute")
    snippet_format = controls_row.segmented_control(
        "Code",
        list(snippet_formats),
        default=default_format,
        required=True,
        key=f"inspect-code:{default_format}",
        label_visibility="collapsed",
    )
    build_snippet, language, file_name = snippet_formats[snippet_format or default_format]
    try:
        snippet = build_snippet(step)
    except UserError as error:
        st.info(str(error))
        return
    with controls_row:
        show_download_button(f"Download {file_name}", file_name, lambda: snippet)
    if not presenter_mode.hide_if_presenting():
        _show_prerequisites(step)
        if len(snippet) > MAX_SNIPPET_CHARACTERS:
            st.info(
                f"At {len(snippet):,} characters this is too long to show. Download it.", icon=":material/download:"
            )
        else:
            st.code(replace_surrogates(snippet), language=language, wrap_lines=True)


def _build_run_script(run: Run, step: ModelStep) -> str:
    workspace = current_workspace.get_current_workspace()
    if run.kind == "chat":
        return chain_script.build_script(workspace, run, step)
    if run.kind == "tools":
        return agent_script.build_script(workspace, run, step)
    return extraction_script.build_script(workspace, run, step)


def _show_prerequisites(step: ModelStep) -> None:
    if endpoint.is_builtin(step):
        st.caption(
            "The built-in model's port and key are private to Turnscope, so this code cannot reach it. "
            "It calls port 8080 instead: install llama.cpp, and serve the same model file there first."
        )
        # The command contains the host's file paths, which visitors must not see.
        if current_workspace.get_current_workspace().is_owner:
            with suppress(UserError):  # the model file has been deleted
                st.code(endpoint.build_server_command(step), language="bash", wrap_lines=True)
    elif PLACEHOLDER_HOST in step.url:
        st.caption(f"The provider's host is hidden. Put your own in place of `{PLACEHOLDER_HOST}`.")
    elif api_key_variable := endpoint.get_endpoint(step).key_variable:
        st.caption(f"Set `{api_key_variable}` first. The key is read from there, and is sent to the URL in the code.")
    else:
        st.caption("This server was called without a key.")
