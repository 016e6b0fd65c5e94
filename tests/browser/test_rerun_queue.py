from playwright.sync_api import expect

from tests.browser.fixtures import ROOT, build_streamlit_command, run_app

BLOCKING_CALLBACK_APP = """
import pathlib, time
import streamlit as st
from components import app_lifecycle

def save_value(key):
    while not pathlib.Path(__file__).with_name("release").exists():
        time.sleep(0.01)
    st.session_state.saved += f" {st.session_state[key]}"

def main():
    for key in ("first", "second", "third"):
        st.text_input(key, key=key, on_change=save_value, args=[key])
    st.text(st.session_state.setdefault("saved", "Saved:"))

app = st.App(main, lifespan=app_lifecycle.lifespan)
"""


def test_next_request_does_not_interrupt_a_callback(page, tmp_path):
    (script_path := tmp_path / "blocking_callback.py").write_text(BLOCKING_CALLBACK_APP)
    with run_app(tmp_path, command=build_streamlit_command(script_path), cwd=ROOT) as app:
        page.goto(app.url)
        for label, value in (("first", "a"), ("second", "b"), ("third", "c")):
            page.get_by_label(label).fill(value)
            page.get_by_label(label).press("Enter")
        (tmp_path / "release").touch()
        expect(page.get_by_test_id("stText")).to_have_text("Saved: a b c")
