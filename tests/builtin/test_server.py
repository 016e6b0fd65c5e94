import asyncio
import math
import subprocess
import sys
import time

import httpx
import pytest

from tests.builtin.fixtures import stop_servers
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models.builtin import catalog, server_pool

SMALLEST_MODEL = "smollm2-135m"
CHAT_REQUEST = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}


@pytest.fixture(autouse=True)
def empty_server_pool(builtin_model):
    builtin_model(SMALLEST_MODEL)
    stop_servers()
    yield
    stop_servers()


@pytest.fixture
def model_aliases(tmp_path):
    """Three symbolic links to the smallest model."""
    for name in "abc":
        (tmp_path / f"{name}.gguf").symlink_to(catalog.get_model(SMALLEST_MODEL).path)
    return [str(tmp_path / f"{name}.gguf") for name in "abc"]


def start_server(name=SMALLEST_MODEL):
    return event_loop.run_blocking(server_pool.ensure_server(name))


def create_client(endpoint):
    headers = {"Authorization": f"Bearer {endpoint.api_key}"}
    return httpx.Client(base_url=endpoint.base_url, headers=headers, timeout=60, trust_env=False)


def post_json(endpoint, path, **body):
    with create_client(endpoint) as client:
        return client.post(path, json=body)


def get_answer(endpoint):
    response = post_json(endpoint, "/chat/completions", max_tokens=12, **CHAT_REQUEST)
    return response.json()["choices"][0]["message"]["content"]


def test_server_rejects_requests_without_its_api_key():
    endpoint = start_server()
    root_url = endpoint.base_url.removesuffix("/v1")
    assert root_url.startswith("http://127.0.0.1:")
    assert endpoint.api_key not in f"{endpoint} {server_pool._servers[SMALLEST_MODEL].child.process.args}"
    with httpx.Client(
        base_url=root_url, headers={"Origin": "https://example.com"}, timeout=60, trust_env=False
    ) as unauthenticated_client:
        assert unauthenticated_client.post("/v1/chat/completions", json=CHAT_REQUEST).status_code == 401
        assert not unauthenticated_client.options("/v1/chat/completions").headers.get("access-control-allow-origin")
        assert unauthenticated_client.get("/").is_error


def test_callers_share_one_startup_even_if_the_first_is_cancelled(capfd):
    async def start_concurrently():
        first_task, *other_tasks = (asyncio.create_task(server_pool.ensure_server(SMALLEST_MODEL)) for _ in range(4))
        await asyncio.sleep(0)
        first_task.cancel()
        return await asyncio.gather(*other_tasks)

    (endpoint,) = set(event_loop.run_blocking(start_concurrently()))
    assert "Paris" in get_answer(endpoint)
    assert capfd.readouterr() == ("", "")


def test_exited_server_is_restarted():
    first_endpoint = start_server()
    server_pool._servers[SMALLEST_MODEL].stop()
    assert start_server().api_key != first_endpoint.api_key
    assert "Paris" in get_answer(start_server())


def test_input_over_the_context_size_is_rejected():
    endpoint = start_server()
    response = post_json(
        endpoint, "/chat/completions", messages=[{"role": "user", "content": "word " * endpoint.context_size}]
    )
    assert (response.status_code, response.json()["error"]["type"]) == (400, "exceed_context_size_error")


def test_corrupt_file_fails_with_the_cause(tmp_path):
    with catalog.get_model(SMALLEST_MODEL).path.open("rb") as model_file:
        (tmp_path / "truncated.gguf").write_bytes(model_file.read(5_000_000))
    with pytest.raises(UserError, match=r"could not start: .*corrupted or incomplete"):
        start_server(str(tmp_path / "truncated.gguf"))


def test_least_recently_used_idle_server_is_evicted_and_a_busy_one_is_not(model_aliases, monkeypatch):
    monkeypatch.setattr(server_pool, "MAX_LOADED_MODELS", 2)
    monkeypatch.setattr(server_pool, "RESERVATION_SECONDS", 0)
    busy_model, idle_model, new_model = model_aliases
    busy_endpoint, _ = start_server(busy_model), start_server(idle_model)
    unbounded_request = {**CHAT_REQUEST, "stream": True, "ignore_eos": True}
    with (
        create_client(busy_endpoint) as client,
        client.stream("POST", "/chat/completions", json=unbounded_request) as response,
    ):
        next(lines := response.iter_lines())
        start_server(new_model)
        assert set(server_pool._servers) == {busy_model, new_model}
        lines.close()
    assert "Paris" in get_answer(start_server(busy_model))
    start_server(idle_model)
    assert set(server_pool._servers) == {busy_model, idle_model}


def test_server_exits_when_its_parent_is_killed():
    code = (
        "from turnscope import event_loop; from turnscope.models.builtin import server_pool;"
        f"print(event_loop.run_blocking(server_pool.ensure_server({SMALLEST_MODEL!r})).base_url, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent_process:
        health_url = parent_process.stdout.readline().decode().strip() + "/health"
        assert httpx.get(health_url, timeout=60, trust_env=False).is_success
        parent_process.kill()
    with pytest.raises(httpx.TransportError):
        for _ in range(200):
            httpx.get(health_url, timeout=60, trust_env=False)
            time.sleep(0.05)


def test_embeddings_are_close_for_similar_texts_and_reject_overlong_input(builtin_model):
    builtin_model("minilm")
    endpoint = start_server("minilm")
    texts = ["The cat is asleep.", "A kitten is napping.", "Interest rates rose again."]
    cat_vector, kitten_vector, rates_vector = (
        row["embedding"] for row in post_json(endpoint, "/embeddings", input=texts).json()["data"]
    )
    assert math.dist(cat_vector, kitten_vector) < 1 < 1.3 < math.dist(cat_vector, rates_vector)
    assert post_json(endpoint, "/embeddings", input="word " * 500).is_success
    assert post_json(endpoint, "/embeddings", input="word " * 600).is_error
