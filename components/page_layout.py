"""Configuration shared by every page: the logo, the favicon and the base style sheet."""

import streamlit as st

from components.styles import add_stylesheet, read_asset

LOGO_SVG = read_asset("logo.svg")
# An input commits its value when it loses focus, which closing its popover with Escape would skip.
COMMIT_ON_ESCAPE_SCRIPT = """<script>
window.commitOnEscape ??= event => {
    if (event.key === "Escape" && event.target.closest?.("[data-testid=stPopoverBody]")) event.target.blur()
};
addEventListener("keydown", window.commitOnEscape, true)
</script>"""


def configure_page() -> None:
    # Without an explicit favicon, the browser would fetch the page's Material icon from Google.
    st.set_page_config(page_icon=LOGO_SVG, layout="wide")
    st.logo(LOGO_SVG, size="large")
    add_stylesheet("frame.css")
    st.container(key="page-scripts").html(COMMIT_ON_ESCAPE_SCRIPT, unsafe_allow_javascript=True)
