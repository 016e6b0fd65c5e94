"""Rendering of model output: Markdown, code, tables and maths are formatted, and everything else is verbatim."""

import functools

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components.markdown.segments import Element, normalize_markdown, split_segments


def show_markdown(text: str) -> None:
    container = st.container()
    for element in build_elements(text):
        show_element(container, element)


@functools.lru_cache(maxsize=256)
def build_elements(text: str) -> tuple[Element, ...]:
    return tuple(segment.build_element() for segment in split_segments(normalize_markdown(text)))


def show_element(container: DeltaGenerator, element: Element) -> None:
    if element.language is None:
        container.markdown(element.body, anchors=False)
    else:
        container.code(element.body, language=element.language or None)
