"""The menu that reopens a page's latest jobs."""

from collections.abc import Callable

import streamlit as st

from components import current_workspace
from components.badges import STATUS_STYLES
from components.markdown.escaping import escape_markdown
from components.shared_state import SharedState
from turnscope import formatting
from turnscope.storage.records import Job, JobKind

MAX_LISTED_JOBS = 15


def show_recent_jobs_menu(
    kind: JobKind, open_job: Callable[[str], None], describe_job: Callable[[Job], str] = lambda job: ""
) -> None:
    """Show the menu. `open_job` is a widget callback that receives the ID of the clicked job.

    `describe_job` returns plain text that distinguishes jobs with the same title.
    """
    # Setting the popover's state does not close it if it is remounted: the browser sends the old state again.
    popover_key = f"{kind}-recent:{SharedState.load().recent_menu_revision}"

    def select_job(job_id: str) -> None:
        SharedState.load().recent_menu_revision += 1
        open_job(job_id)

    popover = st.popover("Recent", icon=":material/history:", key=popover_key, on_change="rerun")
    if not popover.open:
        return
    with popover, st.container(gap=None):
        jobs = current_workspace.get_current_workspace().store.list_jobs(kind, MAX_LISTED_JOBS)
        for job in jobs:
            badge = "" if job.status == "ok" else STATUS_STYLES[job.status].badge
            title = escape_markdown(job.title[:50]) or "Untitled"
            details = " · ".join(filter(None, [describe_job(job), formatting.format_timestamp(job.updated)]))
            label = f"{title} :gray[· {escape_markdown(details)}] {badge}"
            st.button(label, key=f"recent:{job.id}", type="tertiary", on_click=select_job, args=[job.id])
        if not jobs:
            st.caption("Nothing yet. Work is saved here as it runs.")
