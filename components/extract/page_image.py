"""The image of a scanned page, with the selected cell's position marked."""

from collections.abc import Sequence

import streamlit as st

from components.extract import editable_table
from turnscope.extraction import page_images
from turnscope.extraction.documents import Document
from turnscope.extraction.grounding.number_parser import Span


def show_page_image(document: Document, selected_spans: Sequence[Span], css_height: str) -> None:
    """Show the page of the first of `selected_spans`, until the user selects another page."""
    pages = document.pages
    span_pages = page_images.find_pages(pages, selected_spans[0]) if selected_spans else []
    page_index = pages.index(span_pages[0]) if span_pages else 0
    if selected_spans and not span_pages:
        st.caption("This value is not on a scanned page. See **Source**.")
    if len(pages) > 1:
        page_index = st.selectbox(
            "Page",
            range(len(pages)),
            page_index,
            lambda index: pages[index].label,
            key=f"extract-page-{document.id}-{selected_spans[:1]}",
            label_visibility="collapsed",
        )
    page = pages[page_index]
    component_data = {
        "label": page.label,
        "image_url": page.image_url,
        "boxes": [list(box) for span in selected_spans for box in page_images.find_boxes(page, span)],
        "height": css_height,
    }
    editable_table.register_component("page_image")(key="extract-page-image", data=component_data)
