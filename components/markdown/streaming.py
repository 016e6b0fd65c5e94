"""Rendering of streaming text. The cost of a frame, on the server and in the browser, is independent of text length."""

import math
import os
import time
from collections.abc import Callable

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components.current_workspace import get_current_workspace
from components.markdown.long_block import LongBlock
from components.markdown.placeholders import SENT_ELEMENT_COUNT, PlaceholderList, reset_placeholder
from components.markdown.segments import (
    LONG_BLOCK_LENGTH,
    TARGET_SEGMENT_LENGTH,
    Segment,
    count_final_segments,
    normalize_markdown,
    split_segments,
)
from components.shared_state import SharedState

FRAME_INTERVAL_SECONDS = 0.04
# The browser gives no backpressure signal, so a frame allows this much time for each element that it sends.
ELEMENT_RENDER_SECONDS = 0.015
MAX_FRAME_INTERVAL_SECONDS = 0.3
SHARED_CPU_FRAME_INTERVAL_SECONDS = 0.25
MAX_SHARED_CPU_COUNT = 4
MIN_POLL_INTERVAL_SECONDS = 0.004
# The maximum delay before an idle render loop handles a click.
IDLE_POLL_INTERVAL_SECONDS = 0.05
FIRST_CHUNK_TIMEOUT_SECONDS = 0.06
# Time for the browser to paint the text before it receives more elements.
PAINT_DELAY_SECONDS = 0.03
# The browser mounts a new page's controls at low priority, and restarts that work for every frame. A slow one that
# loads the page in the middle of a stream would never show Stop. A rerun mounts the controls at normal priority.
MOUNT_RERUN_DELAYS_SECONDS = (2, 4, 12)

type Condition = Callable[[], bool]
type WaitForChange = Callable[[float], object]


def wait_for_first_chunk(render: Callable[[], object], has_started: Condition, wait_for_change: WaitForChange) -> None:
    """Render a new reply's first chunk before the rest of the page, whose rendering would delay the request."""
    deadline = time.monotonic() + FIRST_CHUNK_TIMEOUT_SECONDS
    while not has_started() and (remaining_seconds := deadline - time.monotonic()) > 0:
        wait_for_change(remaining_seconds)
    if has_started():
        render()
        time.sleep(PAINT_DELAY_SECONDS)


def render_until_done(
    render: Callable[[], object],
    is_done: Condition,
    wait_for_change: WaitForChange,
    has_final_chunk: Condition | None = None,
) -> None:
    """Call `render` after each change until `is_done()`, and once more after that. A page calls this last.

    `wait_for_change(timeout)` blocks until there is a change since it last returned, and returns False on timeout.
    Frames are FRAME_INTERVAL_SECONDS apart, except that these render immediately: a change after an idle period, the
    final chunk (`has_final_chunk`), and completion, which comes later because it waits for the store.
    """
    if has_final_chunk and not is_done():
        render_until_done(render, lambda: is_done() or has_final_chunk(), wait_for_change)
        time.sleep(PAINT_DELAY_SECONDS)
    mount_rerun_time = time.monotonic() + _get_mount_rerun_delay()
    while not is_done():
        if time.monotonic() > mount_rerun_time:
            SharedState.load().mount_rerun_count += 1
            st.rerun()
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        SENT_ELEMENT_COUNT.set(0)
        render()
        # A frame that sent no elements, such as the one before the first token, does not delay the next.
        frame_interval = poll_interval = MIN_POLL_INTERVAL_SECONDS
        if SENT_ELEMENT_COUNT.get() and _is_model_using_every_core():
            frame_interval, poll_interval = SHARED_CPU_FRAME_INTERVAL_SECONDS, IDLE_POLL_INTERVAL_SECONDS
        elif SENT_ELEMENT_COUNT.get():
            frame_interval = max(FRAME_INTERVAL_SECONDS, SENT_ELEMENT_COUNT.get() * ELEMENT_RENDER_SECONDS)
        next_frame_time = start_time + min(
            max(frame_interval, 4 * (time.thread_time() - start_cpu_time)), MAX_FRAME_INTERVAL_SECONDS
        )
        has_changed = False
        while not is_done() and time.monotonic() < (next_frame_time if has_changed else mount_rerun_time):
            _yield_to_rerun()
            if has_changed:
                time.sleep(max(0, min(next_frame_time - time.monotonic(), poll_interval)))
            else:
                has_changed = wait_for_change(IDLE_POLL_INTERVAL_SECONDS) is not False
    render()


def _get_mount_rerun_delay() -> float:
    """Return the seconds until the next mount rerun. There is none once anything else has rerun the script."""
    state = SharedState.load()
    is_page_load = state.script_run_count == state.mount_rerun_count + 1
    has_delay = is_page_load and state.mount_rerun_count < len(MOUNT_RERUN_DELAYS_SECONDS)
    return MOUNT_RERUN_DELAYS_SECONDS[state.mount_rerun_count] if has_delay else math.inf


def _is_model_using_every_core() -> bool:
    """Return whether a built-in model is generating on a machine so small that each frame takes a core from it."""
    if (os.process_cpu_count() or 1) > MAX_SHARED_CPU_COUNT:
        return False
    active_runs = get_current_workspace().worker.list_active_runs()
    return any(run.model.startswith("builtin:") and not run.recorded for run in active_runs)


def _yield_to_rerun() -> None:
    """Let Streamlit interrupt the script for a rerun. It checks only on a draw or a session state access."""
    st.session_state.get("unused-key")


class StreamingText:
    """Renders streaming text in `container`. The final output is identical to that of `show_markdown`.

    Final segments are frozen, so only the last is parsed and sent again. A long segment is rendered in parts, which
    are merged shortly after it ends: merging is slow in the browser, and must not delay the text that follows.
    """

    def __init__(self, container: DeltaGenerator) -> None:
        self._placeholders = PlaceholderList(reset_placeholder(container.empty()).container())
        self._text = ""
        self._frozen_count = 0
        self._tail_offset = 0
        self._long_block: LongBlock | None = None
        self._unmerged_segments: dict[int, Segment] = {}

    def update(self, text: str) -> None:
        """Render `text`, the full text received so far."""
        text = normalize_markdown(text)
        if text == self._text:
            return
        if not text.startswith(self._text):
            self._frozen_count, self._tail_offset, self._long_block, self._unmerged_segments = 0, 0, None, {}
        self._text = text
        if not (self._long_block and self._long_block.update(text[self._tail_offset :])):
            self._render_tail(is_streaming=True)
            self._merge_parts(end_index=self._frozen_count - 2)

    def finish(self, text: str) -> None:
        """Render the final text. A repeated call with the same text does nothing."""
        self.update(text)
        if self._long_block or self._unmerged_segments:
            time.sleep(PAINT_DELAY_SECONDS)
            self._render_tail(is_streaming=False)
            self._merge_parts(end_index=self._frozen_count)

    def _render_tail(self, is_streaming: bool) -> None:
        segments = split_segments(self._text[self._tail_offset :])
        final_count = count_final_segments(segments)
        long_block, self._long_block = self._long_block, None
        for tail_index, segment in enumerate(segments):
            index = self._frozen_count + tail_index
            if long_block and tail_index == 0 and final_count:
                long_block.update(segment.source)
                self._unmerged_segments[index] = segment
            elif (
                is_streaming
                and segment is segments[-1]
                and len(segment.source) > TARGET_SEGMENT_LENGTH + LONG_BLOCK_LENGTH
            ):
                self._long_block, final_count = (
                    LongBlock(self._placeholders.get_or_create_placeholder(index)),
                    tail_index,
                )
                self._long_block.update(segment.source)
            else:
                self._placeholders.set_element(index, segment.build_element())
        self._placeholders.clear_from(self._frozen_count + len(segments))
        if segments:
            self._frozen_count += final_count
            self._tail_offset += segments[final_count].start

    def _merge_parts(self, end_index: int) -> None:
        for index in [index for index in self._unmerged_segments if index < end_index]:
            self._placeholders.set_element(index, self._unmerged_segments.pop(index).build_element())
