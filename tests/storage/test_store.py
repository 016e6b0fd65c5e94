"""The store round-trips records exactly, deduplicates messages and erases deleted data."""

import sqlite3
from contextlib import closing

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.models.test_tool_calls import build_tool_definition
from turnscope.errors import UserError
from turnscope.storage import migrations
from turnscope.storage.records import ChainStep, Job, Run, ToolStep
from turnscope.storage.store import Store

MESSAGE_HISTORY = [
    SystemMessage("Be brief.\x00"),
    HumanMessage([{"type": "text", "text": "看"}], name="ada", id="1"),
    AIMessage("", tool_calls=[{"name": "f", "args": {"x": 1.0, "big": 2**70, "tiny": 1e-7}, "id": "c"}]),
    ToolMessage("no", tool_call_id="c", status="error", artifact={"operands": [1, 2]}),
]


@pytest.mark.parametrize("model", ["lab:m", "openai:m", "ollama:m"])
def test_stored_request_equals_sent_request_bytes(call_model, server, model):
    step = call_model(model, MESSAGE_HISTORY, {"temperature": 0.00001}, tools=[build_tool_definition("f")])
    assert step.request_text.encode() == server.requests[0].raw_body
    assert step.messages == MESSAGE_HISTORY
    assert (step.messages[-1], step.messages[1:3], step.messages[9:]) == (MESSAGE_HISTORY[-1], MESSAGE_HISTORY[1:3], [])
    assert "Hello" in step.attempts[0].raw_response


def test_run_round_trips(workspace):
    steps = [ToolStep(call_id="c", name="f", args={"a": 1}, status="ok"), ChainStep(name="parser", status="ok")]
    run = Run(kind="tools", status="paused", messages=MESSAGE_HISTORY, steps=steps, data={"a": [None]}, title="好")
    workspace.store.save_run(run)
    stored_run = workspace.store.get_run(run.id)
    assert stored_run.messages[-2:] == MESSAGE_HISTORY[-2:]
    assert stored_run == run


def test_conversation_messages_are_deduplicated(workspace, call_model):
    history = []
    for turn_index in range(20):
        history.append(HumanMessage(f"Question {turn_index} " + "x" * 1000))
        history.append(call_model(messages=history).reply)
    with workspace.store.database.connect() as connection:
        (copy_count,) = connection.execute(
            "SELECT count(*) FROM blobs WHERE instr(body, CAST('Question 0 ' AS BLOB))"
        ).fetchone()
        (link_count,) = connection.execute("SELECT count(*) FROM list_links").fetchone()
    assert (copy_count, link_count) == (2, 78)  # one copy as a LangChain message, one in the request body


def test_delete_erases_data_from_disk_and_retains_shared_messages(workspace, data_directory):
    job = Job(kind="chat", title="deleted-secret", data={"note": "deleted-secret"})
    workspace.store.save_job(job)
    retained_run = Run(kind="chat", status="ok", messages=MESSAGE_HISTORY)
    deleted_run = Run(
        kind="chat",
        status="ok",
        job=job.id,
        title="deleted-secret",
        messages=[*MESSAGE_HISTORY, HumanMessage("deleted-secret")],
    )
    workspace.store.save_run(retained_run)
    workspace.store.save_run(deleted_run)
    workspace.store.delete_records([job.id])
    assert (
        workspace.store.get_job(job.id),
        workspace.store.get_run(deleted_run.id),
        workspace.store.get_run(retained_run.id).messages,
    ) == (None, None, MESSAGE_HISTORY)
    assert not any(b"deleted-secret" in path.read_bytes() for path in data_directory.glob("turnscope.db*"))


def test_new_migration_preserves_data_and_older_version_rejects_the_database(tmp_path, monkeypatch):
    Store(tmp_path).save_item("schema", "saved_schema", {"a": 1})
    with monkeypatch.context() as patch:
        for module in ("migrations", "database"):
            patch.setattr(f"turnscope.storage.{module}.MIGRATIONS", [*migrations.MIGRATIONS, "CREATE TABLE more (x);"])
        assert Store(tmp_path).load_items("schema") == {"saved_schema": {"a": 1}}
    assert sqlite3.connect(tmp_path / "turnscope.db").execute("SELECT * FROM more").fetchall() == []
    with pytest.raises(UserError, match="newer Turnscope"):
        Store(tmp_path)


def test_corrupt_database_is_reported_and_not_modified(tmp_path):
    (tmp_path / "turnscope.db").write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=r"turnscope\.db"):
        Store(tmp_path)
    assert (tmp_path / "turnscope.db").read_bytes() == b"not a database" * 100


def test_migration_3_drops_the_inline_trigger_and_preserves_data(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "turnscope.db")) as connection, connection, monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:2])
        migrations.apply_migrations(connection)
        connection.execute("INSERT INTO saved VALUES ('schema', 'saved_schema', 0, '1')")
        connection.execute("INSERT INTO jobs VALUES ('j', 'chat', '', '', 'running', NULL, 'dead-process', 0, 0, 0)")
    store = Store(tmp_path)
    assert store.load_items("schema") == {"saved_schema": 1}
    assert store.get_job("j").status == "interrupted"
    with store.database.connect() as connection:
        assert not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'documents_inline'").fetchall()


@pytest.mark.parametrize(
    ("stored_fields", "expected_role"),
    [
        ({"name": "sentences"}, "sentence_splitter"),
        ({"name": "Parse and validate"}, "validation"),
        ({"name": "agent.astream"}, "agent_stream"),
        ({"name": "Second look"}, None),
        ({"name": "sentences", "role": None}, None),
        ({"name": "Renamed", "role": "validation"}, "validation"),
    ],
)
def test_chain_step_stored_without_a_role_gets_it_from_its_name(stored_fields, expected_role):
    assert ChainStep.model_validate(stored_fields).role == expected_role


def test_run_queries_filter_and_order_runs(workspace):
    store = workspace.store
    store.save_job(job := Job(kind="chat"))
    first_run = Run(kind="chat", job=job.id, status="ok", model="a:m", data={"system": ""})
    second_run = Run(kind="chat", job=job.id, status="error", model="b:m", parent=first_run.id, recorded=True)
    for run in (first_run, second_run, Run(kind="tools", status="ok", model="c:m")):
        store.save_run(run)
    assert store.get_run_parents(job.id) == {first_run.id: None, second_run.id: first_run.id}
    assert [run.id for run in store.list_runs_with_data_key(job.id, "system")] == [first_run.id]
    assert [run.id for run in store.list_runs_by_id([second_run.id, first_run.id])] == [first_run.id, second_run.id]
    assert [run.id for run in store.list_all_runs(kind="chat", status="ok")] == [first_run.id]


def test_find_latest_job_filters_by_kind_and_status(workspace):
    store = workspace.store
    store.save_job(stopped_job := Job(kind="compare", key="k", status="stopped"))
    store.save_job(finished_job := Job(kind="compare", key="k"))
    assert store.find_latest_job("compare", "k").id == finished_job.id
    assert store.find_latest_job(None, "k", statuses=("stopped",)).id == stopped_job.id
    assert store.find_latest_job("extract", "k") is None
