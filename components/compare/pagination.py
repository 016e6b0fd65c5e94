"""Pagination whose page number is stored in the URL."""

import math
from typing import NamedTuple

import streamlit as st

from components.compare.page_state import CompareQuery, get_number_in_range


class Page(NamedTuple):
    number: int
    page_count: int
    item_slice: slice


def get_page(item_count: int, page_size: int) -> Page:
    page_count = max(1, math.ceil(item_count / page_size))
    page_number = get_number_in_range(CompareQuery.from_url().page_number, page_count) or 1
    return Page(page_number, page_count, slice((page_number - 1) * page_size, page_number * page_size))


def show_pagination(page: Page) -> None:
    if page.page_count > 1:
        key = f"compare-page:{page.number}:{page.page_count}"
        st.pagination(
            page.page_count,
            default=page.number,
            key=key,
            on_change=lambda: CompareQuery(page_number=st.session_state[key]).update_url(),
        )
