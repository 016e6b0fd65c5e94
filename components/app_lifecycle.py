"""The app's bind address and startup tasks."""

import contextlib
import functools
import gc
import importlib
import os
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Iterable

import streamlit as st
from starlette.types import Receive, Scope, Send

from components.rerun_queue import install_rerun_queue
from turnscope.environment import load_environment
from turnscope.lazy_packages import import_with_deferred_models, make_imports_lazy
from turnscope.network_addresses import is_loopback
from turnscope.server import middleware
from turnscope.server.owner_link import OWNER_CREDENTIALS
lazy from turnscope.proxy import app_endpoint

PAGE_LOAD_DELAY_SECONDS = 0.6
SERVING_GC_THRESHOLD = 2000  # Python's default. The `turnscope` command raises it while modules load.
# Modules that the first page imports. st.logo imports the last two.
FIRST_PAGE_MODULES = ("components.chat.conversation", "components.chat.input_bar", "numpy", "PIL.Image")
# In order of first use.
SLOW_MODULES = (
    "langchain_openai.chat_models.base",
    "turnscope.chat.chain",
    "langsmith.address",
    "langchain_core.tracers.context",
    "langchain_core.tracers.langchain",
    "langchain_core.messages.block_translators",
    "aiohttp",
    "markdown_it",
    "langchain_ollama",
    "langchain_deepseek",
    "pandas",
    "pyarrow",
)


def get_bind_address() -> str:
    return str(st.get_option("server.address") or "0.0.0.0")


def is_public() -> bool:
    """Return whether other machines can reach the app."""
    # An extra allowed host implies a reverse proxy that admits other users, even if the app listens on loopback.
    return (
        not is_loopback(get_bind_address())
        or middleware.REMOTE_CONNECTION_EVENT.is_set()
        or bool(os.environ.get("TURNSCOPE_ALLOWED_HOSTS"))
    )


def get_app_url() -> str:
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    host = middleware.format_url_host(get_bind_address())
    return f"{scheme}://{host}:{st.get_option('server.port')}/{st.get_option('server.baseUrlPath').strip('/')}"


async def serve_api_request(scope: Scope, receive: Receive, send: Send) -> None:
    await app_endpoint.serve_app_request(is_public(), scope, receive, send)


@contextlib.asynccontextmanager
async def lifespan(_app: st.App) -> AsyncIterator[None]:
    load_environment()
    make_imports_lazy()
    install_rerun_queue()
    # A reply chunk passes through three threads, and by default each can wait 5 ms for the GIL per other thread.
    sys.setswitchinterval(0.001)
    threading.Thread(target=_import_modules, args=[FIRST_PAGE_MODULES], daemon=True).start()  # during page load
    url = get_app_url()
    print(f"Turnscope is at {url} (Ctrl+C stops it)", flush=True)
    if not is_public():
        OWNER_CREDENTIALS.publish_link(url)
        url = OWNER_CREDENTIALS.link
    if not st.get_option("server.headless"):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    yield


@functools.cache
def preload_slow_modules() -> None:
    """Import the slow libraries after the first paint, so that the first message does not wait for them."""
    run_after_page_load(_import_slow_modules)


def run_after_page_load(task: Callable[[], object]) -> None:
    """Run `task` in a thread, after a delay in which the browser fetches the page's scripts."""
    timer = threading.Timer(PAGE_LOAD_DELAY_SECONDS, task)
    timer.daemon = True
    timer.start()


def _import_modules(module_names: Iterable[str]) -> None:
    for module_name in module_names:
        importlib.import_module(module_name)


def _import_slow_modules() -> None:
    import_with_deferred_models("langsmith.run_helpers")
    _import_modules(SLOW_MODULES)
    # Modules are never freed. Freezing excludes them from later garbage collections, which would stall a stream.
    gc.collect()
    gc.freeze()
    gc.set_threshold(SERVING_GC_THRESHOLD)
