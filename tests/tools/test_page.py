import json

import pytest
from langchain_core.messages import HumanMessage

from components.tools.examples import EXAMPLES
from tests.support.app_actions import click_button
from tests.support.mock_model_server import MockReply
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.recordings import file_format, playback
from turnscope.tool_loop import branches, session_actions
from turnscope.tool_loop.job_data import get_session_data
from turnscope.tools import registry

ADD_CALL_REPLY = MockReply(calls=[("add", {"a": 1, "b": 2})])
SAMPLE_VALUE_BY_TYPE = {"number": 2, "string": "1"}


def is_button_enabled(app, label):
    return any(button.label == label and not button.disabled for button in app.button)


def get_page_text(app):
    return "\n".join(
        str(element.value) for kind in ("markdown", "caption", "code", "error") for element in app.get(kind)
    )


def respond_with_first_tool_call(request):
    if "response_format" in request.body:
        return MockReply('{"city": "Paris", "sky": "sunny", "celsius": 9}')
    if [tool["function"]["name"] for tool in request.body.get("tools", [])] == ["Home"]:
        return MockReply(calls=[("Home", {"city": "Lisbon"})])
    if request.messages[-1]["role"] == "tool":
        return MockReply("That is all.")
    tool = request.body["tools"][0]["function"]
    properties = tool["parameters"]["properties"].items()
    return MockReply(
        calls=[
            (
                tool["name"],
                {name: schema.get("enum", [SAMPLE_VALUE_BY_TYPE[schema["type"]]])[0] for name, schema in properties},
            )
        ]
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_every_example_runs_to_completion(open_page, workspace, server, example):
    server.respond = respond_with_first_tool_call
    app = click_button(open_page("tools", model="lab:m", example=example.name), "Run this example")
    if is_button_enabled(app, "Run"):
        click_button(app, "Run")
    if example.name == "search":
        assert "TAVILY" in workspace.store.list_runs(workspace.store.list_jobs("tools")[0].id)[0].data["waiting"]["why"]
        click_button(app, "Send the result")
        click_button(app, "Run")
    run = workspace.store.get_run(workspace.store.list_runs(workspace.store.list_jobs("tools")[0].id)[-1].id)
    assert (run.status, {step.status for step in run.steps}) == ("ok", {"ok"})
    assert not app.error


def test_link_opens_a_paused_session_with_its_model_and_executes_nothing(open_page, workspace, server):
    server.enqueue_replies(ADD_CALL_REPLY)
    run = SessionDriver(workspace, "hand").start_session(build_test_toolset("add"), single_step=True)
    app = open_page("tools", job=run.job)
    assert ("run add" in get_page_text(app), len(server.requests), len(workspace.store.get_run(run.id).steps)) == (
        True,
        1,
        1,
    )
    assert "new branch" not in get_page_text(app)


def test_new_messages_and_token_increase_are_shown(open_page, workspace, server):
    server.enqueue_replies(ADD_CALL_REPLY, MockReply("3", usage=(25, 1)))
    app = open_page("tools", job=SessionDriver(workspace, "hand").start_session(build_test_toolset("add")).job)
    assert "3 messages, 2 new · 1 tool · 25 tokens (+15)" in get_page_text(app).replace("\\", "")
    assert get_page_text(app).count("New]") == 2


def test_agent_structured_answer_call_lists_only_the_options_sent(open_page, workspace, server):
    server.enqueue_replies("3", '{"total": 3}')
    run = SessionDriver(workspace, "agent").start_session(
        build_test_toolset("add"), answer_schema="class Total(BaseModel):\n    total: int"
    )
    assert "(+0) · response_format=json_schema]" in get_page_text(open_page("tools", job=run.job)).replace("\\", "")


def test_recording_renders_and_plays_without_a_model_or_saved_tools(open_page, workspace, server, data_directory):
    source = registry.ToolSource(kind="python", text='def double(n: int):\n    "Double."\n    return 2 * n')
    server.enqueue_replies(MockReply(calls=[("double", {"n": 4})]), "Eight")
    run = SessionDriver(workspace, "agent").start_session(build_test_toolset(source=source))
    job = file_format.import_recording(workspace.store, file_format.export_recording(workspace, run.job))
    (data_directory / "config.toml").write_text("")
    assert "return 2 * n" in get_page_text(open_page("tools", job=job.id, view="tools"))
    assert "tool-finished" in get_page_text(open_page("tools", job=job.id, view="streams"))
    assert "Eight" in get_page_text(
        open_page("tools", job=playback.start_playback(workspace, job, is_stepping=False).id)
    )
    assert len(server.requests) == 2


def test_missing_model_error_suggests_a_recording(open_page):
    app = click_button(open_page("tools", model="nowhere:m", example="two-sums"), "Run this example")
    assert "Watch a recording" in app.error[0].value


def test_transferred_history_includes_its_tools_and_does_not_start_automatically(
    open_page, workspace, server, call_model
):
    custom_definition = {
        "type": "function",
        "function": {"name": "look.up", "description": "", "parameters": {"type": "object"}},
    }
    call_model(
        messages=[HumanMessage("Transferred")], tools=[*build_test_toolset("add").definitions, custom_definition]
    )
    app = open_page("tools", model="lab:m", **{"from": workspace.store.list_all_runs()[0].id})
    assert len(server.requests) == 1
    server.enqueue_replies(ADD_CALL_REPLY, "3")
    click_button(app, "Run")
    assert get_session_data(workspace.store.get_job(workspace.store.list_jobs("tools")[0].id)).toolset.names == [
        "add",
        "look.up",
    ]
    assert [message["content"] for message in server.requests[-1].messages][::2] == ["Transferred", "3"]


def test_unsupported_settings_are_disabled_with_the_reason(open_page):
    app = open_page("tools", model="ollama:m")
    app.session_state["loop-open"] = True
    app.run()
    assert [toggle.disabled for toggle in app.toggle if toggle.key.startswith("loop:")] == [True, True]
    assert len(app.selectbox(key="loop:tool_choice").options) == 2
    assert "Ollama cannot force" in get_page_text(app)


def test_ignored_tool_choice_and_repeated_call_show_warnings(open_page, workspace, server):
    server.respond = lambda request: ADD_CALL_REPLY
    run = SessionDriver(workspace, "hand").start_session(
        build_test_toolset("add", "multiply"), tool_choice="multiply", max_steps=2
    )
    assert "was ignored" in get_page_text(open_page("tools", job=run.job, at="1"))
    warnings = " ".join(warning.value for warning in open_page("tools", job=run.job, at="4").warning)
    assert ("Step limit" in warnings, "this very call" in warnings) == (True, True)


@pytest.mark.parametrize(("result", "expected_warning_count"), [(None, 1), (branches.build_rejection_result(), 0)])
def test_pending_call_warns_if_the_parent_branch_executed_it(
    open_page, workspace, server, result, expected_warning_count
):
    server.enqueue_replies(MockReply(calls=[("restart_service", {"service": "web"})]))
    driver = SessionDriver(workspace, "hand")
    driver.start_session(build_test_toolset("restart_service"))
    driver.perform_action(session_actions.resolve_pending_call, result)
    driver.perform_action(session_actions.start_branch, lambda run: branches.fork_branch(run, run.messages[:2], ""))
    assert len(open_page("tools", job=driver.job_id).warning) == expected_warning_count


def test_pending_call_warns_if_a_later_branch_executed_it(open_page, workspace, server):
    server.enqueue_replies(MockReply(calls=[("restart_service", {"service": "web"})]))
    driver = SessionDriver(workspace, "hand")
    first_run = driver.start_session(build_test_toolset("restart_service"))
    driver.perform_action(session_actions.start_branch, lambda run: branches.fork_branch(run, run.messages, ""))
    driver.perform_action(session_actions.resolve_pending_call, None)
    assert "has run before" in open_page("tools", job=driver.job_id, run=first_run.id).warning[0].value


def test_trial_runs_once_per_approval(open_page):
    app = open_page("tools", model="lab:m", tab="Tool shelf", show="restart_service")
    assert not is_button_enabled(app, "Run it alone")
    app.checkbox[0].check().run()
    assert "was restarted" in get_page_text(click_button(app, "Run it alone"))
    assert not is_button_enabled(app, "Run it alone")


def test_saved_tool_keeps_its_name(open_page, workspace, server):
    registry.save_source(
        workspace, registry.ToolSource(kind="json", text=json.dumps({"name": "查询 订单", "result": "sent"}))
    )
    server.respond = respond_with_first_tool_call
    app = open_page("tools", model="lab:m", tool="yours/查询 订单")
    click_button(app.chat_input[0].set_value("Where is it?").run(), "Run")
    tool_message = workspace.store.get_run(workspace.store.list_all_runs()[0].id).messages[2]
    assert (tool_message.name, tool_message.text) == ("查询 订单", "sent")


def test_link_to_a_deleted_session_shows_an_error(open_page):
    assert "no longer exists" in open_page("tools", model="lab:m", job="deleted").error[0].value
