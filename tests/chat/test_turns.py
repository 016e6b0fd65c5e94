import time

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from tests.support.mock_openai_apis import build_delta, format_sse
from tests.support.polling import wait_until
from turnscope.chat import conversations, manual_messages, turn_actions
from turnscope.errors import UserError

SPECIAL_CHARACTER_TEXT = '  {input} {{x}} {"a": 1} }{ $5 \\n <b>\n\n\t你好 '


def test_text_and_system_message_are_sent_exactly_as_typed(chat, get_last_request_messages):
    chat.configure_chain(system=SPECIAL_CHARACTER_TEXT)
    chat.send_message(SPECIAL_CHARACTER_TEXT)
    chat.send_message("{history}")
    assert get_last_request_messages() == [
        ("system", SPECIAL_CHARACTER_TEXT),
        ("user", SPECIAL_CHARACTER_TEXT),
        ("assistant", "Hello there."),
        ("user", "{history}"),
    ]


def test_the_text_is_stored_before_the_reply_begins(chat, server, workspace):
    server.enqueue_replies(MockReply("late", delay=60))
    run = chat.start_turn("Keep me")
    assert [message.text for message in workspace.store.get_run(run.id).messages] == ["Keep me"]


@pytest.mark.parametrize(
    ("reply", "expected_status"),
    [
        (build_error_response(400, "too long"), "error"),
        (MockReply(""), "empty"),
        (MockReply("", reasoning="only thought", finish_reason="length"), "cut_off"),
        (MockReply("Par", finish_reason="content_filter"), "refused"),
        (RawResponse(format_sse(build_delta(content="Half"), {"error": {"message": "boom"}})), "error"),
    ],
)
def test_unanswered_turn_is_excluded_from_later_requests(
    chat, server, get_last_request_messages, reply, expected_status
):
    server.enqueue_replies("One.", reply)
    chat.send_message("first")
    failed_turn = chat.send_message("second")
    chat.send_message("third")
    assert failed_turn.run.status == expected_status
    assert failed_turn.is_in_history is False
    assert failed_turn.get_input_messages()[0].text == "second"
    assert get_last_request_messages() == [("user", "first"), ("assistant", "One."), ("user", "third")]


def test_truncated_reply_stays_in_the_history(chat, server, get_last_request_messages):
    server.enqueue_replies(MockReply("Once upon", finish_reason="length"))
    chat.send_message("story")
    chat.send_message("go on")
    assert get_last_request_messages()[1] == ("assistant", "Once upon")


@pytest.mark.parametrize("parser", ["message", "string", "sentences"])
def test_stop_closes_the_connection_and_keeps_the_text_at_any_chunk_rate(chat, server, workspace, parser):
    chat.configure_chain(parser=parser)
    for attempt_index in range(6):
        server.enqueue_replies(MockReply(["Word. "] * 600, chunk_interval=0.00005 * (attempt_index % 2), hang=True))
        run = chat.start_turn("go", parent=None)
        wait_until(lambda run=run: run.model_steps and run.model_steps[0].chunks)
        time.sleep(attempt_index * 0.002)
        workspace.worker.stop(chat.job.id)
        turn = chat.wait_for_turn(run)
        assert server.requests[-1].client_disconnected.wait(20)
        assert (turn.run.status, turn.is_in_history) == ("stopped", True)
        assert turn.run.messages[-1].text == turn.model_step.text


def test_stop_works_before_the_first_token(chat, server, workspace):
    server.enqueue_replies(MockReply("never", delay=60))
    run = chat.start_turn("go")
    wait_until(lambda: server.requests)
    workspace.worker.stop(chat.job.id)
    assert server.requests[0].client_disconnected.wait(20)
    assert (run.status, chat.wait_for_turn(run).is_in_history) == ("stopped", False)


def test_messages_sent_during_a_reply_are_queued_and_include_the_full_reply(chat, server, get_last_request_messages):
    server.enqueue_replies(MockReply("a b c", chunk_interval=0.05), "d")
    chat.start_turn("one")
    chat.start_turn("two")
    last_turn = chat.wait_for_turn(chat.start_turn("three"))
    assert [content for _, content in get_last_request_messages()] == ["one", "a b c", "two", "d", "three"]
    assert [message.text for message in last_turn.get_input_messages()] == ["three"]


def test_queued_message_waits_for_a_reply_in_another_process(chat, workspace, get_last_request_messages):
    external_run = chat.send_message("One").run
    workspace.store.save_run(external_run.model_copy(update={"status": "running"}))
    queued_run = chat.start_turn("Two")
    workspace.store.save_run(external_run)
    assert chat.wait_for_turn(queued_run).run.status == "ok"
    assert [text for _, text in get_last_request_messages()] == ["One", "Hello there.", "Two"]


def test_queued_message_is_not_sent_if_the_previous_reply_is_unsaved(chat, server, workspace):
    server.enqueue_replies(MockReply("Hi", hang=True))
    first_run, queued_run = chat.start_turn("One"), chat.start_turn("Two")
    wait_until(lambda: first_run.steps and first_run.steps[-1].kind == "model")
    workspace.store.pending_save_errors[first_run.id] = "The disk is full."
    workspace.worker.stop(first_run.id)
    assert "not saved yet" in chat.wait_for_turn(queued_run).run.error


def test_new_version_of_a_turn_preserves_the_original_branch(chat, get_last_request_messages):
    first_run, second_run, third_run = (chat.send_message(text).run for text in ("a", "b", "c"))
    sibling_run = chat.send_message("B", parent=first_run.id).run
    assert [content for role, content in get_last_request_messages() if role == "user"] == ["a", "B"]
    assert chat.tree.get_versions(sibling_run.id) == [second_run.id, sibling_run.id]
    assert chat.tree.get_branch() == [first_run.id, sibling_run.id]
    assert chat.tree.get_branch(second_run.id) == [first_run.id, second_run.id, third_run.id]


@pytest.mark.parametrize("model", ["openai:m", "azure:m", "deepseek:m", "ollama:m"])
def test_the_model_can_change_between_turns(chat, server, model):
    server.enqueue_replies(MockReply("From lab.", reasoning="private"))
    chat.send_message("one")
    assert chat.send_message("two", model).run.status == "ok"
    assert b"From lab." in server.requests[-1].raw_body
    assert chat.send_message("three").run.status == "ok"


def test_a_new_system_message_replaces_the_old_and_is_marked_where_it_changed(chat, get_last_request_messages):
    system_changes = []
    for system_message in ("Be brief.", "Be brief.", "Be kind.", ""):
        chat.configure_chain(system=system_message)
        system_changes.append(chat.send_message("hi").data.new_system_message)
        assert [content for role, content in get_last_request_messages() if role == "system"] == (
            [system_message] if system_message else []
        )
    assert system_changes == ["Be brief.", None, "Be kind.", ""]


def test_switching_branch_restores_its_system_message(chat, workspace):
    chat.configure_chain(system="Old")
    old_turn = chat.send_message("hi")
    chat.configure_chain(system="New")
    chat.send_message("hi", parent=None)
    job = conversations.apply_branch_config(workspace.store, workspace.store.get_job(chat.job.id), old_turn)
    assert conversations.get_chain_config(job).system == "Old"


@pytest.mark.parametrize(("stored_system", "expected_system"), [("New", "Old"), ("", "Old"), ("Unsent", "Unsent")])
def test_unsent_system_message_from_an_earlier_release_is_retained(chat, workspace, stored_system, expected_system):
    chat.configure_chain(system="Old")
    old_turn = chat.send_message("hi")
    chat.configure_chain(system="New")
    chat.send_message("hi", parent=None)
    chat.job.data = {"setup": {"system": stored_system}}
    job = conversations.apply_branch_config(workspace.store, chat.job, old_turn)
    assert conversations.get_chain_config(job).system == expected_system


def test_manual_tool_call_and_result_are_sent_with_the_same_id(chat, server):
    call = manual_messages.create_tool_call("weather", '{"city": "Oslo"}')
    chat.append_messages(HumanMessage("Weather?"), manual_messages.create_message("ai", "", [call]))
    turn_without_result = chat.send_message("Well?")
    assert "weather has no result" in turn_without_result.run.error and not server.requests
    chat.append_messages(manual_messages.create_tool_result(call, "Snow"))
    chat.send_message(None)
    _, call_message, result_message = server.requests[0].messages
    assert call_message["tool_calls"][0]["id"] == result_message["tool_call_id"]
    assert result_message["content"] == "Snow"


@pytest.mark.parametrize("arguments", ["{city: Oslo}", "[1]", '{"a": NaN}', "[" * 100_000])
def test_arguments_that_are_not_a_json_object_are_rejected(arguments):
    with pytest.raises(UserError, match="JSON object"):
        manual_messages.create_tool_call("weather", arguments)


def test_rejected_message_leaves_no_empty_conversation(chat, workspace):
    with pytest.raises(UserError, match="at most"):
        chat.start_turn("x" * (turn_actions.MAX_MESSAGE_LENGTH + 1))
    assert not workspace.store.list_jobs("chat")


def test_first_turn_rejected_by_the_worker_leaves_no_empty_conversation(chat, workspace, monkeypatch):
    def reject_run(run, execute_run):
        raise UserError("Too many at once.")

    monkeypatch.setattr(workspace.worker, "start_run", reject_run)
    with pytest.raises(UserError, match="Too many"):
        chat.start_turn("hi")
    assert not workspace.store.list_jobs("chat")


def test_search_matches_titles_questions_replies_and_manual_messages(create_chat, server, workspace):
    server.enqueue_replies("Die STRASSE ist 100% nass")
    first_chat, second_chat = create_chat(), create_chat()
    first_chat.send_message("天气怎么样")
    second_chat.append_messages(AIMessage("padding " * 30 + "walrus"))
    conversations.rename_conversation(workspace.store, second_chat.job.id, "  Über  Zoos ")

    def search_titles(query):
        return [job.title for job in conversations.search_conversations(workspace.store, query, 10)]

    assert search_titles("straße 天气") == search_titles("100%") == ["天气怎么样"]
    assert search_titles("WALRUS") == search_titles("über zoos") == ["Über Zoos"]
    assert search_titles("_") == search_titles("walrus nass") == []


def test_deleting_a_conversation_stops_it_and_removes_its_runs(chat, server, workspace):
    server.enqueue_replies(MockReply("a b", hang=True))
    run = chat.start_turn("secret")
    wait_until(lambda: server.requests)
    conversations.delete_conversation(workspace, chat.job.id)
    assert server.requests[0].client_disconnected.wait(20)
    assert workspace.store.get_job(chat.job.id) is workspace.store.get_run(run.id) is None
