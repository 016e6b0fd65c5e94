"""Controls to export, import and play recordings."""

import gzip
import re
from pathlib import Path

import streamlit as st

from components import current_workspace
from components.error_display import show_uncaught_error
from components.markdown.escaping import escape_markdown
from components.request_paste import PasteHandler, show_paste_form
from components.shared_state import SharedQuery, SharedState
from components.url_state import switch_page
from turnscope.errors import UserError
from turnscope.job_registry import validate_job_records
from turnscope.recordings import file_format, playback
from turnscope.storage.records import Job, JobKind

BUNDLED_RECORDINGS_DIRECTORY = Path(__file__).with_name("demo_recordings")
RECORDING_FILE_SUFFIX = ".turnscope.json"
# The example that each page's "Watch a recording" button plays.
FEATURED_EXAMPLES = {"chat": "chain", "tools": "two-sums", "extract": "four-ways", "compare": "three-kinds"}
RECORDING_BADGE = ":violet-badge[:material/movie: Recording]"


def get_bundled_path(kind: str, example_name: str) -> Path:
    return BUNDLED_RECORDINGS_DIRECTORY / kind / f"{example_name}{RECORDING_FILE_SUFFIX}.gz"


def read_bundled_recording(kind: str, example_name: str) -> bytes:
    return gzip.decompress(get_bundled_path(kind, example_name).read_bytes())


def play_bundled_recording(kind: JobKind, example_name: str) -> None:
    try:
        _start_playback(_import_recording(read_bundled_recording(kind, example_name)), is_stepping=False)
    except UserError as error:  # such as a visitor's quota
        st.toast(escape_markdown(str(error)), icon=":material/error:")


def build_file_stem(title: str) -> str:
    return "-".join(re.findall(r"\w+", title))[:60] or "untitled"


def show_export_button(job: Job) -> None:
    workspace = current_workspace.get_current_workspace()
    st.download_button(
        "Export",
        lambda: file_format.export_recording(workspace, job.id),
        build_file_stem(job.title) + RECORDING_FILE_SUFFIX,
        "application/json",
        key=f"export:{job.id}",
        icon=":material/download:",
        help="Save this as a recording: one file, with no keys in it, that plays anywhere without a model.",
        on_click="ignore",
    )


def show_import_buttons(kind: JobKind, on_paste: PasteHandler | None = None) -> None:
    """Show the buttons that play this page's bundled recording and import a recording file or a pasted request."""
    watch_clicked = st.button(
        "Watch a recording",
        icon=":material/movie:",
        help="A real run of the built-in model. It needs no model and no network.",
    )
    with st.popover("Import", icon=":material/upload:"):
        if on_paste:
            show_paste_form(on_paste)
        uploaded_file = st.file_uploader("A recording that Turnscope exported", type="json", key=f"import:{kind}")
        error_placeholder = st.empty()
    if watch_clicked:
        play_bundled_recording(kind, FEATURED_EXAMPLES[kind])
    elif uploaded_file:
        try:
            _switch_to_job(_import_recording(uploaded_file.getvalue()))
        except UserError as error:
            with error_placeholder:
                show_uncaught_error(error)
            if SharedState.load().rejected_file_id != uploaded_file.file_id:  # a rerun can close the popover
                SharedState.load().rejected_file_id = uploaded_file.file_id
                st.toast(escape_markdown(str(error)), icon=":material/error:", duration="long")


def _import_recording(recording_bytes: bytes) -> Job:
    return file_format.import_recording_once(
        current_workspace.get_current_workspace(), recording_bytes, validate_job_records
    )


def _start_playback(job: Job, is_stepping: bool) -> None:
    try:
        _switch_to_job(playback.start_playback(current_workspace.get_current_workspace(), job, is_stepping))
    except UserError as error:  # such as a visitor's limit
        st.toast(escape_markdown(str(error)), icon=":material/error:")


def _switch_to_job(job: Job) -> None:
    switch_page(f"pages/{job.kind}.py", {"job": [job.id], "model": SharedQuery.from_url().models})


def show_recording_bar(job: Job, branch_label: str = "") -> None:
    """Show the badge and playback controls if `job` is a recording. Playback also shows the plain `branch_label`."""
    if not job.recorded:
        return
    workspace, player = current_workspace.get_current_workspace(), playback.get_player(job.id)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="recording-bar"):
        note = ":gray[No model is called. What you add is live.]"
        if player and branch_label:
            note = f":material/fork_right: **{escape_markdown(branch_label)}**"
        st.markdown(f"{RECORDING_BADGE} {note}", width="stretch", wrap=False)
        if not player:
            if st.button("Play", icon=":material/play_arrow:", size="small"):
                _start_playback(job, is_stepping=False)
            if st.button("Step by step", icon=":material/skip_next:", size="small"):
                _start_playback(job, is_stepping=True)
            return
        if player.is_stepping:
            st.button("Next step", on_click=player.advance, args=[True], shortcut="N", type="primary", size="small")
            st.button("Play on", on_click=player.advance, args=[False], size="small")
        else:
            st.empty()  # keeps the element count constant; otherwise a stale last button remains while the page polls
            st.button("Pause", icon=":material/pause:", on_click=player.pause, size="small")
        st.button("Go live from here", on_click=workspace.worker.stop, args=[job.id], size="small")
