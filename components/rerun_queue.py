"""Delays each request from the browser until the widget callbacks of the previous one have returned.

Streamlit stops the running script as soon as the next request arrives, even in the middle of a callback, and does not
call that callback again. A value that is typed just before a click would be lost. Streamlit has no public hook for
this, so this module depends on the minor version in requirements.txt.
"""

import asyncio
from collections import deque

from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.runtime.app_session import AppSession
from streamlit.runtime.scriptrunner_utils.script_run_context_attr import SCRIPT_RUN_CONTEXT_ATTR_NAME

POLL_INTERVAL_SECONDS = 0.005

_requests_by_session: dict[AppSession, deque[ClientState | None]] = {}


def install_rerun_queue() -> None:
    AppSession._handle_rerun_script_request = _enqueue_request  # type: ignore[method-assign, assignment]


def _enqueue_request(session: AppSession, client_state: ClientState | None = None) -> None:
    requests = _requests_by_session.setdefault(session, deque())
    requests.append(client_state)
    if len(requests) == 1:
        _dispatch_requests(session)


def _dispatch_requests(session: AppSession) -> None:
    requests = _requests_by_session.pop(session)
    while requests and not _is_running_callbacks(session):
        session.request_rerun(requests.popleft())
    if requests:
        _requests_by_session[session] = requests
        asyncio.get_running_loop().call_later(POLL_INTERVAL_SECONDS, _dispatch_requests, session)


def _is_running_callbacks(session: AppSession) -> bool:
    """Return whether the session has a script run that has not reached the script's first line."""
    thread = session._scriptrunner._script_thread if session._scriptrunner else None
    context = getattr(thread, SCRIPT_RUN_CONTEXT_ATTR_NAME, None)
    return thread is not None and thread.is_alive() and not (context and context.has_script_started)
