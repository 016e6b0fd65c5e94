"""The Chat page with no conversation open, which is also the app's start screen."""

from functools import partial

import streamlit as st

from components.chat import actions
from components.chat.examples import EXAMPLES, run_example
from components.examples import show_example_launcher
from turnscope.errors import UserError


def show_heading() -> None:
    st.title("See what a chat model really does", anchor=False)
    st.markdown("Send a message or pick an example. **Inspect** opens any reply, down to the bytes on the wire.")


def show_entry_points() -> None:
    """Show the examples and recordings. Call it after the model picker, which selects the default model."""
    run_once = partial(run_example, actions.create_submission_token())
    show_example_launcher("chat", EXAMPLES, run_once, _has_usable_model(), actions.open_pasted_request)


def _has_usable_model() -> bool:
    try:
        actions.get_selected_model()
    except UserError:
        return False
    return True
