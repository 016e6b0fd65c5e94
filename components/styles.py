"""Loads the style sheets and scripts under components/."""

import functools
from pathlib import Path

import streamlit as st


@functools.cache
def read_asset(path: str) -> str:
    """Return the text of a file under components/, such as "compare/table.js"."""
    return (Path(__file__).parent / path).read_text(encoding="utf-8")


def add_stylesheet(path: str) -> None:
    """Add a style sheet, such as "tools/page.css", to the page."""
    st.html(f"<style>{read_asset(path)}</style>")
