"""Times the Chat page in Chromium against a mock server: `python -m benchmarks.chat_page [clicks] [memory]`."""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage

from benchmarks.render_timing import MARKERS, time_until_rendered
from tests.browser.fixtures import launch_chromium, open_loopback_page, run_app
from tests.support.mock_model_server import MockModelServer, MockReply
from tests.support.polling import wait_until
from turnscope.chat import conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question
from turnscope.storage.records import generate_id
from turnscope.workspaces.workspace import Workspace


def seed_conversation(workspace, message_count):
    """Create a conversation of `message_count` messages by copying one real turn, and return its job id."""
    job = conversations.create_conversation(ChainConfig())
    run = turn_actions.start_turn(
        workspace, job, None, workspace.resolve_model("lab:m"), Question("A question, with a few more words.")
    )
    wait_until(lambda: run.status == "ok")
    for start_index in range(2, message_count, 2):
        extended_messages = [
            *run.messages,
            run.messages[0],
            AIMessage(f"Message {start_index}, with a **few** more words."),
        ]
        turn_data = run.data | {"start": start_index, "end": start_index + 1}
        run = run.model_copy(update={"id": generate_id(), "parent": run.id, "created": time.time(), "data": turn_data})
        run.messages = extended_messages
        workspace.store.save_run(run)
    return job.id


def wait_until_idle(page, idle_seconds=0.5):
    page.wait_for_selector('[data-test-script-state="notRunning"] [data-testid="stChatInputTextArea"]')
    page.wait_for_timeout(idle_seconds * 1000)


def send_message(page, marker):
    chat_input = page.get_by_test_id("stChatInputTextArea")
    chat_input.fill("Go on.")
    return time_until_rendered(page, [marker], lambda: chat_input.press("Enter"))


def measure_clicks(page, server, workspace, app):
    for message_count in (10, 2000):
        page.goto(f"{app.url}/?model=lab:m&job={seed_conversation(workspace, message_count)}")
        wait_until_idle(page, 4)
        durations_by_button = {"Edit": [], "Regenerate": [], "Previous version": []}
        for _ in range(5):
            server.enqueue_replies(MockReply([marker := next(MARKERS), " and more"], chunk_interval=0.3))
            clicks = [("Regenerate", marker), ("Previous version", "lab:m"), ("Edit", "makes a branch")]
            for button_name, expected_text in clicks:
                start_time, rendered_time = time_until_rendered(
                    page, [expected_text], page.get_by_role("button", name=button_name).last.click
                )
                durations_by_button[button_name].append(rendered_time - start_time)
                wait_until_idle(page)
            page.get_by_role("button", name="Cancel").click()
            wait_until_idle(page)
        print(
            f"{message_count} messages, median ms:",
            {button_name: statistics.median(durations) for button_name, durations in durations_by_button.items()},
        )


def measure_memory(page, server, workspace, app):
    for turn_index in range(2001):
        if turn_index % 100 == 0:
            page.goto(f"{app.url}/?model=lab:m")
            wait_until_idle(page, 0 if turn_index else 8)
            server.requests.clear()
        if turn_index % 250 == 0:
            resident_match = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{app.process.pid}/status").read_text())
            print(f"After {turn_index} turns: {int(resident_match[1]) // 1024} MB", flush=True)
        server.enqueue_replies(MockReply([marker := next(MARKERS), *[" and more"] * 50]))
        send_message(page, marker)


def main(benchmark_names):
    server = MockModelServer()
    for benchmark in (measure_clicks, measure_memory):
        if benchmark_names and benchmark.__name__.removeprefix("measure_") not in benchmark_names:
            continue
        with tempfile.TemporaryDirectory() as data_directory:
            Path(data_directory, "config.toml").write_text(server.format_config())
            workspace = Workspace(Path(data_directory))
            with run_app(data_directory) as app, launch_chromium() as browser, open_loopback_page(browser) as page:
                benchmark(page, server, workspace, app)


if __name__ == "__main__":
    main(sys.argv[1:])
