"""Built-in model downloads: the first-visit offer and the progress bar."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import streamlit as st

from components.markdown.escaping import escape_markdown
from turnscope.errors import UserError
from turnscope.models.builtin import catalog, downloads
from turnscope.models.builtin.catalog import BuiltinModel

POLL_INTERVAL_SECONDS = 0.5


def format_download_size(model: BuiltinModel) -> str:
    if not (byte_count := model.download_bytes):
        return "size unknown"
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


@st.cache_resource(show_spinner=False)
def _fetch_recommended_model() -> Future[BuiltinModel]:
    """Query the model hub in a thread, so that the page does not block."""
    return ThreadPoolExecutor(1).submit(downloads.get_recommended_model)


def show_builtin_offer(select_model: Callable[[str], None]) -> None:
    """Offer a built-in model to a user who has none. `select_model` receives its name when the download starts."""

    def download_and_select(model_name: str) -> None:
        downloads.start_download(model_name)
        select_model(f"builtin:{model_name}")

    recommendation_future = _fetch_recommended_model()
    with st.card("Start with a model that runs on this computer", icon=":material/rocket_launch:", height="content"):
        if not recommendation_future.done():
            _rerun_when_done(recommendation_future.done, "Asking the model hub what it has…")
            return
        description_placeholder, button_row = st.empty(), st.container(horizontal=True, vertical_alignment="center")
        try:
            recommended_model = recommendation_future.result()
        except UserError as error:
            description_placeholder.markdown(
                f":orange[:material/cloud_off:] {escape_markdown(str(error))} **Recordings** play with no network."
            )
            button_row.button("Try again", icon=":material/refresh:", on_click=_fetch_recommended_model.clear)
        else:
            description_placeholder.markdown(
                f"**{recommended_model.name}** needs no key and no account, and once fetched no network. "
                f"{recommended_model.description}"
            )
            label = f"Download {recommended_model.name} ({format_download_size(recommended_model)})"
            button_row.button(
                label,
                icon=":material/download:",
                type="primary",
                on_click=download_and_select,
                args=[recommended_model.name],
            )
            small_model = catalog.get_model("smollm2-360m")
            if recommended_model.download_bytes != small_model.download_bytes:
                button_row.button(
                    f"Smaller: {small_model.name} ({format_download_size(small_model)})",
                    help=small_model.description,
                    on_click=download_and_select,
                    args=[small_model.name],
                )
        button_row.page_link(
            "pages/models.py", label="Or use OpenAI, Claude, Gemini, Ollama or your own server", icon=":material/key:"
        )


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _rerun_when_done(is_done: Callable[[], bool], message: str) -> None:
    if is_done():
        st.rerun()
    st.caption(message)


def show_download_card(model_name: str) -> None:
    model = catalog.get_model(model_name)
    with st.card(
        escape_markdown(f"{model.name} is not on this computer yet"), icon=":material/download:", height="content"
    ):
        st.caption(model.description)
        show_download_control(model, primary=True)


def show_download_control(model: BuiltinModel, primary: bool = False) -> None:
    """Draw a download button or, during the download, a progress bar with Cancel."""
    download = downloads.get_download(model.name)
    if download and not download.finished:
        _show_progress(model.name)
        return
    has_failed = download and download.error and not download.cancelled
    if download and has_failed:
        st.error(escape_markdown(download.error or ""), icon=":material/error:")
    st.button(
        "Try again" if has_failed else f"Download ({format_download_size(model)})",
        key=f"download:{model.name}",
        icon=":material/download:",
        type="primary" if primary else "secondary",
        size=None if primary else "small",
        on_click=_start_download,
        args=[model.name],
    )


def _start_download(model_name: str) -> None:
    downloads.start_download(model_name)


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _show_progress(model_name: str) -> None:
    download = downloads.get_download(model_name)
    if download is None or download.finished:
        st.rerun()
    downloaded_bytes, total_bytes = download.completed_bytes, download.total_bytes
    progress_text = f": {downloaded_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB" if total_bytes else "…"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(min(downloaded_bytes / total_bytes, 1.0) if total_bytes else 0.0, download.phase + progress_text)
        st.button("Cancel", key=f"cancel:{model_name}", on_click=download.cancel)
