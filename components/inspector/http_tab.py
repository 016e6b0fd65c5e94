"""The Wire tab: the requested options beside the HTTP request that was sent, and each raw response."""

import json
from html import escape
from typing import Any

import streamlit as st

from components import presenter_mode
from components.inspector.widgets import show_download_button, show_text
from components.markdown.escaping import escape_markdown
from components.messages import format_json
from turnscope import formatting
from turnscope.inspection import request_diff
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import Attempt, ModelStep
from turnscope.models.protocols import get_history_field

MAX_DISPLAYED_MESSAGES = 12
MAX_VALUE_CHARACTERS = 90


def show_http_tab(step: ModelStep) -> None:
    if not step.url:
        st.caption("Nothing was sent." if step.finished else "Nothing has been sent yet.")
        return
    st.html(_format_diff_table(request_diff.get_differences(step)))
    if not presenter_mode.hide_if_presenting():
        headers_text = "".join(f"\n{name}: {value}" for name, value in step.headers.items())
        st.code(replace_surrogates(f"POST {step.url}{headers_text}"), language=None, wrap_lines=True)
    _show_bodies(step)
    for attempt_number, attempt in enumerate(step.attempts, 1):
        _show_attempt(attempt_number, attempt, len(step.attempts))


def _format_diff_table(differences: list[request_diff.OptionDifference]) -> str:
    rows_html = "".join(map(_format_diff_row, differences))
    return replace_surrogates(
        f'<table class="request-diff"><tr><th>Asked</th><th>Sent</th><th>Difference</th></tr>{rows_html}</table>'
    )


def _format_diff_row(difference: request_diff.OptionDifference) -> str:
    is_count = difference.name == "messages"
    requested_cell = _format_diff_cell(difference.name, difference.requested_value, is_count)
    sent_cell = _format_diff_cell(difference.body_path, difference.sent_value, is_count)
    label = difference.kind.capitalize() + ("." if difference.reason else "")
    return (
        f'<tr class="{difference.kind.replace(" ", "-")}"><td>{requested_cell}</td><td>{sent_cell}</td>'
        f"<td><b>{label}</b> {escape(difference.reason)}</td></tr>"
    )


def _format_diff_cell(name: str, value: Any, is_count: bool) -> str:
    if not name:
        return "–"
    text = f"× {value:,}" if is_count else json.dumps(value, ensure_ascii=False, default=str)
    text = text if len(text) <= MAX_VALUE_CHARACTERS else text[:MAX_VALUE_CHARACTERS] + "…"
    return f"<code>{escape(name)}</code> {escape(text)}"


def _show_bodies(step: ModelStep) -> None:
    history_field = get_history_field(step.body)
    sent_messages = step.body.get(history_field) or []
    requested_messages = [
        {"type": message.type} | message.model_dump(exclude_defaults=True)
        for message in step.messages[-MAX_DISPLAYED_MESSAGES:]
    ]
    requested_column, sent_column = st.columns(2)
    with requested_column:
        st.caption("Asked of LangChain")
        show_text(format_json(request_diff.get_requested_options(step) | {"messages": requested_messages}), "json")
    with sent_column:
        st.caption("Sent to the server")
        show_text(
            format_json(
                step.body | {history_field: sent_messages[-MAX_DISPLAYED_MESSAGES:]} if sent_messages else step.body
            ),
            "json",
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        show_download_button("Download the request", "request.json", lambda: step.request_text)
        if max(len(sent_messages), len(step.messages)) > MAX_DISPLAYED_MESSAGES:
            st.caption(f"Only the last {MAX_DISPLAYED_MESSAGES} messages are shown. The download is the exact request.")


def _show_attempt(attempt_number: int, attempt: Attempt, attempt_count: int) -> None:
    color = "red" if attempt.error else "green" if attempt.http_status == 200 else "gray"
    status_text = f"HTTP {attempt.http_status}" if attempt.http_status else "No response"
    details = ["still open" if attempt.seconds is None else formatting.format_duration(attempt.seconds)]
    if attempt.retry_delay_seconds is not None:
        details.append(f"tried again after {formatting.format_duration(attempt.retry_delay_seconds)}")
    title = f"Attempt {attempt_number} of {attempt_count}" if attempt_count > 1 else "Response"
    st.markdown(f"**{title}** :{color}-badge[{status_text}] :small[{' · '.join(details)}]")
    if not presenter_mode.hide_if_presenting():
        if attempt.error:
            st.caption(escape_markdown(attempt.error[:2000]))
        if attempt.headers:
            show_text("\n".join(f"{name}: {value}" for name, value in attempt.headers.items()), None)
    if attempt.raw_response:
        show_text(attempt.raw_response, None, wrap=False)
        show_download_button("Download the raw events", f"response-{attempt_number}.txt", lambda: attempt.raw_response)
    elif attempt.seconds is None:
        st.caption("The raw events appear when the response ends.")
