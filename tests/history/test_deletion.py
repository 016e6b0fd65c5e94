import asyncio
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage

from tests.inspector.sample_runs import create_chat_run, create_conversation, start_chat_run
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.storage import history_queries
from turnscope.storage.records import Job, Run


def read_all_files(data_directory):
    return b"".join(path.read_bytes() for path in data_directory.rglob("*") if path.is_file())


def delete_units(workspace, deletion_units):
    workspace.store.delete_records([deletion_unit.id for deletion_unit in deletion_units])


def test_deleting_a_turn_erases_its_conversation_from_disk(workspace, data_directory):
    runs = create_conversation(workspace, "first", "my-secret-words", "third")
    retained_runs = create_conversation(workspace, "first", "something else")
    (deletion_unit,) = history_queries.get_deletion_units(workspace.store, [runs[1].id])
    assert (deletion_unit.id, deletion_unit.run_count, deletion_unit.selected_count) == (runs[1].job, 3, 1)
    assert b"my-secret-words" in read_all_files(data_directory)
    delete_units(workspace, [deletion_unit])
    assert b"my-secret-words" not in read_all_files(data_directory)
    assert list(workspace.store.get_run(retained_runs[1].id).messages) == retained_runs[1].messages


def test_delete_all_includes_empty_jobs_and_retains_saved_items(workspace, data_directory):
    create_chat_run(workspace, "standalone-run")
    workspace.store.save_job(Job(kind="extract", data={"document": "unread-document"}))
    workspace.store.save_item("schema", "saved", {"type": "object"})
    delete_units(workspace, history_queries.get_all_deletion_units(workspace.store))
    assert b"standalone-run" not in read_all_files(data_directory) and b"unread-document" not in read_all_files(
        data_directory
    )
    assert workspace.store.load_items("schema")


def test_deletion_is_rejected_while_a_run_is_active(workspace, server):
    finished_run = create_chat_run(workspace, "done")
    server.enqueue_replies(MockReply("Thinking", hang=True))
    start_chat_run(workspace, "active")
    wait_until(lambda: len(server.requests) == 2)
    with pytest.raises(UserError, match="still running"):
        delete_units(workspace, history_queries.get_all_deletion_units(workspace.store))
    assert workspace.store.get_run(finished_run.id)


def test_deleting_a_conversation_is_rejected_while_one_of_its_turns_streams(workspace, server):
    workspace.store.save_job(job := Job(kind="chat"))
    run = Run(kind="chat", job=job.id)
    workspace.worker.start_run(run, lambda _: asyncio.sleep(60))
    with pytest.raises(UserError, match="still running"):
        delete_units(workspace, history_queries.get_deletion_units(workspace.store, [run.id]))
    assert workspace.store.get_job(job.id)


@pytest.mark.parametrize("job_kind", ["chat", "tools", "extract", "compare"])
def test_page_renders_after_its_job_is_deleted(workspace, open_page, job_kind):
    workspace.store.save_job(job := Job(kind=job_kind))
    workspace.store.save_run(run := Run(kind=job_kind, job=job.id, status="ok"))
    delete_units(workspace, history_queries.get_deletion_units(workspace.store, [run.id]))
    app = open_page(job_kind, job=job.id, run=run.id, model="lab:m")
    assert app.chat_input or app.button
    assert all(re.search("deleted|gone|no longer", error.value) for error in app.error), app.error[0].value


MESSAGE_TEXTS = st.lists(st.sampled_from("abc"), max_size=4)
SAVE_OR_DELETE_ACTIONS = st.lists(
    st.tuples(st.sampled_from("123"), st.none() | st.tuples(MESSAGE_TEXTS, MESSAGE_TEXTS)), max_size=8
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(SAVE_OR_DELETE_ACTIONS)
def test_garbage_collection_deletes_exactly_the_unreferenced_content(workspace, actions):
    retained_runs = {}
    for run_id, texts in actions:
        if texts is None:
            workspace.store.delete_records([run_id])
            retained_runs.pop(run_id, None)
            continue
        step_messages, run_messages = ([HumanMessage(word) for word in words] for words in texts)
        request_fields = {"options": {"stop": texts[1]}, "body": {"stop": texts[0], "messages": texts[1]}}
        step = ModelStep(model="a:m", provider_kind="openai", status="ok", messages=step_messages, **request_fields)
        workspace.store.save_run(
            retained_runs.setdefault(run_id, Run(id=run_id, kind="chat")).model_copy(
                update={"status": "ok", "messages": run_messages, "steps": [step]}
            )
        )
        retained_runs[run_id].messages, retained_runs[run_id].steps = run_messages, [step]
    for run_id, run in retained_runs.items():
        stored_run = workspace.store.get_run(run_id)
        assert (list(stored_run.messages), list(stored_run.steps[0].messages)) == (run.messages, run.steps[0].messages)
        assert (stored_run.steps[0].options, stored_run.steps[0].body) == (run.steps[0].options, run.steps[0].body)
    workspace.store.delete_records(list(retained_runs))
    with workspace.store.database.connect() as connection:
        assert not connection.execute("SELECT hash FROM blobs UNION SELECT hash FROM list_links").fetchall()
