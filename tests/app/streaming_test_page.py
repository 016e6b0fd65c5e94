"""A page that renders rate-limited streams with StreamingText, configured by ?shape=&tokens=&rate=&streams=&delay=."""

import itertools
import threading
import time

import streamlit as st

from components import app_lifecycle, page_layout
from components.error_display import show_uncaught_error
from components.markdown.escaping import escape_markdown
from components.markdown.rendering import show_markdown
from components.markdown.streaming import StreamingText, render_until_done
from tests.app.markdown_samples import generate_tokens
from turnscope.errors import UserError


class TokenStream:
    def __init__(self, tokens, tokens_per_second, delay_seconds):
        self.text, self.end_time, self.change_event = "", None, threading.Event()
        threading.Thread(target=self._emit_tokens, args=(tokens, tokens_per_second, delay_seconds), daemon=True).start()

    def _emit_tokens(self, tokens, tokens_per_second, delay_seconds):
        for due_time, token in zip(itertools.count(time.time() + delay_seconds, 1 / tokens_per_second), tokens):
            time.sleep(max(0, due_time - time.time()))
            self.text += token
            self.change_event.set()
        self.end_time = time.time()
        self.change_event.set()

    def wait_for_change(self, timeout):
        has_changed = self.change_event.wait(timeout)
        self.change_event.clear()
        return has_changed


def main():
    page_layout.configure_page()
    query_params = {"tokens": "1000", "rate": "1000", "streams": "1", "delay": "0", **st.query_params}
    if "text" in query_params:
        with st.container(key="static"):
            show_markdown(query_params["text"])
        return
    if "literal" in query_params:
        st.checkbox(escape_markdown(query_params["literal"]), wrap=True)
        raise UserError(query_params["literal"])
    start_clicked, stop_clicked = st.button("Start"), st.button("Stop")
    st.button("Rerun")
    if stop_clicked and st.session_state.loop_exit_event.wait(20):
        st.text("Stopped after the loop ended")
    if start_clicked:
        tokens = generate_tokens(query_params["shape"], int(query_params["tokens"]))
        st.session_state.token_stream = TokenStream(tokens, float(query_params["rate"]), float(query_params["delay"]))
    if stop_clicked or not (token_stream := st.session_state.get("token_stream")):
        return
    stream_count = int(query_params["streams"])
    streaming_texts = [
        StreamingText(column.container(key=f"live-{index}")) for index, column in enumerate(st.columns(stream_count))
    ]

    def render_streams():
        render_text = StreamingText.finish if token_stream.end_time else StreamingText.update
        for streaming_text in streaming_texts:
            render_text(streaming_text, token_stream.text)

    loop_exit_event = st.session_state.loop_exit_event = threading.Event()
    st.caption("Watching")
    try:
        render_until_done(render_streams, lambda: token_stream.end_time is not None, token_stream.wait_for_change)
    finally:
        loop_exit_event.set()
    st.text(f"Ended at {token_stream.end_time}")
    if "compare" in query_params:
        with st.container(key="static"):
            show_markdown(token_stream.text)


app = st.App(main, lifespan=app_lifecycle.lifespan, on_script_error=show_uncaught_error)
