"""The versions of the open suite: a chart of their pass rates, and a list with their prompts and settings."""

from typing import Any

import streamlit as st

from components.badges import STATUS_STYLES
from components.compare import baseline_state, page_state, pagination
from components.compare.diff_markup import escape_html
from components.compare.page_state import CompareQuery, OpenComparison
from components.current_workspace import get_current_workspace
from components.markdown.escaping import escape_markdown
from turnscope import formatting
from turnscope.comparison import versions
from turnscope.comparison.baseline_selection import BaselineChoice, SuiteHistory
from turnscope.comparison.prompt_changes import format_prompt_parts
from turnscope.comparison.summary_formatting import format_percentage
from turnscope.comparison.versions import RunScore, SuiteVersion
from turnscope.errors import UserError
from turnscope.json_values import replace_surrogates
from turnscope.storage.records import Job

VERSIONS_PER_PAGE = 10
MAX_DESCRIBED_COLUMNS = 3


def describe_job(job: Job) -> str:
    """Return the version number, models and pass rates of `job`, for the Recent menu."""
    store = get_current_workspace().store
    try:
        score = versions.get_run_score(store, job)
    except UserError:  # opening the job shows the error
        return ""
    if not score:
        return ""
    if score.is_conversation:
        turn_count_text = formatting.format_count_with_noun(score.case_count, "turn")
        return f"{turn_count_text} · {_format_columns(score, MAX_DESCRIBED_COLUMNS)}"
    version_number = SuiteHistory.load(store, job).get_version_number(job.id)
    return (f"version {version_number} · " if version_number else "") + _format_columns(score, MAX_DESCRIBED_COLUMNS)


def _format_columns(score: RunScore, max_columns: int | None = None) -> str:
    """Return each column's label and pass rate. If some are omitted, the best columns are kept."""
    column_scores = score.columns
    if max_columns and len(column_scores) > max_columns:
        column_scores = sorted(column_scores, key=lambda column: -(column.pass_rate or 0))[:max_columns]
    column_texts = [
        column.label[:40] + ("" if column.pass_rate is None else f" {format_percentage(column.pass_rate)}")
        for column in column_scores
    ]
    omitted_count = len(score.columns) - len(column_scores)
    return ", ".join(column_texts) + (f" and {omitted_count} more" if omitted_count else "")


def show_versions(comparison: OpenComparison, history: SuiteHistory, baseline_choice: BaselineChoice | None) -> None:
    suite_versions = versions.list_versions(comparison.workspace.store, comparison.job.title)
    if len(suite_versions) < 2:
        st.caption("Each run of a suite with this name is a version. Edit the suite and run it again to add one.")
    elif points := _build_chart_points(suite_versions):
        st.vega_lite_chart(spec=_build_chart_spec(points), width="stretch", alt="The pass rate of each version")
    previous_versions: list[SuiteVersion | None] = [None, *suite_versions]
    version_pairs = list(zip(suite_versions, previous_versions, strict=False))[::-1]
    page = pagination.get_page(len(version_pairs), VERSIONS_PER_PAGE)
    for version, previous_version in version_pairs[page.item_slice]:
        with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"version-{version.number}"):
            _show_description(version, previous_version, comparison.job.id, baseline_choice)
            _show_actions(comparison, history, version)
    pagination.show_pagination(page)


def _show_description(
    version: SuiteVersion,
    previous_version: SuiteVersion | None,
    open_job_id: str,
    baseline_choice: BaselineChoice | None,
) -> None:
    job, score = version.job, version.score
    badge_conditions = {
        ":blue-badge[This version]": job.id == open_job_id,
        ":violet-badge[:material/flag: Baseline]": job.id == baseline_choice,
        STATUS_STYLES[job.status].badge: job.status != "ok",
    }
    notes = [formatting.format_timestamp(job.created), formatting.format_count_with_noun(score.case_count, "case")]
    if score.done_count < score.cell_count:
        notes.append(f"{score.done_count:,} of {score.cell_count:,} cells done")
    if score.reused_count:
        notes.append(f"{score.reused_count:,} of {score.cell_count:,} cells reused")
    if previous_version and (changed_titles := _list_changed_parts(previous_version.score, score)):
        notes.append(f"changed: {', '.join(changed_titles).lower()}")
    st.markdown(
        f"**Version {version.number}**&ensp;{escape_markdown(_format_columns(score))} "
        f"{' '.join(badge for badge, is_applicable in badge_conditions.items() if is_applicable)}  \n"
        f":small[:gray[{escape_markdown(' · '.join(notes))}]]",
        width="stretch",
    )


def _list_changed_parts(old_score: RunScore, new_score: RunScore) -> list[str]:
    old_parts, new_parts = (
        [format_prompt_parts(column.prompts) for column in score.columns] for score in (old_score, new_score)
    )
    return [
        title
        for title in new_parts[0]
        if {parts[title] for parts in old_parts} != {parts[title] for parts in new_parts}
    ]


def _show_actions(comparison: OpenComparison, history: SuiteHistory, version: SuiteVersion) -> None:
    job_id = version.job.id
    popover = st.popover("Prompts", type="tertiary", key=f"version-prompts:{job_id}", on_change="rerun")
    if popover.open:
        with popover, st.container(width=620):
            st.html(_format_prompts_html(version.score))

    def select_baseline() -> None:
        baseline_state.save_baseline_choice(comparison, history, job_id)
        if job_id == comparison.job.id:
            st.toast(f"Other versions are now compared with version {version.number}.", icon=":material/flag:")
        else:
            CompareQuery(view="changes", page_number=None).update_url()

    st.button("Set as baseline", key=f"set-baseline:{job_id}", size="small", on_click=select_baseline)
    if st.button("Open", key=f"open-version:{job_id}", size="small", disabled=job_id == comparison.job.id):
        page_state.open_job(job_id)
        st.rerun()


def _format_prompts_html(score: RunScore) -> str:
    rows = (
        f'<dt>{title}</dt><dd class="compare-diff">{escape_html(text)}</dd>'
        for column in score.columns
        for title, text in ({"Column": column.label} | format_prompt_parts(column.prompts)).items()
        if text
    )
    return f'<dl class="compare-prompts">{"".join(rows)}</dl>'


def _build_chart_points(suite_versions: list[SuiteVersion]) -> list[dict[str, Any]]:
    """Return the pass rates of the complete versions. A partial run covers fewer cases, so it is omitted."""
    return [
        {"version": version.number, "column": replace_surrogates(column.label), "pass_rate": column.pass_rate}
        for version in suite_versions
        for column in version.score.columns
        if column.pass_rate is not None and version.score.done_count == version.score.cell_count
    ]


def _build_chart_spec(points: list[dict[str, Any]]) -> dict[str, Any]:
    series_encoding = {"field": "column", "type": "nominal", "title": None, "legend": {"orient": "right"}}
    pass_rate_encoding = {"field": "pass_rate", "type": "quantitative", "title": "Pass rate"}
    version_encoding = {"field": "version", "type": "ordinal", "title": "Version"}
    return {
        "data": {"values": points},
        "height": 180,
        "encoding": {
            "x": version_encoding | {"axis": {"labelAngle": 0, "labelExpr": "'v' + datum.value", "title": None}},
            "y": pass_rate_encoding | {"axis": {"format": ".0%", "tickCount": 3}, "scale": {"domain": [0, 1]}},
            "color": series_encoding,
            "tooltip": [
                version_encoding,
                {"field": "column", "title": "Column"},
                pass_rate_encoding | {"format": ".0%"},
            ],
        },
        "layer": [
            {"mark": "line"},
            {
                "mark": {"type": "point", "filled": True, "size": 80, "opacity": 1},
                "encoding": {"shape": series_encoding},
            },
        ],
    }
