import subprocess

from playwright.sync_api import expect

from tests.proxy.programs import build_run_command, build_run_environment, write_program
from tests.support.mock_model_server import MockReply

TOOL_LOOP_PROGRAM = """
import json, openai
messages = [{"role": "user", "content": "Double something."}]
tools = [{"type": "function", "function": {"name": "double", "parameters": {"type": "object"}}}]
create = openai.OpenAI().chat.completions.create
while (reply := create(model="gpt-4o-mini", messages=messages, tools=tools).choices[0].message).tool_calls:
    result = 2 * json.loads(reply.tool_calls[0].function.arguments)["number"]
    print("tool returned", result)
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": str(result)}]
print(reply.content)
"""


def test_program_in_another_process_acts_on_an_edited_reply(app, page, mock_provider, tmp_path):
    mock_provider.enqueue_replies(MockReply(calls=[("double", {"number": 1})]), "Finished.")
    page.goto(app.get_owner_link().replace("/?", "/tools?tab=Your+program&"))
    expect(page.get_by_text("Run it through Turnscope")).to_be_visible()
    command = build_run_command(write_program(tmp_path, TOOL_LOOP_PROGRAM), "--break")
    environment = build_run_environment(mock_provider, TURNSCOPE_HOME=str(app.data_directory))
    with subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            expect(page.get_by_text("Paused").first).to_be_visible(timeout=60_000)
            page.get_by_role("link", name="Show calls").click()
            expect(page.get_by_text("Paused before the request is sent")).to_be_visible()
            page.get_by_role("button", name="Step").click()
            page.get_by_label("Tool calls").fill('[{"name": "double", "arguments": {"number": 21}}]')
            page.get_by_role("button", name="Continue").click()
            assert process.communicate(timeout=60)[0] == "tool returned 42\nFinished.\n"
        finally:
            process.terminate()
    expect(page.locator(".st-key-timeline")).to_contain_text("number=21 → 42")
    expect(page.locator(".st-key-timeline")).to_contain_text("Finished.")
