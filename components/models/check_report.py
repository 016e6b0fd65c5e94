"""The "Check a model" tab: starts a model check and shows its report."""

from collections import Counter

import streamlit as st

from components.inspector import show_inspect_button
from components.markdown.escaping import escape_markdown
from components.markdown.streaming import render_until_done
from components.model_picker import show_model_picker
from turnscope import formatting, model_check
from turnscope.model_check import PROBES, CheckReport
from turnscope.workspaces.workspace import Workspace

RESULT_BADGES = {
    True: ":green-badge[:material/check: Works]",
    False: ":red-badge[:material/close: Fails]",
    None: ":orange-badge[:material/help: Not tried]",
}


def show_model_check(workspace: Workspace) -> None:
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    if not (spec := show_model_picker(toolbar, "check")):
        return
    running_job = model_check.find_running_check(workspace, spec)
    if running_job:
        toolbar.button("Stop", icon=":material/stop:", on_click=workspace.worker.stop, args=[running_job.id])
    elif toolbar.button("Check this model", type="primary"):
        model_check.start_model_check(workspace, spec)
        st.rerun()
    st.caption(
        f"Makes {len(PROBES) + 1} short calls, which a hosted provider will charge for. Extract then skips a "
        "schema method that failed, and Tools will not offer a forced choice that the model ignores."
    )
    report = model_check.get_check_report(workspace, spec)
    if report:
        _show_report_table(report, running_job is not None)
    if running_job:
        completed_count = len(report.results) if report else 0
        st.progress(completed_count / len(PROBES), f"{completed_count} of {len(PROBES)}")

        def has_changed() -> bool:
            job = workspace.worker.get_job(running_job.id, with_data=False)
            return not job or job.status != "running" or model_check.get_check_report(workspace, spec) != report

        render_until_done(lambda: None, has_changed, workspace.worker.create_change_waiter())
        st.rerun()


def _show_report_table(report: CheckReport, is_running: bool) -> None:
    st.subheader(
        "Checking…" if is_running else f"Checked on {formatting.format_timestamp(report.checked_at)}", anchor=False
    )
    # An invalid key or an unreachable server fails every probe with the same error, so show it once.
    error_counts = Counter(result.detail for result in report.results.values() if result.passed is None)
    shared_errors = [detail for detail, count in error_counts.items() if count > 1]
    with st.container(gap="xsmall"):
        for detail in shared_errors:
            st.error(escape_markdown(detail), icon=":material/error:")
        for probe_name, (title, _) in PROBES.items():
            result = report.results.get(probe_name)
            if is_running and not result:
                return
            detail = result.detail if result else "The check was stopped first."
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{title}**", width=142)
                st.markdown(RESULT_BADGES[result.passed if result else None], width=96)
                if result:
                    show_inspect_button(result.run_id, key=probe_name)
                if detail and detail not in shared_errors:
                    st.container().caption(escape_markdown(detail))
