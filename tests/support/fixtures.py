"""Fixtures for a mock model server and a workspace that uses it."""

import math

import pytest

from tests.support.mock_model_server import MockModelServer


@pytest.fixture
def server():
    server = MockModelServer()
    yield server
    server.close()


@pytest.fixture
def workspace(data_directory, server):
    """A workspace in which the mock server is the provider `lab`, and one provider named for each other kind."""
    from turnscope.workspaces.workspace import get_owner_workspace

    kinds_by_provider = {"lab": "compatible"} | {kind: kind for kind in ("openai", "azure", "deepseek", "ollama")}
    (data_directory / "config.toml").write_text(
        "".join(server.format_config(name, kind) for name, kind in kinds_by_provider.items())
    )
    workspace = get_owner_workspace()
    yield workspace
    for job_id in list(workspace.worker._active_jobs):  # a job has no active run between two of its items
        workspace.worker.stop(job_id)
    for run in workspace.worker.list_active_runs():
        workspace.worker.stop(run.job or run.id)
    workspace.store.database.close()


@pytest.fixture
def call_model(workspace):
    """A function that makes one model call and returns its step as read back from the store."""
    from langchain_core.messages import HumanMessage

    from turnscope.jobs.model_calls import invoke_model
    from turnscope.models.spec import Settings
    from turnscope.storage.records import Run

    def call_model(model="lab:m", messages="Hi", settings=None, **options):
        spec = workspace.resolve_model(model, Settings(**settings or {}))

        async def send_request(run):
            await invoke_model(spec, [HumanMessage(messages)] if isinstance(messages, str) else messages, **options)

        run = workspace.worker.start_run(Run(kind="chat"), send_request).result(120)
        step = workspace.store.get_run(run.id).steps[0]
        assert (step.status, step.error) == (run.status, run.error)
        return step

    return call_model


@pytest.fixture
def unexpiring_idempotency_keys(monkeypatch):
    """Make the result independent of how long the page takes between two submissions."""
    monkeypatch.setattr("turnscope.jobs.batch.DOUBLE_CLICK_SECONDS", math.inf)
