"""Times concurrent streams to the visitors of a shared app: `python -m benchmarks.visitors [VISITORS]`.

One visitor is a real Chromium. To avoid browser overhead, the others are WebSocket clients with their own
cookies, and their lag ends when the last token arrives.
"""

import asyncio
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from benchmarks.render_timing import time_until_rendered
from tests.browser.fixtures import launch_chromium, open_loopback_page, run_app
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope import event_loop

PASSWORD = "benchmark"
TOKEN_COUNT, TOKENS_PER_SECOND = 500, 50


def build_tokens(visitor_name):
    return [f" {visitor_name}w{number}" + ("\n\n" if number % 40 == 39 else "") for number in range(TOKEN_COUNT)] + [
        f" {visitor_name}end"
    ]


class ProtocolClient:
    def __init__(self, websocket):
        self.websocket, self.widget_ids, self.markdown_by_path, self.finished_at = websocket, {}, {}, None

    async def run_script(self, set_widget_states=lambda widget_states: None):
        back_message = BackMsg()
        back_message.rerun_script.query_string = "model=lab:m"
        set_widget_states(back_message.rerun_script.widget_states.widgets)
        await self.websocket.send_bytes(back_message.SerializeToString())
        while True:
            forward_message = ForwardMsg.FromString(await self.websocket.receive_bytes())
            element = forward_message.delta.new_element
            if (element_type := element.WhichOneof("type")) in ("text_input", "button", "chat_input"):
                widget = getattr(element, element_type)
                self.widget_ids[getattr(widget, "label", element_type)] = widget.id
            elif element_type == "markdown":
                self.markdown_by_path[tuple(forward_message.metadata.delta_path)] = element.markdown.body
                if re.search(r"v\d+end", element.markdown.body):
                    self.finished_at = self.finished_at or time.time()
            if (
                forward_message.HasField("script_finished")
                and forward_message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY
            ):
                return


async def connect_visitor(url):
    session = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
    (await session.get(url, headers={"Accept": "text/html"})).release()
    client = ProtocolClient(await session.ws_connect(f"{url}/_stcore/stream"))
    client.session = session
    await client.run_script()

    def enter_password(widget_states):
        widget_states.add(id=client.widget_ids["Password for the host's models"], string_value=PASSWORD)
        widget_states.add(id=client.widget_ids["Unlock"], trigger_value=True)

    await client.run_script(enter_password)
    return client


async def send_message(client, visitor_name):
    await client.run_script(
        lambda widget_states: setattr(
            widget_states.add(id=client.widget_ids["chat_input"]).chat_input_value, "data", visitor_name
        )
    )
    await client.session.close()


def get_resident_mb(app):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{app.process.pid}/status").read_text())[1]) // 1024


def main(visitor_count):
    server = MockModelServer()
    server.respond = lambda request: MockReply(
        build_tokens(request.messages[-1]["content"]), chunk_interval=1 / TOKENS_PER_SECOND
    )
    with tempfile.TemporaryDirectory() as data_directory:
        Path(data_directory, "config.toml").write_text(
            "shared = true\n" + server.format_config(concurrency=visitor_count)
        )
        with (
            run_app(data_directory, {"TURNSCOPE_PASSWORD": PASSWORD}) as app,
            launch_chromium() as browser,
            open_loopback_page(browser) as page,
        ):
            page.goto(f"{app.url}/?model=lab:m")
            page.get_by_role("textbox", name="Password").fill(PASSWORD)
            page.get_by_role("button", name="Unlock").click()
            page.get_by_role("button", name="Settings").wait_for()
            page.wait_for_timeout(5000)
            initial_mb = get_resident_mb(app)
            clients = {
                f"v{number}": event_loop.run_blocking(connect_visitor(app.url)) for number in range(1, visitor_count)
            }
            chat_input = page.get_by_test_id("stChatInputTextArea")
            chat_input.fill("v0")
            futures = [
                event_loop.schedule_coroutine(asyncio.wait_for(send_message(client, visitor_name), 120))
                for visitor_name, client in clients.items()
            ]
            rendered_times = {"v0": time_until_rendered(page, ["v0end"], lambda: chat_input.press("Enter"))[1] / 1000}
            texts_by_visitor = {"v0": page.get_by_role("main").inner_text()}
            for future, (visitor_name, client) in zip(futures, clients.items(), strict=True):
                future.result()
                rendered_times[visitor_name] = client.finished_at
                texts_by_visitor[visitor_name] = " ".join(text for _, text in sorted(client.markdown_by_path.items()))
            complete_count = sum(
                re.findall(r"v\d+(?:w\d+|end)", text) == "".join(build_tokens(visitor_name)).split()
                for visitor_name, text in texts_by_visitor.items()
            )
            lags = {
                (visitor_name := request.messages[-1]["content"]): (rendered_times[visitor_name] - request.ended_at)
                * 1000
                for request in server.requests
            }
            print(f"{complete_count} of {visitor_count} received their own complete reply of {TOKEN_COUNT} tokens")
            print(f"Lag: median {statistics.median(lags.values()):.0f} ms, worst {max(lags.values()):.0f} ms")
            print(f"Lag in Chromium: {lags['v0']:.0f} ms")
            print(f"Memory: {initial_mb} MB with one visitor, {get_resident_mb(app)} MB after")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
