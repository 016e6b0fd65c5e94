import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from streamlit.testing.v1 import AppTest

from components import messages, step_metrics
from components.inspector import waterfall, widgets
from components.markdown.escaping import escape_markdown
from tests.inspector.sample_runs import create_chat_run, create_tool_run
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from turnscope.models.model_step import Attempt, Chunk, ModelStep, Usage
from turnscope.storage.records import Run

TAB_LABELS = ["Messages", "Prompt", "Chunks", "Tokens", "Wire", "Code"]


def get_displayed_text(app):
    texts = [
        element.value
        for element_type in ("markdown", "caption", "code", "text", "error", "info")
        for element in app.get(element_type)
    ]
    return "\n".join(texts + [element.proto.body for element in app.get("html")])


def open_inspector(step_link, tab_label="Messages"):
    app = AppTest.from_string("from components import inspector; inspector.show_inspector()", default_timeout=60)
    app.query_params.update({"inspect": step_link, "inspect-tab": tab_label})
    assert not app.run().exception, app.exception[0].stack_trace
    return app


def test_the_last_model_call_opens_unless_a_step_is_named(workspace, server):
    run = create_tool_run(workspace, server)
    app = open_inspector(run.id)
    assert app.radio[0].value == 3
    app.radio[0].set_value(2).run()
    assert "operands" in get_displayed_text(app)
    assert '"sum": "17 + 4"' in get_displayed_text(open_inspector(f"{run.id}.0"))


def test_messages_show_as_objects_dicts_and_blocks(workspace, server):
    app = open_inspector(create_tool_run(workspace, server).id)
    expected_text_by_format = {
        "Objects": "usage_metadata={",
        "Dicts": '"role": "system"',
        "Content blocks": '"type": "tool_call"',
    }
    for message_format, expected_text in expected_text_by_format.items():
        assert expected_text in get_displayed_text(
            app.segmented_control(key="inspect-form").set_value(message_format).run()
        )


def test_http_tab_shows_every_attempt(workspace, server):
    text = get_displayed_text(open_inspector(f"{create_tool_run(workspace, server).id}.1", "Wire"))
    assert all(part in text for part in ("HTTP 429", "retry-after", "Slow down.", "HTTP 200", "data: [DONE]"))


@pytest.mark.parametrize(
    "reply",
    [
        build_error_response(400, "No."),
        MockReply("Half", finish_reason=None),
        MockReply(calls=[("add", '{"a": ')]),
        RawResponse("<html>", content_type="text/html"),
    ],
)
def test_every_tab_opens_on_a_failed_call(workspace, server, reply):
    server.enqueue_replies(reply)
    run = create_chat_run(workspace, "Hi")
    for tab_label in TAB_LABELS:
        app = open_inspector(run.id, tab_label)
        assert "lab" in get_displayed_text(app) and [tab.label for tab in app.tabs] == TAB_LABELS


def test_chunks_tab_escapes_html(workspace, server):
    server.enqueue_replies(MockReply(["<b>bold</b>", "&amp;"]))
    text = get_displayed_text(open_inspector(create_chat_run(workspace, "Hi").id, "Chunks"))
    assert "&lt;b&gt;bold&lt;/b&gt;</span>" in text and "&amp;amp;</span>" in text


def test_large_call_is_truncated_in_every_tab(workspace, server):
    server.enqueue_replies(MockReply(["word "] * 5000))
    history = [HumanMessage(f"{number} " + "x" * 30_000) for number in range(100)]
    run = create_chat_run(workspace, "Hi", history=history)
    for tab_label in TAB_LABELS:
        assert len(get_displayed_text(open_inspector(run.id, tab_label))) < 25 * widgets.MAX_DISPLAY_CHARACTERS


@pytest.mark.parametrize(
    "link_suffix", [".99", ".x", ".-1", "." + "9" * 5000], ids=["out_of_range", "non_numeric", "negative", "overlong"]
)
def test_a_step_that_does_not_exist_opens_the_run(workspace, link_suffix):
    assert open_inspector(create_chat_run(workspace, "Hi").id + link_suffix).radio[0].value == 0


def test_missing_run_and_run_without_steps_show_a_message(workspace):
    assert "may have been deleted" in get_displayed_text(open_inspector("deleted"))
    workspace.store.save_run(run := Run(kind="chat", status="ok", messages=[AIMessage("By hand")]))
    assert "called no model" in get_displayed_text(open_inspector(run.id))


def test_waterfall_separates_queueing_retry_and_loading_phases():
    step = ModelStep(model="lab:m", provider_kind="ollama", started=100, finished=110, load_seconds=2)
    step.attempts = [Attempt(started=101, http_status=429, error="Wait"), Attempt(started=103, http_status=200)]
    step.chunks = [Chunk(3, "text", "Hi")]
    assert list(waterfall.iter_phase_intervals(step, now=200)) == [
        ("queued", 100, 101),
        ("retry", 101, 103),
        ("loading", 103, 105),
        ("waiting", 105, 106),
        ("generating", 106, 110),
    ]


def test_time_axis_caps_long_gaps_and_preserves_overlaps():
    assert waterfall.compute_time_axis([(0, 20), (10, 30), (1000, 1010)]) == ([0, 0, 969], 41)


def test_metrics_show_the_served_model_and_label_unknown_values():
    step = ModelStep(model="lab:m", provider_kind="compatible", served_model="m-0613", finished=1, context_size=1000)
    step.attempts = [Attempt(http_status=200)]
    assert step_metrics.format_step_metrics(step) == {
        "Model": "lab:m (served as m-0613)",
        "Tokens": "unknown",
        "Cost": "unknown",
    }
    step.served_model, step.usage, step.cost = "m", Usage(input_tokens=200, output_tokens=50), 0
    assert step_metrics.format_step_metrics(step) == {
        "Model": "lab:m",
        "Tokens": "200 in, 50 out",
        "Cost": "free",
        "Context": "25% of 1,000",
    }


def render_messages(*message_list):
    def show_page(message_list):
        from components.messages import show_messages

        show_messages(message_list, first_new_index=1)

    app = AppTest.from_function(show_page, args=[message_list], default_timeout=60).run()
    assert not app.exception
    return app


def test_tool_result_has_the_same_badge_as_its_call():
    invalid_call = {"name": "add", "args": '{"a": ', "id": "call_2", "error": "Not JSON."}
    reply = AIMessage("", tool_calls=[{"name": "add", "args": {}, "id": "call_1"}], invalid_tool_calls=[invalid_call])
    call_text, result_text = map(
        get_displayed_text, render_messages(reply, ToolMessage("3", tool_call_id="call_1")).chat_message
    )
    assert messages.format_call_badge("call_1") in call_text and messages.format_call_badge("call_1") in result_text
    assert "Invalid" in call_text and '{"a":' in call_text
    assert messages.NEW_BADGE in result_text and messages.NEW_BADGE not in call_text


@pytest.mark.parametrize("image_url", ["https://example.invalid/a.png", "components/logo.svg"])
def test_an_image_is_never_fetched_or_read_from_disk(image_url):
    app = render_messages(HumanMessage([{"type": "image_url", "image_url": {"url": image_url}}]))
    assert escape_markdown(image_url) in get_displayed_text(app) and "not fetched" in get_displayed_text(app)
