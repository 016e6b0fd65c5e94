"""How to connect a program, and the list of programs."""

import json
import shlex
import time
from urllib.parse import urljoin

import streamlit as st

from components import app_lifecycle, current_workspace, presenter_mode
from components.markdown.escaping import escape_markdown
from components.proxy.program_controls import POLL_INTERVAL_SECONDS, format_program_badge, show_breakpoint_toggles
from components.url_state import show_page_link
from turnscope.formatting import format_timestamp
from turnscope.proxy.program_status import list_exited_programs, list_program_statuses
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.proxy import app_endpoint

# Rows use links, not buttons: a concurrent poll can overwrite a URL that a button's callback has set.
TOOLS_PAGE_PATH = "pages/tools.py"
RECENT_EXIT_SECONDS = 300
EXITED_BADGE = ":gray-badge[:material/stop: Exited]"
COMMAND_EXAMPLES = {
    "Record its calls, which still go to its provider": "turnscope run -- python app.py",
    "Answer with another model, and pause each call here": "turnscope run -m {model} --break -- python app.py",
}


def show_program_tab(workspace: Workspace, model_name: str | None) -> None:
    if current_workspace.is_shared_mode():
        st.info(app_endpoint.SHARED_MODE_MESSAGE, icon=":material/lock:")
        return
    control_directory = app_endpoint.get_app_endpoint(workspace).directory
    with st.container(key="program-list"):
        _poll_program_rows(workspace)
    model_name = model_name or "builtin:smollm2-1.7b"
    with st.grid(2, min_column_width=320):
        with st.card("Run it through Turnscope", icon=":material/terminal:"):
            for caption, command in COMMAND_EXAMPLES.items():
                st.caption(caption)
                st.code(command.format(model=shlex.quote(model_name)), language="bash", wrap_lines=True)
            st.caption("The program needs no change if it uses an OpenAI, Anthropic, DeepSeek or Ollama client.")
        with st.card("Or point it at this app", icon=":material/link:"):
            if not current_workspace.is_owner():
                st.caption(f"Only the owner sees the endpoint's key. {current_workspace.OWNER_LINK_HINT}")
                return
            st.caption(escape_markdown(f"For a program with a fixed base URL. It names its model as {model_name}."))
            base_url = urljoin(app_lifecycle.get_app_url(), "/v1")
            api_key = app_endpoint.get_api_key(workspace.data_directory)
            if not presenter_mode.hide_if_presenting():
                st.code(f"base_url={json.dumps(base_url)},\napi_key={json.dumps(api_key)},", wrap_lines=True)
            st.caption("For Anthropic's and Ollama's clients, leave out /v1.")
            with st.container(horizontal=True):
                show_breakpoint_toggles(control_directory)


def show_program_list(workspace: Workspace, open_job_id: str | None = None) -> None:
    """Show a row for each running program, and for the latest one if it has just exited.

    It does not poll: a poll carries the old URL, which can undo a simultaneous click whose callback changes the URL.
    """
    if not current_workspace.is_shared_mode():
        with st.container(key="program-list"):
            _show_program_rows(workspace, include_inactive=False, open_job_id=open_job_id)


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _poll_program_rows(workspace: Workspace) -> None:
    _show_program_rows(workspace, include_inactive=True, open_job_id=None)


def _show_program_rows(workspace: Workspace, include_inactive: bool, open_job_id: str | None) -> None:
    """`include_inactive` adds the app's idle endpoint and the earlier programs."""
    exited_jobs = list_exited_programs(workspace, 0 if include_inactive else time.time() - RECENT_EXIT_SECONDS)
    with st.container(gap="xsmall"):
        for status in list_program_statuses(workspace):
            program_info = status.directory.info
            if not program_info.is_app_endpoint or status.paused_call_mtimes or (include_inactive and status.has_calls):
                _show_program_row(format_program_badge(status), program_info.title, status.job_id, status.has_calls)
        for job in exited_jobs[:1]:
            if job.id != open_job_id:
                _show_program_row(EXITED_BADGE, job.title, job.id, has_calls=True)
        if include_inactive and exited_jobs[1:]:
            with st.container(horizontal=True, gap="xsmall"):
                for job in exited_jobs[1:]:
                    label = f"{escape_markdown(job.title)} :gray[· {format_timestamp(job.updated)}]"
                    show_page_link(
                        TOOLS_PAGE_PATH, label=label, icon=":material/history:", query_params={"job": job.id}
                    )


def _show_program_row(badge: str, title: str, job_id: str, has_calls: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        hint = "" if has_calls else ":gray[No model call yet]"
        st.markdown(f"{badge} **{escape_markdown(title)}** {hint}", width="stretch")
        show_page_link(
            TOOLS_PAGE_PATH,
            label="**Show calls**",
            icon=":material/arrow_forward:",
            disabled=not has_calls,
            query_params={"job": job_id},
        )
