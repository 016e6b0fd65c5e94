"""Error messages that a page shows instead of a traceback."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from components.markdown.escaping import escape_markdown
from turnscope.errors import UserError

# app.py imports this module, and the server starts sooner without Pydantic.
lazy from components.shared_state import SharedState

UNEXPECTED_ERROR_MESSAGE = (
    "Sorry, something went wrong in Turnscope. Reload the page to try again. The details are in the app's log."
)


def show_uncaught_error(error: Exception) -> bool:
    """Show an error that a page, fragment or callback raised. Streamlit has already logged it."""
    st.error(
        escape_markdown(str(error)) if isinstance(error, UserError) else UNEXPECTED_ERROR_MESSAGE,
        icon=":material/error:",
    )
    return True


@contextmanager
def capture_user_error(chat_input_key: str | None = None) -> Iterator[None]:
    """Store a callback's UserError for `show_captured_error`. Uncaught, it would replace the whole page.

    On an error, the text of the chat input with `chat_input_key` is restored.
    """
    try:
        yield
    except UserError as error:
        set_captured_error(str(error))
        if chat_input_key:
            st.session_state[chat_input_key] = st.session_state[chat_input_key]


def capture_callback_errors[**P](callback: Callable[P, object]) -> Callable[P, None]:
    """Decorate `callback` so that it runs inside `capture_user_error`."""

    @functools.wraps(callback)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        with capture_user_error():
            callback(*args, **kwargs)

    return wrapper


def set_captured_error(error_message: str) -> None:
    """Store `error_message` for the next call of `show_captured_error`."""
    SharedState.load().error_message = error_message


def has_captured_error() -> bool:
    return SharedState.load().error_message is not None


def show_captured_error() -> None:
    placeholder = st.empty()
    state = SharedState.load()
    error_message, state.error_message = state.error_message, None
    if error_message:
        placeholder.error(escape_markdown(error_message), icon=":material/error:")
