"""A Chat Completions server with no response delay. It runs in its own process, so it shares no GIL with its client.

python -m benchmarks.instant_server PORT WORD_COUNT
"""

import contextlib
import json
import socket
import subprocess
import sys
import time

from aiohttp import web

COMMON_FIELDS = {"id": "chatcmpl-1", "created": 1, "model": "m"}
JSON_REPLY = json.dumps({"name": "Ada", "city": "Lyon", "seats": 4})


def format_chunk(delta, finish_reason=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return f"data: {json.dumps(COMMON_FIELDS | {'object': 'chat.completion.chunk', 'choices': choices})}\n\n".encode()


def build_reply(fragments):
    """Return the chunks of a streamed response, and the body of an unstreamed one, which has the last fragment."""
    chunks = [
        *(format_chunk({"content": fragment}) for fragment in fragments),
        format_chunk({}, "stop"),
        b"data: [DONE]\n\n",
    ]
    choice = {"index": 0, "message": {"role": "assistant", "content": fragments[-1].strip()}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": len(fragments), "total_tokens": 10 + len(fragments)}
    return chunks, COMMON_FIELDS | {"object": "chat.completion", "choices": [choice], "usage": usage}


def serve_completions(port, word_count):
    text_reply, json_reply = build_reply([f" word{index}" for index in range(word_count)]), build_reply([JSON_REPLY])

    async def handle_request(request):
        request_body = await request.json()
        chunks, body = json_reply if "response_format" in request_body else text_reply
        if not request_body.get("stream"):
            return web.json_response(body)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", handle_request)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        return probe_socket.getsockname()[1]


@contextlib.contextmanager
def run_server(command, port, log_path, **popen_options):
    """Run `command`, and yield its base URL once it listens on `port`."""
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file, **popen_options) as process,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            assert process.poll() is None, log_path.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def run_instant_server(directory, word_count):
    port = find_free_port()
    return run_server([sys.executable, "-m", __spec__.name, str(port), str(word_count)], port, directory / "server.log")


if __name__ == "__main__":
    serve_completions(*map(int, sys.argv[1:]))
