import openai
import pytest

from tests.proxy.clients import TOOL_LOOPS, create_openai_client, request_reply
from tests.support.mock_model_server import MockReply
from turnscope.errors import UserError
from turnscope.proxy.replay import load_replay
from turnscope.recordings.file_format import export_recording


def create_replay(proxy):
    return load_replay(proxy.workspace, export_recording(proxy.workspace, proxy.load_runs()[0].job))


@pytest.fixture
def replay(start_endpoint, server):
    """A recording of three single-turn calls, of which the last two have equal requests."""
    proxy = start_endpoint()
    server.enqueue_replies("Paris", "Heads", "Tails")
    for question in ("Capital of France?", "Toss a coin.", "Toss a coin."):
        request_reply(create_openai_client(proxy.environment), question)
    server.requests.clear()
    return create_replay(proxy)


@pytest.mark.parametrize("run_tool_loop", TOOL_LOOPS)
def test_tool_loop_replays_without_a_model(start_endpoint, server, run_tool_loop):
    proxy = start_endpoint(model="lab:m")
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1})]), "It is 3.")
    expected_result = run_tool_loop(proxy.environment, is_streaming=True)
    replay_proxy = start_endpoint(replay=create_replay(proxy))
    assert (run_tool_loop(replay_proxy.environment, is_streaming=True), len(server.requests)) == (expected_result, 2)
    assert [run.recorded for run in replay_proxy.load_runs()] == [True]


def test_order_matters_only_among_equal_requests(start_endpoint, replay):
    client = create_openai_client(start_endpoint(replay=replay).environment)
    questions = ["Toss a coin.", "Capital of France?", "Toss a coin."]
    assert [request_reply(client, question) for question in questions] == ["Heads", "Paris", "Tails"]


@pytest.mark.parametrize(
    ("question", "options", "expected_line"),
    [
        ("Capital of Spain?", {}, '+      "content": "Capital of Spain?",'),
        ("Toss a coin.", {"seed": 1}, '+  "seed": 1,'),
    ],
)
def test_different_request_fails_with_a_diff(start_endpoint, server, replay, question, options, expected_line):
    differences = []
    client = create_openai_client(start_endpoint(replay=replay, on_replay_difference=differences.append).environment)
    with pytest.raises(openai.BadRequestError, match="not in the recording"):
        request_reply(client, question, **options)
    assert [line for line in differences[0].splitlines() if line.startswith("+ ")] == [expected_line]
    assert not server.requests


def test_different_request_falls_back_to_the_configured_model(start_endpoint, server, replay):
    client = create_openai_client(start_endpoint(replay=replay, model="lab:m").environment)
    assert [request_reply(client, "Capital of France?"), request_reply(client, "New?")] == ["Paris", "Hello there."]
    assert len(server.requests) == 1


def test_file_that_is_not_a_recording_is_rejected(workspace):
    with pytest.raises(UserError, match="not a Turnscope recording"):
        load_replay(workspace, b"{}")
