from streamlit.testing.v1 import AppTest

from components.markdown import streaming
from components.shared_state import SharedState


def render_streaming_page():
    from components.markdown.streaming import render_until_done
    from components.shared_state import SharedState

    SharedState.load().script_run_count += 1
    frames = []
    render_until_done(lambda: frames.append("frame"), lambda: bool(frames), lambda timeout: True)


def test_only_a_page_that_loads_during_a_stream_reruns_to_mount_its_controls(monkeypatch):
    monkeypatch.setattr(streaming, "MOUNT_RERUN_DELAYS_SECONDS", (-1, -1))
    app = AppTest.from_function(render_streaming_page, default_timeout=30)
    assert app.run().session_state[SharedState.get_session_key()].script_run_count == 3

    app.session_state[SharedState.get_session_key()] = SharedState(script_run_count=1)
    assert app.run().session_state[SharedState.get_session_key()].script_run_count == 2
