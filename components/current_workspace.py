"""Selects the session's workspace: the owner's, or a visitor workspace in shared mode."""

import streamlit as st
from streamlit import config as server_options

from components import app_lifecycle
from components.shared_state import SharedState
from turnscope.server import session_cookie
from turnscope.server.owner_link import OWNER_CREDENTIALS
from turnscope.workspaces.visitor_workspace import get_visitor_workspace
from turnscope.workspaces.workspace import Workspace, get_owner_workspace

OWNER_LINK_HINT = "Open the owner link that Turnscope printed in its terminal."


def is_shared_mode() -> bool:
    return get_owner_workspace().config.shared or app_lifecycle.is_public()


def is_owner() -> bool:
    """Return whether this browser has opened the owner link. In shared mode every browser is a visitor."""
    return not is_shared_mode() and OWNER_CREDENTIALS.has_owner_cookie(st.context.cookies)


def get_current_workspace() -> Workspace:
    owner_workspace = get_owner_workspace()
    config = owner_workspace.config
    if not is_shared_mode():
        return owner_workspace
    if st.get_option("server.maxUploadSize") != config.limits.upload_mb:
        server_options.set_option("server.maxUploadSize", config.limits.upload_mb)
    token = session_cookie.get_token(st.context.cookies) or _get_fallback_token()
    return get_visitor_workspace(owner_workspace, token)


def _get_fallback_token() -> str:
    """Return a token for a request whose cookie a proxy dropped. Its workspace lasts as long as the browser tab."""
    state = SharedState.load()
    state.fallback_visitor_token = state.fallback_visitor_token or session_cookie.generate_token()
    return state.fallback_visitor_token
