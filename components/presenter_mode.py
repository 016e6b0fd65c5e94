"""Presenter mode: large text, no navigation, and no URLs on screen. It persists across pages."""

import streamlit as st

from components.styles import read_asset

# app.py imports this module, and the server starts sooner without Pydantic.
lazy from components.shared_state import SharedQuery, SharedState


def show_presenter_toggle() -> None:
    is_in_url = SharedQuery.from_url().present is not None
    is_presenting = SharedState.load().is_presenting = is_in_url or is_enabled()
    if is_presenting and not is_in_url:
        SharedQuery(present="1").update_url()
    # Always emit one element, so that toggling does not change the positions of later elements.
    st.html(f"<style>{read_asset('presenter.css') if is_presenting else ''}</style>")
    st.button(
        "Leave presenter view" if is_presenting else "Present",
        key="presenter",
        icon=":material/close_fullscreen:" if is_presenting else ":material/co_present:",
        type="tertiary",
        shortcut="Alt+P",
        on_click=_toggle_presenter_mode,
    )


def is_enabled() -> bool:
    return SharedState.load().is_presenting


def hide_if_presenting() -> bool:
    """In presenter mode, draw a "hidden" caption and return True: the caller must then omit its URLs.

    Hiding them with CSS would take effect too late.
    """
    if is_enabled():
        st.caption(":material/visibility_off: Hidden in presenter view")
    return is_enabled()


def _toggle_presenter_mode() -> None:
    SharedState.load().is_presenting = not is_enabled()
    SharedQuery(present=None).update_url()
