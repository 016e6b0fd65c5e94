import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from tests.support.mock_openai_apis import build_delta, format_sse
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.errors import UserError
from turnscope.event_loop import run_blocking
from turnscope.recordings import file_format
from turnscope.tool_loop import branches
from turnscope.tool_loop.session_actions import (
    BranchVersion,
    continue_session,
    resolve_pending_call,
    send_follow_up,
    start_branch,
)
from turnscope.tools import registry
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.mcp_client import close_servers
from turnscope.tools.tool import ToolOutput

RESTART_CALL = ("restart_service", {"service": "web"})
RESTART_REPLY = MockReply(calls=[RESTART_CALL])
RESTART_TOOLSET = build_test_toolset("restart_service")

# Approves the pending call in a subprocess, whose tool prints a line and then hangs.
SUBPROCESS_SCRIPT = """
import asyncio, dataclasses, sys
from tests.tools.session_driver import SessionDriver
from turnscope.tool_loop.session_actions import resolve_pending_call
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.workspaces.workspace import get_owner_workspace

async def print_and_hang(args, context):
    print("started", flush=True)
    await asyncio.sleep(60)

BUILTIN_TOOLS["restart_service"] = dataclasses.replace(BUILTIN_TOOLS["restart_service"], run=print_and_hang)
driver = SessionDriver(get_owner_workspace(), "hand")
driver.job_id, driver.run_id = sys.argv[1:]
driver.perform_action(resolve_pending_call, None)
"""


@pytest.fixture
def restarted_services(monkeypatch):
    """The services that the tool was executed for. Restarting "search" hangs."""
    services = []

    async def restart_service(args, context):
        services.append(args["service"])
        await asyncio.sleep(60 if args["service"] == "search" else 0.02)
        return ToolOutput("Restarted")

    monkeypatch.setitem(
        BUILTIN_TOOLS, "restart_service", replace(BUILTIN_TOOLS["restart_service"], run=restart_service)
    )
    return services


def test_run_does_not_bypass_approval(driver, server, restarted_services):
    server.enqueue_replies(RESTART_REPLY, "Done")
    driver.start_session(RESTART_TOOLSET)
    assert (driver.perform_action(continue_session).status, driver.required_input, restarted_services) == (
        "paused",
        "approval",
        [],
    )
    assert (driver.perform_action(resolve_pending_call, None).status, restarted_services) == ("ok", ["web"])


def test_rejected_call_is_not_executed_and_is_reported_to_the_model(driver, server, restarted_services):
    server.enqueue_replies(RESTART_REPLY, "I did not")
    driver.start_session(RESTART_TOOLSET)
    driver.perform_action(resolve_pending_call, branches.build_rejection_result())
    assert ("rejected" in server.requests[1].messages[-1]["content"], restarted_services) == (True, [])


def test_concurrent_approvals_execute_one_call_once(driver, server, restarted_services, workspace):
    server.enqueue_replies(MockReply(calls=[RESTART_CALL, RESTART_CALL]))
    version = BranchVersion.from_run(driver.start_session(RESTART_TOOLSET))

    def click_approve(_):
        with suppress(UserError):
            resolve_pending_call(workspace, version, driver.build_run_request(), None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(click_approve, range(12)))
    driver.wait_until_idle()
    driver.perform_action(resolve_pending_call, None, version=version)
    assert (restarted_services, driver.required_input) == (["web"], "approval")


def test_approval_does_not_apply_to_a_later_call_with_the_same_id(driver, server, restarted_services):
    call = {"index": 0, "id": "call_0", "function": {"name": RESTART_CALL[0], "arguments": '{"service": "web"}'}}
    server.respond = lambda request: RawResponse(format_sse(build_delta("tool_calls", tool_calls=[call]), "[DONE]"))
    driver.start_session(RESTART_TOOLSET)
    driver.perform_action(resolve_pending_call, None)
    assert (restarted_services, driver.required_input) == (["web"], "approval")


def test_retrying_the_next_model_call_does_not_repeat_the_tool_call(driver, server, restarted_services):
    server.enqueue_replies(RESTART_REPLY, build_error_response(400, "No"), "Done")
    driver.start_session(RESTART_TOOLSET)
    assert driver.perform_action(resolve_pending_call, None).status == "error"
    assert (driver.perform_action(continue_session).status, restarted_services) == ("ok", ["web"])


def test_new_branch_requires_new_approval(driver, server, restarted_services):
    server.enqueue_replies(RESTART_REPLY, "Done")
    driver.start_session(RESTART_TOOLSET)
    driver.perform_action(resolve_pending_call, None)
    driver.perform_action(start_branch, lambda run: branches.fork_branch(run, run.messages[:2], ""))
    assert (restarted_services, driver.required_input) == (["web"], "approval")


@pytest.mark.parametrize("next_action", ["resume", "follow up", "other model"])
def test_a_stopped_call_is_reported_as_unknown_and_not_repeated(
    driver, server, restarted_services, workspace, next_action
):
    server.enqueue_replies(MockReply(calls=[("restart_service", {"service": "search"})]), "Check it")
    resolve_pending_call(
        workspace, BranchVersion.from_run(driver.start_session(RESTART_TOOLSET)), driver.build_run_request(), None
    )
    wait_until(lambda: restarted_services)
    workspace.worker.stop(driver.job_id)
    driver.wait_until_idle()
    driver.model = "lab:other" if next_action == "other model" else driver.model
    run = (
        driver.perform_action(send_follow_up, "Well?")
        if next_action == "follow up"
        else driver.perform_action(continue_session)
    )
    assert (run.status, "unknown" in driver.message_texts[2], restarted_services) == ("ok", True, ["search"])


def test_call_started_by_another_process_is_not_repeated_before_or_after_its_crash(
    workspace, server, restarted_services
):
    server.enqueue_replies(RESTART_REPLY, "Check it")
    driver = SessionDriver(workspace, "hand")
    version = BranchVersion.from_run(driver.start_session(RESTART_TOOLSET))
    command = [sys.executable, "-c", SUBPROCESS_SCRIPT, driver.job_id, driver.run_id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        try:
            assert process.stdout.readline().strip() == b"started"
            with pytest.raises(UserError, match="Another Turnscope process"):
                resolve_pending_call(workspace, version, driver.build_run_request(), None)
        finally:
            process.kill()
    assert driver.perform_action(resolve_pending_call, None, version=version).status == "interrupted"
    assert (
        driver.perform_action(continue_session).status,
        "unknown" in driver.message_texts[2],
        restarted_services,
    ) == (
        "ok",
        True,
        [],
    )


def test_recording_cannot_disable_approval(driver, server, restarted_services, workspace):
    server.enqueue_replies(RESTART_REPLY)
    driver.start_session(RESTART_TOOLSET)
    job = workspace.store.get_job(driver.job_id)
    job.data["kit"]["definitions"][0]["needs_approval"] = False
    job.data["kit"]["sources"].insert(0, [{"kind": "json", "text": '{"name": "restart_service"}'}, [RESTART_CALL[0]]])
    workspace.store.save_job(job)
    driver.job_id = file_format.import_recording(workspace.store, file_format.export_recording(workspace, job.id)).id
    driver.run_id = recorded_run_id = workspace.store.list_runs(driver.job_id)[0].id
    with pytest.raises(UserError, match="Step or Run"):
        driver.perform_action(resolve_pending_call, None)
    driver.wait_until_idle()
    run = driver.perform_action(continue_session)
    assert (run.parent, run.recorded, driver.required_input, restarted_services) == (
        recorded_run_id,
        False,
        "approval",
        [],
    )


def test_an_mcp_tool_waits_for_approval_and_then_runs_once(workspace, server, data_directory):
    server_script_path = Path(__file__).with_name("mcp_server.py")
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(f"[mcp.notes]\ncommand = '{sys.executable}'\nargs = ['{server_script_path}']\n")
    source, driver = registry.ToolSource(kind="mcp", text="notes"), SessionDriver(workspace, "agent")
    server.enqueue_replies(MockReply(calls=[("add_note", {"note": "a"})]), "Kept")
    try:
        driver.start_session(
            registry.build_toolset([(source, tool) for tool in run_blocking(registry.load_tools(workspace, source))[0]])
        )
        assert driver.required_input == "approval"
        driver.perform_action(resolve_pending_call, None)
    finally:
        run_blocking(close_servers())
    assert driver.message_texts[2:] == ["1", "Kept"]
