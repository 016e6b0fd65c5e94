"""In shared mode, the engine isolates visitors and requires the password for the host's providers."""

import asyncio
import dataclasses

import pytest
from langchain_core.messages import HumanMessage

from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope import event_loop
from turnscope.comparison.job_data import ComparisonJobData
from turnscope.comparison.runner import start_comparison
from turnscope.comparison.suite import Column
from turnscope.errors import UserError
from turnscope.jobs.model_calls import invoke_model
from turnscope.models.embeddings import embed_texts
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.storage.records import Run
from turnscope.workspaces import spending_limit, visitor_workspace

PASSWORD = "open sesame 芝麻"


@pytest.fixture(autouse=True)
def shared_mode(monkeypatch):
    monkeypatch.setenv("TURNSCOPE_PASSWORD", PASSWORD)
    monkeypatch.setenv("TAVILY_API_KEY", "tvly-host-api-key")
    monkeypatch.setattr(visitor_workspace, "_failed_logins", visitor_workspace.SlidingWindowCounter())
    monkeypatch.setattr(visitor_workspace, "_open_workspaces", {})


def start_run(workspace, spec, kind="chat"):
    async def run_work(run):
        await invoke_model(spec, [HumanMessage("Hi")])

    run = Run(kind=kind)
    return run, workspace.worker.start_run(run, run_work)


def run_chat(workspace, spec):
    return start_run(workspace, spec)[1].result(30)


def create_unlocked_visitor(workspace, token="a"):
    visitor = visitor_workspace.get_visitor_workspace(workspace, token)
    visitor.unlock(PASSWORD)
    return visitor


def append_config(data_directory, text):
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(text)


def test_runs_are_isolated_between_visitors_and_host(workspace):
    first_visitor, second_visitor = create_unlocked_visitor(workspace, "a"), create_unlocked_visitor(workspace, "b")
    visitor_run, host_run = (
        run_chat(first_visitor, first_visitor.resolve_model("lab:m")),
        run_chat(workspace, workspace.resolve_model("lab:m")),
    )
    assert visitor_workspace.get_visitor_workspace(workspace, "a").worker.get_run(visitor_run.id).status == "ok"
    assert [
        second_visitor.worker.get_run(visitor_run.id),
        workspace.worker.get_run(visitor_run.id),
        first_visitor.worker.get_run(host_run.id),
    ] == [None] * 3


@pytest.mark.parametrize("model", ["lab:m", "openai:m", "ollama:m", "builtin:smollm2-135m"])
def test_host_providers_require_the_password(workspace, server, model):
    visitor = visitor_workspace.get_visitor_workspace(workspace, "a")
    with pytest.raises(UserError, match="password"):
        visitor.resolve_model(model)
    assert "password" in run_chat(visitor, workspace.resolve_model(model)).error
    assert (server.requests, visitor.get_tavily_key(), list(visitor.get_providers())) == (
        [],
        None,
        ["openai", "anthropic", "gemini", "deepseek"],
    )


def test_unlock_fails_when_no_password_is_configured(workspace, monkeypatch):
    visitor = create_unlocked_visitor(workspace)
    monkeypatch.delenv("TURNSCOPE_PASSWORD")
    with pytest.raises(UserError):
        visitor.unlock("")
    assert not visitor.is_unlocked


def test_failed_logins_are_limited_per_visitor_and_globally(workspace):
    for index in range(
        visitor_workspace.MAX_TOTAL_FAILED_LOGINS_PER_MINUTE // visitor_workspace.MAX_VISITOR_FAILED_LOGINS_PER_MINUTE
    ):
        visitor = visitor_workspace.get_visitor_workspace(workspace, str(index))
        for _ in range(visitor_workspace.MAX_VISITOR_FAILED_LOGINS_PER_MINUTE):
            with pytest.raises(UserError, match="Incorrect password"):
                visitor.unlock("guess")
        with pytest.raises(UserError, match="too many"):
            visitor.unlock(PASSWORD)
    with pytest.raises(UserError, match="too many"):
        create_unlocked_visitor(workspace, "new_visitor")


def test_visitor_api_key_is_private_and_never_persisted(workspace, server, data_directory, monkeypatch):
    monkeypatch.setitem(
        PROVIDER_ADAPTERS, "deepseek", dataclasses.replace(PROVIDER_ADAPTERS["deepseek"], base_url=server.url)
    )
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-host-api-key")
    visitor, other_visitor = (
        visitor_workspace.get_visitor_workspace(workspace, "a"),
        visitor_workspace.get_visitor_workspace(workspace, "b"),
    )
    with pytest.raises(UserError, match="cannot be saved"):
        visitor.keys.set_key(visitor.get_providers()["deepseek"], "sk-visitor-api-key", save=True)
    visitor.keys.set_key(visitor.get_providers()["deepseek"], "sk-visitor-api-key")
    assert run_chat(visitor, visitor.resolve_model("deepseek:deepseek-flash")).status == "ok"
    assert (server.requests[0].headers["authorization"], spending_limit.get_total_spent(workspace.store)) == (
        "Bearer sk-visitor-api-key",
        0,
    )
    assert other_visitor.get_providers()["deepseek"].key == ""
    assert not any(b"sk-visitor-api-key" in path.read_bytes() for path in data_directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("model", ["qwen2.5-1.5b", "owner/repo/file.gguf", "~/private.gguf"])
def test_visitor_cannot_download_a_model_or_load_a_path(workspace, model, monkeypatch, tmp_path):
    monkeypatch.setenv("TURNSCOPE_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="visitors cannot"):
        create_unlocked_visitor(workspace).resolve_model(f"builtin:{model}")


def test_visitor_cannot_send_extra_body_to_a_host_provider(workspace):
    visitor = create_unlocked_visitor(workspace)
    assert (
        "extra body"
        in run_chat(
            visitor, visitor.resolve_model("lab:m").with_settings(extra_body={"model": "expensive-model"})
        ).error
    )


def test_rate_concurrency_and_visitors_are_limited(workspace, server, data_directory):
    append_config(data_directory, "[limits]\ncalls_per_minute = 3\nconcurrency = 2\nvisitors = 1")
    visitor = create_unlocked_visitor(workspace)
    server.respond = lambda request: MockReply("Hi", hang=True)
    runs = [start_run(visitor, visitor.resolve_model("lab:m"))[0] for _ in range(4)]
    with pytest.raises(UserError, match="Limit of 4 active jobs"):
        start_run(visitor, visitor.resolve_model("lab:m"))
    wait_until(lambda: len(server.requests) == 2 and all(run.steps for run in runs))
    assert sorted(run.steps[0].status for run in runs) == ["queued", "queued", "running", "running"]
    visitor.worker.stop(next(run.id for run in runs if run.steps[0].status == "running"))
    wait_until(lambda: len(server.requests) == 3)
    for run in runs:
        visitor.worker.stop(run.id)
    assert "3 calls per minute" in run_chat(visitor, visitor.resolve_model("lab:m")).error
    with pytest.raises(UserError, match="Limit of 1 visitors"):
        visitor_workspace.get_visitor_workspace(workspace, "b")


def test_cap_counts_all_visitors_and_stopped_calls_and_rejects_unpriced_models(workspace, server, data_directory):
    append_config(
        data_directory, "[providers.lab.prices]\nm = {input = 1000, output = 0}\n[limits]\nspending_usd = 0.032"
    )
    first_visitor, second_visitor = create_unlocked_visitor(workspace, "a"), create_unlocked_visitor(workspace, "b")
    assert "no known price" in run_chat(first_visitor, first_visitor.resolve_model("openai:unpriced")).error
    assert (
        run_chat(first_visitor, first_visitor.resolve_model("lab:m")).totals.cost
        == spending_limit.get_total_spent(workspace.store)
        == 0.01
    )
    server.enqueue_replies(MockReply("Hi", hang=True))
    run, _ = start_run(second_visitor, second_visitor.resolve_model("lab:m"))
    wait_until(lambda: len(server.requests) == 2)
    second_visitor.worker.stop(run.id)
    assert run_chat(first_visitor, first_visitor.resolve_model("lab:m")).status == "ok"
    assert "spending cap" in run_chat(first_visitor, first_visitor.resolve_model("lab:m")).error
    assert run_chat(first_visitor, first_visitor.resolve_model("ollama:m")).status == "ok"


def test_timed_out_call_is_counted_with_a_fixed_image_cost(workspace, server, data_directory, monkeypatch):
    def create_timeout(seconds):
        timeouts_by_seconds[seconds] = timeout = asyncio.timeouts.timeout(seconds)
        return timeout

    timeouts_by_seconds = {}
    monkeypatch.setattr(asyncio, "timeout", create_timeout)
    append_config(data_directory, "[providers.lab.prices]\nm = {input = 1, output = 0}\n[limits]\nspending_usd = 5")
    server.enqueue_replies(MockReply("Hi", delay=60))
    visitor, image_block = (
        create_unlocked_visitor(workspace),
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 3_000_000}},
    )

    async def run_work(run):
        await invoke_model(visitor.resolve_model("lab:m").with_settings(timeout=50), [HumanMessage([image_block])])

    future = visitor.worker.start_run(Run(kind="chat"), run_work)
    wait_until(lambda: server.requests)
    event_loop.LOOP.call_soon_threadsafe(timeouts_by_seconds[50].reschedule, 0)  # expires only after the request
    assert "timed out" in future.result(30).error
    assert spending_limit.get_total_spent(workspace.store) == pytest.approx(0.002, rel=0.1)


def test_rate_limit_applies_to_embeddings(workspace, server, data_directory):
    append_config(data_directory, "[limits]\ncalls_per_minute = 1\n")
    visitor = create_unlocked_visitor(workspace)

    async def run_work(run):
        for _ in range(2):
            await embed_texts(visitor.resolve_model("lab:m"), ["Hi"])

    assert "1 calls per minute" in visitor.worker.start_run(Run(kind="chat"), run_work).result(30).error
    assert len(server.other_requests) == 1


def test_concurrent_calls_never_exceed_the_cap(workspace, server, data_directory):
    append_config(
        data_directory, "[providers.lab.prices]\nm = {input = 0, output = 500}\n[limits]\nspending_usd = 0.025"
    )
    server.respond = lambda request: MockReply("Hi", delay=0.1, usage=(10, 16))
    visitors = [create_unlocked_visitor(workspace, token) for token in "abcdefgh"]
    futures = [
        start_run(visitor, visitor.resolve_model("lab:m").with_settings(max_tokens=16))[1] for visitor in visitors
    ]
    errors = [future.result(30).error for future in futures]
    assert (errors.count(None), errors.count(spending_limit.CAP_REACHED_ERROR)) == (3, 5)
    assert spending_limit.get_total_spent(workspace.store) == pytest.approx(0.024)


def test_reply_truncated_by_the_cap_has_stopped_status(workspace, server, data_directory):
    append_config(
        data_directory, "[providers.lab.prices]\nm = {input = 0, output = 100}\n[limits]\nspending_usd = 0.05"
    )
    server.respond = lambda request: MockReply("Hi", usage=(10, request.body["max_tokens"]), finish_reason="length")
    visitor = create_unlocked_visitor(workspace)
    run = run_chat(visitor, visitor.resolve_model("lab:m"))
    assert (run.status, "spending cap" in run.error) == ("stopped", True)
    assert spending_limit.get_total_spent(workspace.store) == pytest.approx(0.05)


def test_similarity_check_counts_towards_the_cap(workspace, data_directory):
    append_config(data_directory, "[providers.lab.prices]\ne = {input = 1, output = 0}\n[limits]\nspending_usd = 1")
    visitor = create_unlocked_visitor(workspace)
    suite = {"embedder": "lab:e", "close_to": "Hello", "cases": ["Hi"]}
    job = start_comparison(visitor, ComparisonJobData(suite=suite, columns=[Column(model="ollama:m")]))
    wait_until(lambda: job.status == "ok")
    assert spending_limit.get_total_spent(workspace.store) > 0


def test_calls_within_budget_run_concurrently_and_stop_releases_the_reservation(workspace, server, data_directory):
    append_config(data_directory, "[providers.lab.prices]\nm = {input = 0, output = 50}\n[limits]\nspending_usd = 1")
    server.respond = lambda request: MockReply("Hi", hang=True)
    visitor = create_unlocked_visitor(workspace)
    runs = [start_run(visitor, visitor.resolve_model("lab:m"))[0] for _ in range(3)]
    wait_until(lambda: len(server.requests) == 2 and all(run.steps for run in runs))
    assert sorted(run.steps[0].status for run in runs) == ["queued", "running", "running"]
    visitor.worker.stop(next(run.id for run in runs if run.steps[0].status == "running"))
    wait_until(lambda: len(server.requests) == 3)
    for run in runs:
        visitor.worker.stop(run.id)


@pytest.mark.parametrize(("usage_fields", "expected_cost"), [({"usage": {"prompt_tokens": 500}}, 0.5), ({}, 0.304)])
def test_embeddings_count_towards_the_cap(workspace, server, data_directory, usage_fields, expected_cost):
    append_config(
        data_directory, "[providers.lab.prices]\nm = {input = 1000, output = 0}\n[limits]\nspending_usd = 8.3"
    )
    server._build_metadata = lambda request, body: {"data": [{"embedding": [1]}]} | usage_fields
    visitor = create_unlocked_visitor(workspace)

    async def run_work(run):
        for _ in range(2):
            await embed_texts(visitor.resolve_model("lab:m"), ["abc" * 100])

    assert visitor.worker.start_run(Run(kind="chat"), run_work).result(30).error == spending_limit.CAP_REACHED_ERROR
    assert (spending_limit.get_total_spent(workspace.store), len(server.other_requests)) == (
        pytest.approx(expected_cost),
        1,
    )


def test_call_that_is_active_at_a_restart_counts_at_its_reservation(workspace, server, data_directory):
    append_config(data_directory, "[providers.lab.prices]\nm = {input = 0, output = 10}\n[limits]\nspending_usd = 0.01")
    server.enqueue_replies(MockReply("Hi", hang=True))
    visitor = create_unlocked_visitor(workspace)
    spec = visitor.resolve_model("lab:m").with_settings(max_tokens=600)
    run, _ = start_run(visitor, spec)
    wait_until(lambda: server.requests)
    spending_limit._get_spending_cap.cache_clear()
    run_chat(visitor, spec)
    visitor.worker.stop(run.id)
    assert [request.body["max_tokens"] for request in server.requests] == [600, 400]
