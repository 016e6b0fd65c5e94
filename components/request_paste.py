"""The form in the Import popover that opens a pasted request."""

import secrets
from collections.abc import Callable, Iterable

import streamlit as st

from components.markdown.escaping import escape_markdown
from turnscope.errors import UserError
lazy from turnscope.request_parsing.parsed_request import ParsedRequest
lazy from turnscope.request_parsing.pasted_request import parse_pasted_request

# Takes the request and an idempotency key, and returns the names of the options that the page does not apply.
type PasteHandler = Callable[[ParsedRequest, str], Iterable[str]]

REQUEST_INPUT_KEY, ERROR_MESSAGE_KEY = "pasted-request", "pasted-request-error"
FORM_WIDTH_PIXELS = 520
MAX_LISTED_FIELDS = 12


def show_paste_form(open_request: PasteHandler) -> None:
    with st.form("paste-request", border=False, width=FORM_WIDTH_PIXELS):
        st.text_area(
            "A request body, a curl command or a Python list of messages",
            key=REQUEST_INPUT_KEY,
            height=110,
            placeholder='[SystemMessage("Be brief."), {"role": "user", "content": "Hi"}]',
        )
        if error_message := st.session_state.pop(ERROR_MESSAGE_KEY, None):
            st.error(escape_markdown(error_message), icon=":material/error:")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.form_submit_button(
                "Open request",
                type="primary",
                on_click=_submit_pasted_request,
                args=[open_request, secrets.token_hex(8)],
            )
            st.caption("Nothing is run or sent. The URL and API key are discarded.")


def _submit_pasted_request(open_request: PasteHandler, idempotency_key: str) -> None:
    try:
        request = parse_pasted_request(st.session_state[REQUEST_INPUT_KEY])
        omitted_names = [*open_request(request, idempotency_key), *request.unsupported_fields]
    except UserError as error:
        st.session_state[ERROR_MESSAGE_KEY] = str(error)
        return
    st.session_state[REQUEST_INPUT_KEY] = ""
    if omitted_names:
        names_text = ", ".join(name[:40] for name in omitted_names[:MAX_LISTED_FIELDS])
        suffix = ", …" if len(omitted_names) > MAX_LISTED_FIELDS else "."
        st.toast(escape_markdown(f"Not imported: {names_text}{suffix}"), icon=":material/info:", duration="long")
