"""One page of runs, grouped by job. A run's title opens the inspector, and a checkbox selects it for deletion."""

from html import escape

import streamlit as st

from components import recordings
from components.badges import STATUS_STYLES
from components.history.filters import KIND_LABELS
from components.history.page_state import HistoryState
from components.inspector import open_inspector
from components.markdown.escaping import escape_markdown
from turnscope import formatting
from turnscope.json_values import replace_surrogates
from turnscope.storage import run_groups
from turnscope.storage.history_queries import SearchResult
from turnscope.storage.records import RunSummary, RunTotals
from turnscope.storage.run_groups import RunGroup
from turnscope.storage.store import Store

GROUPS_PER_PAGE = 15
RUNS_PER_GROUP_PAGE = 10
MAX_TITLE_CHARACTERS = 120
COLUMN_TITLES = ("Page", "Model", "Tokens in / out", "Cost", "Started")


def show_runs(store: Store, search_result: SearchResult) -> None:
    state = HistoryState.load()
    if not state.group_index or state.group_index.search_result is not search_result:
        state.group_index = run_groups.build_group_index(store, search_result)
    group_count = len(state.group_index.group_ids)
    table_container = st.container(key="history-runs", gap=None)
    offset = _show_pagination(group_count, GROUPS_PER_PAGE, "p", is_in_url=True)
    with table_container:
        st.html(
            f'<div class="heading"><span>Conversation, job or run</span>'
            f"{_build_detail_columns_html(COLUMN_TITLES)}</div>"
        )
        for group in run_groups.list_groups(store, state.group_index, offset, GROUPS_PER_PAGE):
            if group.run_count == 1:
                for run in run_groups.list_group_runs(store, group, 0, 1):
                    _show_run_row(run, group.title)
            else:
                _show_group(store, group, is_only_group=group_count == 1)


def _show_pagination(item_count: int, page_size: int, key: str, is_in_url: bool = False) -> int:
    """Return the offset of the selected page."""
    if item_count <= page_size:
        return 0
    with st.container(horizontal=True, horizontal_alignment="center"):
        page_number = st.pagination(-(-item_count // page_size), key=key, bind="query-params" if is_in_url else None)
    return (page_number - 1) * page_size


def _show_group(store: Store, group: RunGroup, is_only_group: bool) -> None:
    state, title = HistoryState.load(), _format_title(group.title)
    is_expanded = state.expanded_groups.get(group.id, is_only_group)
    badges = [f":gray-badge[{formatting.format_count_with_noun(group.run_count, 'run')}]"]
    badges += [STATUS_STYLES[status].badge for status in group.statuses if status != "ok"]
    badges += [recordings.RECORDING_BADGE] if group.is_recorded else []
    model_label = group.models[0] if len(group.models) == 1 else f"{len(group.models)} models" if group.models else ""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        _show_checkbox(f"Select all of {title}", f"select-group:{group.id}", group.run_ids)
        st.button(
            " ".join([f"**{title}**", *badges]),
            f"open-group:{group.id}",
            icon=":material/expand_more:" if is_expanded else ":material/chevron_right:",
            on_click=state.expanded_groups.update,
            args=[{group.id: not is_expanded}],
            type="tertiary",
            width="stretch",
        )
        _show_run_details(group.kind, model_label, group.totals, group.created)
    if is_expanded:
        with st.container(key=f"group-runs:{group.id}", gap=None):
            rows_container = st.container(gap=None)
            offset = _show_pagination(group.run_count, RUNS_PER_GROUP_PAGE, f"group-page:{group.id}:{group.run_count}")
            with rows_container:
                for run in run_groups.list_group_runs(store, group, offset, RUNS_PER_GROUP_PAGE):
                    _show_run_row(run)


def _show_run_row(run: RunSummary, job_title: str = "") -> None:
    title = _format_title(run.title)
    badges = [STATUS_STYLES[run.status].badge] if run.status != "ok" else []
    badges += [recordings.RECORDING_BADGE] if run.recorded else []
    badges += [":gray-badge[Reused]"] if run.is_reused else []
    # A conversation is titled with the start of its first question, which need not be shown twice.
    has_distinct_job_title = not " ".join(run.title.split()).startswith(" ".join(job_title.split()).removesuffix("…"))
    label = " ".join([*badges, f"**{_format_title(job_title)}** · {title}" if has_distinct_job_title else title])
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        _show_checkbox(f"Select {title}", f"select:{run.id}", [run.id])
        st.button(label, f"open:{run.id}", on_click=open_inspector, args=[run.id], type="tertiary", width="stretch")
        _show_run_details(run.kind, run.model, run.totals, run.created)


def _show_checkbox(label: str, key: str, run_ids: list[str]) -> None:
    def update_selection() -> None:
        selected_ids = HistoryState.load().selected_run_ids
        if st.session_state[key]:
            selected_ids.update(run_ids)
        else:
            selected_ids.difference_update(run_ids)

    st.session_state[key] = HistoryState.load().selected_run_ids.issuperset(run_ids)
    st.checkbox(label, key=key, label_visibility="collapsed", on_change=update_selection)


def _format_title(title: str) -> str:
    return escape_markdown(" ".join(title.split())[:MAX_TITLE_CHARACTERS].strip() or "Untitled run")


def _show_run_details(kind: str, model_label: str, totals: RunTotals, created_timestamp: float) -> None:
    token_counts_text = (
        f"{formatting.format_count(totals.input_tokens)} / {formatting.format_count(totals.output_tokens)}"
    )
    if totals.input_tokens is None and totals.output_tokens is None:
        token_counts_text = formatting.UNKNOWN
    usage_cells = (token_counts_text, formatting.format_cost(totals.cost)) if totals.call_count else ("–", "–")
    cell_texts = (KIND_LABELS[kind], model_label or "–", *usage_cells, formatting.format_timestamp(created_timestamp))
    st.html(_build_detail_columns_html(cell_texts), width="content")


def _build_detail_columns_html(cell_texts: tuple[str, ...]) -> str:
    cells_html = "".join(f'<span title="{text}">{text}</span>' for text in map(escape, cell_texts))
    return replace_surrogates(f'<div class="cells">{cells_html}</div>')
