import pytest
from streamlit.testing.v1 import AppTest

from components.chat import conversation


def render_page():
    import streamlit as st

    from components.chat import conversation

    conversation.create_body_container(st.empty(), st.session_state["turn_ids"], is_streaming=True)
    if st.session_state["script_completes"]:
        conversation.commit_layout()


@pytest.mark.parametrize(("second_run_completes", "expected_reset_count"), [(True, 2), (False, 3)])
def test_body_is_reset_again_after_an_interrupted_script_run(monkeypatch, second_run_completes, expected_reset_count):
    reset_placeholders, app = [], AppTest.from_function(render_page, default_timeout=30)
    monkeypatch.setattr(
        conversation, "reset_placeholder", lambda placeholder: reset_placeholders.append(placeholder) or placeholder
    )
    for turn_ids, script_completes in [
        (["a", "b"], True),
        (["c"], second_run_completes),
        (["c"], True),
        (["c", "d"], True),
    ]:
        app.session_state["turn_ids"], app.session_state["script_completes"] = turn_ids, script_completes
        assert not app.run().exception
    assert len(reset_placeholders) == expected_reset_count
