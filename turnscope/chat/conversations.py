"""Saved conversations. Each is a job whose data holds its chain configuration."""

from collections.abc import Set

from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.job_data import CHAT_JOB, ConversationData
from turnscope.chat.turn import Turn
from turnscope.errors import UserError
from turnscope.formatting import truncate_text
from turnscope.storage import history_queries
from turnscope.storage.records import Job
from turnscope.storage.store import Store
from turnscope.workspaces.workspace import Workspace

MAX_TITLE_LENGTH = 80


def create_conversation(chain_config: ChainConfig, example_name: str | None = None) -> Job:
    """Create an unsaved job. It is saved with its first turn, so a rejected message leaves no empty conversation."""
    return CHAT_JOB.create_job(
        ConversationData(chain_config=chain_config, example_name=example_name, unsent_fields=frozenset())
    )


def get_chain_config(job: Job) -> ChainConfig:
    return CHAT_JOB.read_job_data(job).chain_config


def save_chain_config(store: Store, job: Job, chain_config: ChainConfig) -> None:
    """Save `chain_config`. Its changed fields apply on every branch until a turn uses them."""
    conversation_data = CHAT_JOB.read_job_data(job)
    changed_fields = {name for name, value in chain_config if value != getattr(conversation_data.chain_config, name)}
    _update_conversation_data(
        job, chain_config=chain_config, unsent_fields=_get_unsent_fields(store, job) | changed_fields
    )
    store.save_job(job)


def save_system_message(store: Store, job: Job, system_message: str) -> None:
    save_chain_config(store, job, get_chain_config(job).model_copy(update={"system": system_message}))


def apply_branch_config(store: Store, job: Job, leaf_turn: Turn | None) -> Job:
    """Return a copy of `job` with the chain configuration that `leaf_turn` used, plus any unsent edits."""
    job, unsent_fields = job.model_copy(), _get_unsent_fields(store, job)
    if leaf_turn:
        branch_values: dict[str, object] = {"system": leaf_turn.system_message}
        if (turn_data := leaf_turn.data).requests_reply:
            branch_values |= turn_data.model_dump(include={"parser", "streamed", "is_completion"}, by_alias=False)
        if turn_data.output_schema:
            branch_values["output_schema"] = turn_data.output_schema
        updates = {name: value for name, value in branch_values.items() if name not in unsent_fields}
        _update_conversation_data(
            job, chain_config=get_chain_config(job).model_copy(update=updates), unsent_fields=unsent_fields
        )
    return job


def mark_config_sent(store: Store, job: Job, field_names: Set[str]) -> None:
    """Record that a new turn has used these fields of the chain configuration."""
    if (unsent_fields := _get_unsent_fields(store, job)) & field_names:
        _update_conversation_data(job, unsent_fields=unsent_fields.difference(field_names))
        store.save_job(job)


def _get_unsent_fields(store: Store, job: Job) -> frozenset[str]:
    conversation_data = CHAT_JOB.read_job_data(job)
    if conversation_data.unsent_fields is not None:
        return conversation_data.unsent_fields
    runs = store.list_runs_with_data_key(job.id, "system")
    sent_system_messages = {"", *(CHAT_JOB.read_run_data(run).new_system_message for run in runs)}
    return frozenset() if conversation_data.chain_config.system in sent_system_messages else frozenset({"system"})


def _update_conversation_data(job: Job, **fields: object) -> None:
    CHAT_JOB.write_job_data(job, CHAT_JOB.read_job_data(job).model_copy(update=fields))


def format_title(text: str) -> str:
    return truncate_text(" ".join(text[: 10 * MAX_TITLE_LENGTH].split()), MAX_TITLE_LENGTH)


def rename_conversation(store: Store, job_id: str, title: str) -> None:
    if not (title := format_title(title)):
        raise UserError("The conversation name is empty. Enter a name.")
    if job := store.get_job(job_id, with_data=False):
        store.save_job(job.model_copy(update={"title": title}), with_data=False)


def delete_conversation(workspace: Workspace, job_id: str) -> None:
    workspace.worker.stop(job_id)
    workspace.store.delete_records([job_id])


def search_conversations(store: Store, query: str, limit: int) -> list[Job]:
    """Return the most recent conversations that contain every term of `query` in their title or in a turn."""
    return history_queries.search_jobs(store, "chat", query, limit)
