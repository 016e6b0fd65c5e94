"""Quick start: one conversation with several models at once, each keeping its own history."""

import streamlit as st

from components import error_display
from components.compare import answer_cards, column_picker, job_actions, toolbar
from components.compare.answer_diff import show_differences
from components.compare.answer_metrics import show_conversation_totals
from components.compare.answer_setup import MAX_DISPLAYED_MESSAGES, format_settings
from components.compare.examples import EXAMPLES
from components.compare.live_answers import stream_answers
from components.compare.page_state import CompareQuery, OpenComparison
from components.compare.voting import show_voting
from components.examples import show_example_notice
from components.markdown.escaping import escape_markdown
from components.markdown.placeholders import reset_placeholder
from components.messages import show_messages
from components.run_transfer import TransferredRun
from turnscope.comparison import continuation, suite_conversion
from turnscope.comparison.job_data import Cell, ComparisonJobData
from turnscope.comparison.suite import Column, SuiteSource
from turnscope.comparison.voting import get_next_ballot
from turnscope.formatting import format_count_with_noun

PROMPT_INPUT_KEY = "compare-input"
MAX_DISPLAYED_TURNS = 4


def show_first_prompt_input(are_models_ready: bool) -> None:
    st.chat_input(
        "Type a prompt to see the answers side by side",
        key=PROMPT_INPUT_KEY,
        disabled=not are_models_ready,
        on_submit=_send_prompt,
        args=[None],
    )


def show_transferred_run(transferred_run: TransferredRun, are_models_ready: bool) -> None:
    suite_source = suite_conversion.build_suite_from_model_call(transferred_run.run, transferred_run.step)
    st.button(
        "Send to these models",
        icon=":material/send:",
        type="primary",
        disabled=not are_models_ready,
        on_click=error_display.capture_callback_errors(_start_conversation),
        args=[suite_source],
    )
    notes = [f"{format_count_with_noun(len(transferred_run.messages), 'message')} from another page."]
    if tool_names := [tool["function"]["name"] for tool in transferred_run.tools]:
        notes.append(f"Tools: {', '.join(tool_names)}. Your own give only the results that they gave there.")
    if settings_text := " · ".join(format_settings(transferred_run.settings.model_dump(exclude_defaults=True))):
        notes.append(f"Unless a column sets them: {settings_text}.")
    if "response_format" in transferred_run.step.options:
        notes.append("The response format is left behind: a suite's extraction cases compare those.")
    st.caption(escape_markdown(" ".join(notes)))
    show_messages(transferred_run.messages[-MAX_DISPLAYED_MESSAGES:])


def show_conversation(comparison: OpenComparison) -> None:
    job, is_running = comparison.job, comparison.is_running
    last_turn_index = (
        _get_latest_turn_index(comparison) if is_running and job.recorded else len(comparison.suite.cases) - 1
    )
    with st.container(gap="xsmall", key="conversation-heading"):
        toolbar.show_toolbar(comparison)
        error_display.show_captured_error()
    st.chat_input(
        "Go on with every model", key=PROMPT_INPUT_KEY, disabled=is_running, on_submit=_send_prompt, args=[comparison]
    )
    query = CompareQuery.from_url()
    first_turn_index = 0 if query.turns == "all" or query.run_id else max(0, last_turn_index + 1 - MAX_DISPLAYED_TURNS)
    # A streaming script does not finish, so Streamlit would not remove stale elements.
    with (reset_placeholder(st.empty()) if is_running else st.empty()).container(key="compare-body"):
        show_example_notice(EXAMPLES, comparison.job_data.example)
        if not is_running and query.view == "vote":
            st.button(
                "Back to the conversation", icon=":material/arrow_back:", on_click=CompareQuery(view=None).update_url
            )
            show_voting(comparison)
            return
        if first_turn_index:
            st.button("Show earlier turns", type="tertiary", on_click=CompareQuery(turns="all").update_url)
        for turn_index in range(first_turn_index, last_turn_index + 1):
            show_messages(comparison.suite.cases[turn_index].messages[-MAX_DISPLAYED_MESSAGES:])
            live_answers = answer_cards.show_answer_cards(
                comparison, turn_index, is_live=is_running and turn_index == last_turn_index
            )
            if not (is_running and turn_index == last_turn_index):
                show_differences(comparison, turn_index)
        if not is_running:
            show_conversation_totals(comparison)
            _show_turn_actions(comparison, last_turn_index)
    if is_running:
        stream_answers(
            comparison, live_answers, lambda: job.recorded and _get_latest_turn_index(comparison) > last_turn_index
        )


def _get_latest_turn_index(comparison: OpenComparison) -> int:
    live_cells = (Cell.from_key(run.key) for run in comparison.workspace.worker.list_active_runs(comparison.job.id))
    return max((cell.case_index for cell in [*comparison.result_index.cells, *live_cells] if cell), default=0)


def _show_turn_actions(comparison: OpenComparison, last_turn_index: int) -> None:
    result_index = comparison.result_index
    with st.container(horizontal=True, vertical_alignment="center"):
        if retryable_cells := [
            cell
            for cell in [*result_index.get_unfinished_cells(), *result_index.get_retryable_cells()]
            if cell.case_index == last_turn_index
        ]:
            label, retry_callback = (
                f"Ask {len(retryable_cells)} again",
                error_display.capture_callback_errors(_run_turn),
            )
            st.button(
                label,
                icon=":material/refresh:",
                on_click=retry_callback,
                args=[comparison, comparison.job_data.suite, retryable_cells],
            )
        if comparison.job_data.votes or get_next_ballot(result_index):
            st.button("Vote blind", icon=":material/how_to_vote:", on_click=CompareQuery(view="vote").update_url)
        is_editing = st.toggle("Change the columns", key="compare-change")
        if comparison.job.recorded:
            model_names = dict.fromkeys(column.model for column in _get_next_columns(comparison))
            st.caption(escape_markdown(f"The next turn is live, with {', '.join(model_names)}."), width="content")
    if is_editing:
        with answer_cards.create_card_row(len(comparison.job_data.columns), "card-row-columns"):
            for index, (label, column) in enumerate(
                zip(comparison.job_data.labels, _get_next_columns(comparison), strict=True)
            ):
                with st.container(gap="xxsmall"):
                    st.markdown(f"**{escape_markdown(label)}**")
                    column_picker.show_column_controls(f"column:{comparison.job.id}:{index}", column, with_model=True)


def _get_next_columns(comparison: OpenComparison) -> list[Column]:
    """Return the next turn's columns. The selected models replace a recording's, which may be unavailable."""
    columns, selected_columns = comparison.job_data.columns, column_picker.get_selected_columns()
    if (
        selected_columns
        and comparison.job.recorded
        and all(run.recorded for run in comparison.result_index.runs.values())
    ):
        columns = [
            column.model_copy(update={"model": selected_columns[index % len(selected_columns)].model})
            for index, column in enumerate(columns)
        ]
    return [
        column_picker.load_column_draft(f"column:{comparison.job.id}:{index}", column)
        for index, column in enumerate(columns)
    ]


def _start_conversation(suite_source: SuiteSource) -> None:
    job_data = ComparisonJobData(
        suite=suite_source, columns=column_picker.get_selected_columns(with_template=False), conversation=True
    )
    job_actions.start_and_open_comparison(job_data)


def _run_turn(comparison: OpenComparison, suite_source: SuiteSource, cells: list[Cell]) -> None:
    job_data = comparison.job_data.model_copy(update={"suite": suite_source, "columns": _get_next_columns(comparison)})
    job_actions.run_cells(comparison, cells, job_data)
    CompareQuery(view=None).update_url()


def _send_prompt(comparison: OpenComparison | None) -> None:
    prompt = st.session_state[PROMPT_INPUT_KEY]
    with error_display.capture_user_error(chat_input_key=PROMPT_INPUT_KEY):
        if comparison:
            suite_source, cells = continuation.build_next_turn(comparison.workspace, comparison.job.id, prompt)
            _run_turn(comparison, suite_source, cells)
        else:
            _start_conversation({"name": "Side by side", "cases": [{"prompt": prompt}]})
