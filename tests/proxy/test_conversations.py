from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.proxy.clients import TOOL_LOOPS, create_openai_client, request_reply, run_chat_completions, run_responses
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.tool_loop import branches, session_actions
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.stepper import LoopConfig


def list_message_texts(run):
    return [message.text for message in run.messages]


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("run_tool_loop", TOOL_LOOPS)
def test_forwarded_tool_loop_is_one_conversation(start_endpoint, server, run_tool_loop, is_streaming):
    # The mock's streams lack fields that OpenAI's SDK needs, so the upstream is an endpoint that translates them.
    proxy = start_endpoint()
    if is_streaming and run_tool_loop in (run_chat_completions, run_responses):
        proxy = start_endpoint(extra_environment=start_endpoint(model="lab:m").environment)
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1})]), "It is 3.")
    assert run_tool_loop(proxy.environment, is_streaming) == ({"a": 1}, "It is 3.")
    (run,) = proxy.load_runs()
    assert (run.status, list_message_texts(run)) == ("ok", ["Add them.", "", "3", "It is 3."])
    assert [len(step.messages) for step in run.model_steps] == [1, 3]
    output_tokens = sum(step.usage.output_tokens or 0 for step in run.model_steps)
    assert (run.totals.call_count, run.totals.output_tokens or 0) == (2, output_tokens)


@pytest.mark.parametrize("first_message_template", ["Hi {index}", "Hi"])
def test_concurrent_conversations_are_separate_runs(start_endpoint, server, first_message_template):
    proxy = start_endpoint()
    client = create_openai_client(proxy.environment)
    server.respond = lambda request: MockReply("OK", delay=0.01)

    def run_conversation(index):
        texts = [first_message_template.format(index=index)]
        for turn_index in range(3):
            texts += [request_reply(client, *texts), f"{index}.{turn_index}"]
        return texts[:-1]

    with ThreadPoolExecutor(8) as pool:
        expected_texts = list(pool.map(run_conversation, range(8)))
    assert sorted(map(list_message_texts, proxy.load_runs())) == expected_texts


def test_second_continuation_is_a_branch(start_endpoint):
    proxy = start_endpoint()
    client = create_openai_client(proxy.environment)
    reply = request_reply(client, "Hi")
    request_reply(client, "Hi", reply, "Left")
    request_reply(client, "Hi", reply, "Right")
    first_run, second_run = proxy.load_runs()
    assert (first_run.messages[2].text, second_run.messages[2].text, second_run.parent) == (
        "Left",
        "Right",
        first_run.id,
    )


def test_trimmed_history_is_linked_to_its_conversation(start_endpoint, server):
    proxy = start_endpoint()
    client = create_openai_client(proxy.environment)
    server.enqueue_replies("One", "Two", "Three")
    request_reply(client, "A")
    request_reply(client, "A", "One", "B")
    request_reply(client, "B", "Two", "C")
    first_run, second_run = proxy.load_runs()
    assert (second_run.parent, list_message_texts(second_run)) == (first_run.id, ["B", "Two", "C", "Three"])


def test_changing_system_prompt_keeps_the_conversation(start_endpoint):
    proxy, messages = start_endpoint(), []
    for turn_index in range(3):
        messages.append({"role": "user", "content": f"Question {turn_index}"})
        system_message = {"role": "system", "content": f"It is turn {turn_index}."}
        completion = create_openai_client(proxy.environment).chat.completions.create(
            model="x", messages=[system_message, *messages]
        )
        messages.append(completion.choices[0].message)
    (run,) = proxy.load_runs()
    assert [step.messages[0].text for step in run.model_steps] == [
        f"It is turn {turn_index}." for turn_index in range(3)
    ]


def test_retry_joins_the_failed_call(start_endpoint, server):
    proxy = start_endpoint()
    server.enqueue_replies(build_error_response(500, "Server error"), "Recovered")
    with pytest.raises(openai.InternalServerError):
        request_reply(create_openai_client(proxy.environment), "Hi")
    request_reply(create_openai_client(proxy.environment), "Hi")
    (run,) = proxy.load_runs()
    assert [step.status for step in run.model_steps] == ["error", "ok"]


def test_recording_continues_after_its_job_is_deleted(start_endpoint, workspace):
    proxy = start_endpoint()
    reply = request_reply(client := create_openai_client(proxy.environment), "Hi")
    workspace.store.delete_records([proxy.load_runs()[0].job])
    request_reply(client, "Hi", reply, "Again")
    assert [len(run.messages) for run in proxy.load_runs()] == [4]


def test_conversation_branches_with_its_own_tools(start_endpoint, server, workspace):
    proxy = start_endpoint()
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1})]), "It is 3.", "It is 9.")
    run_chat_completions(proxy.environment, is_streaming=False)
    (run,) = proxy.load_runs()
    branch_id = session_actions.start_branch(
        workspace,
        session_actions.BranchVersion.from_run(run),
        RunRequest(workspace.resolve_model("lab:m"), LoopConfig(), single_step=False),
        lambda run: branches.fork_with_text(run, 2, "9"),
    )
    wait_until(lambda: workspace.store.get_run(branch_id).status == "ok")
    assert list_message_texts(workspace.store.get_run(branch_id))[2:] == ["9", "It is 9."]
    assert server.requests[-1].body["tools"] == server.requests[0].body["tools"]


def test_rewritten_histories_with_an_equal_last_turn_are_separate_runs(start_endpoint):
    proxy = start_endpoint()
    client, reply = create_openai_client(proxy.environment), "Hello there."
    for turn_index in range(3):
        for name in ("Ann", "Bob"):
            texts = [name, reply, "Yes", reply, f"Bye from {name}"][: 2 * turn_index + 1]
            messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
            client.chat.completions.create(
                model="x", messages=[{"role": "system", "content": f"{turn_index}"}, *messages]
            )
    names = [[step.messages[1].text for step in run.model_steps] for run in proxy.load_runs()]
    assert names == [["Ann"] * 3, ["Bob"] * 3]
