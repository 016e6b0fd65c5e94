import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from components.chat.examples import EXAMPLES
from components.markdown.escaping import escape_markdown
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.chat import manual_messages
from turnscope.recordings import file_format


def click_button(app, label, index=-1):
    [button for button in app.button if button.label == label][index].click().run()
    assert not app.exception, app.exception[0].stack_trace


def get_texts(app):
    return [element.value for element in app.text]


@pytest.fixture
def open_chat_page(open_page, chat):
    return lambda **query: open_page("chat", **{"model": "lab:m", "job": chat.job.id} | query)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_linked_example_runs_only_after_a_click(open_page, workspace, server, example):
    if example.config.chain_configs[0].output_schema:
        server.enqueue_replies('{"setup": "Why?", "punchline": "Because.", "rating": 3}')
    app = open_page("chat", model="lab:m", example=example.name)
    assert not server.requests
    click_button(app, "Run this example")
    wait_until(lambda: not workspace.worker.list_active_runs())
    (job,) = workspace.store.list_jobs("chat")
    assert [run.status for run in workspace.store.list_runs(job.id)] == ["ok"] * len(example.config.chain_configs)
    assert escape_markdown(example.notice) in app.info[0].value


def test_editing_a_templated_question_starts_from_the_raw_input(chat, open_chat_page, get_last_request_messages):
    chat.configure_chain(template="Define {input}.")
    chat.send_message("cat")
    app = open_chat_page()
    click_button(app, "Edit", 0)
    assert app.text_area[0].value == "cat"
    app.text_area[0].set_value("dog")
    click_button(app, "Save and send")
    assert get_last_request_messages() == [("user", "Define dog.")]
    click_button(app, "Previous version")
    assert get_texts(app) == ["Define cat."]


def test_edited_reply_is_labelled_and_sent_in_the_next_request(chat, open_chat_page, get_last_request_messages, server):
    chat.send_message("hi")
    app = open_chat_page()
    click_button(app, "Edit")
    app.text_area[0].set_value("Go away.")
    click_button(app, "Save")
    assert len(server.requests) == 1 and "Written by hand" in [caption.value for caption in app.caption]
    chat.send_message("why?")
    assert get_last_request_messages()[:2] == [("user", "hi"), ("assistant", "Go away.")]


def test_editing_the_system_message_resends_on_a_new_branch(chat, open_chat_page, get_last_request_messages):
    chat.configure_chain(system="Old")
    chat.send_message("hi")
    app = open_chat_page()
    click_button(app, "Edit", 0)
    app.text_area[0].set_value("New")
    click_button(app, "Save and send")
    assert get_last_request_messages() == [("system", "New"), ("user", "hi")]
    assert len(chat.tree) == 2


def test_invalid_tool_arguments_are_rejected_and_stay_in_the_editor(chat, open_chat_page):
    chat.append_messages(manual_messages.create_message("ai", "", [manual_messages.create_tool_call("add", "{}")]))
    app = open_chat_page()
    click_button(app, "Edit")
    app.text_area[1].set_value("{oops")
    click_button(app, "Save")
    assert "JSON object" in app.error[0].value
    assert app.text_area[1].value == "{oops" and len(chat.tree) == 1


def test_an_interrupted_turn_keeps_its_text_and_can_be_retried(
    chat, open_chat_page, workspace, get_last_request_messages, server
):
    server.enqueue_replies("Half of it")
    run = workspace.store.get_run(chat.send_message("hi").run.id)
    run.status, run.messages = "interrupted", run.messages[:1]
    workspace.store.save_run(run)
    app = open_chat_page()
    assert "Interrupted" in app.warning[0].value and "Half of it" in [text.value for text in app.markdown]
    click_button(app, "Retry")
    assert len(server.requests) == 2 and get_last_request_messages() == [("user", "hi")] and not app.warning


def test_long_conversation_shows_its_last_turns_and_is_paginated(chat, open_chat_page):
    runs = [chat.append_messages(HumanMessage(str(number))) for number in range(40)]
    app = open_chat_page()
    assert get_texts(app) == [str(number) for number in range(35, 40)]
    click_button(app, "Show earlier messages")
    assert get_texts(app)[0] == "25"
    app = open_chat_page(run=runs[3].id)
    assert get_texts(app) == [str(number) for number in range(3, 13)]
    click_button(app, "Show later messages")
    assert get_texts(app)[0] == "13"


def test_transferred_messages_are_sent_unchanged_only_after_a_click(open_page, call_model, workspace, server):
    messages = [SystemMessage("Be {odd}"), *[HumanMessage("q"), AIMessage("a")] * 20, HumanMessage("last")]
    call_model(messages=messages, settings={"temperature": 0.3})
    app = open_page("chat", model="lab:m", **{"from": workspace.store.list_all_runs()[0].id})
    assert len(server.requests) == 1 and "from" not in app.query_params and len(app.chat_message) < 15
    click_button(app, "Get a reply")
    assert server.requests[1].body == server.requests[0].body


def test_imported_conversation_keeps_its_branches_and_can_be_continued(
    chat, open_chat_page, workspace, server, get_last_request_messages
):
    chat.configure_chain(system="Be brief.")
    chat.send_message("one")
    server.enqueue_replies(MockReply("Second try."))
    chat.send_message("one", parent=None)
    chat.job = file_format.import_recording(workspace.store, file_format.export_recording(workspace, chat.job.id))
    assert "2 / 2" in [caption.value for caption in open_chat_page(model="removed:m").caption]
    assert not chat.send_message("two").run.recorded
    assert [content for _, content in get_last_request_messages()] == ["Be brief.", "one", "Second try.", "two"]


def test_link_to_a_deleted_conversation_opens_the_start_screen(open_page):
    app = open_page("chat", model="lab:m", job="deleted")
    assert "deleted" in app.toast[0].value and app.title and "job" not in app.query_params
