"""Turnscope's entry point: `streamlit run app.py`, or the `turnscope` command."""

import streamlit as st
from starlette.middleware import Middleware

from components import app_lifecycle, inspector, page_layout, presenter_mode
from components.error_display import show_uncaught_error
from turnscope.server.api_routing import ApiRoutingMiddleware
from turnscope.server.middleware import HostValidationMiddleware
from turnscope.server.owner_link import OwnerLinkMiddleware
from turnscope.server.session_cookie import SessionCookieMiddleware

# These import the engine, and the server starts sooner without it.
lazy from components.history import langsmith
lazy from components.shared_state import SharedState


def main() -> None:
    page_layout.configure_page()
    page = st.navigation(
        [
            st.Page("pages/chat.py", title="Chat", icon=":material/forum:", default=True),
            st.Page("pages/tools.py", title="Tools", icon=":material/build:"),
            st.Page("pages/extract.py", title="Extract", icon=":material/table_view:"),
            st.Page("pages/compare.py", title="Compare", icon=":material/grid_view:"),
            st.Page("pages/history.py", title="History", icon=":material/history:"),
            st.Page("pages/models.py", title="Models", icon=":material/memory:"),
        ],
        position="top",
    )
    st.set_page_config(page_title=f"{page.title} · Turnscope")
    SharedState.load().script_run_count += 1
    presenter_mode.show_presenter_toggle()
    try:
        langsmith.show_tracing_notice()
        inspector.show_inspector()
        page.run()
    finally:
        app_lifecycle.preload_slow_modules()


# Given a script in place of a function, Streamlit would serve a cold deep link from pages/ without running it.
app = st.App(
    main,
    middleware=[
        Middleware(HostValidationMiddleware, get_bound_address=app_lifecycle.get_bind_address),
        Middleware(ApiRoutingMiddleware, api_app=app_lifecycle.serve_api_request),
        Middleware(OwnerLinkMiddleware),
        Middleware(SessionCookieMiddleware),
    ],
    lifespan=app_lifecycle.lifespan,
    on_script_error=show_uncaught_error,
)
