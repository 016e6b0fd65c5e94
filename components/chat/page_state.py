"""The Chat page's session state and query parameters. The URL selects the conversation and its branch."""

from dataclasses import dataclass, field
from typing import NamedTuple

import streamlit as st

from components import current_workspace, model_settings
from components.page_state import SessionState
from components.shared_state import SharedQuery
from turnscope.base_model import map_stored_keys
from turnscope.chat import conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.job_data import CHAT_JOB
from turnscope.chat.turn import Turn
from turnscope.chat.turn_tree import TurnTree
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Job

SETTINGS_KEY = "chat"
INPUT_KEY = "chat-input"
SIDEBAR_PAGE_SIZE = 12


class ChatQuery(SharedQuery):
    model_config = map_stored_keys(job_id="job", turn_id="run")

    job_id: str | None = None
    turn_id: str | None = None


class MessageReference(NamedTuple):
    turn_id: str
    message_index: int


class RejectedTemplate(NamedTuple):
    template: str
    error_message: str


@dataclass
class ChatState(SessionState):
    last_query: ChatQuery = field(default_factory=ChatQuery)  # restored when the user returns from another page
    entered_job_id: str | None = None  # the conversation whose model settings are loaded
    draft_chain_config: ChainConfig = field(default_factory=ChainConfig)  # used while no conversation is open
    rejected_template: RejectedTemplate | None = None
    message_in_editor: MessageReference | None = None
    is_scroll_requested: bool = False
    extra_turn_count: int = 0  # turns added by "Show earlier messages"
    preloaded_model: str | None = None
    rendered_layout: list[object] = field(default_factory=list)  # body content known to be in the browser
    pending_layout: list[object] = field(default_factory=list)  # body content of the current script run
    sidebar_limit: int = SIDEBAR_PAGE_SIZE
    sidebar_entry_count: int = 0


@dataclass(frozen=True)
class ConversationView:
    job: Job
    tree: TurnTree
    branch: list[str]
    example_name: str | None
    # A snapshot taken before anything is drawn: `job.status` can change while the script runs.
    is_playing: bool

    @property
    def leaf_turn_id(self) -> str | None:
        return self.branch[-1] if self.branch else None


def load_view() -> ConversationView | None:
    """Load the conversation in the `job` query parameter, if there is one."""
    workspace = current_workspace.get_current_workspace()
    _restore_last_query()
    query = ChatState.load().last_query = ChatQuery.from_url()
    if not query.job_id:
        return None
    if not (job := workspace.worker.get_job(query.job_id)) or job.kind != "chat":
        st.toast("That conversation does not exist. It may have been deleted.", icon=":material/link_off:")
        navigate_to(None)
        return None
    is_playing = job.status in ACTIVE_STATUSES
    tree = TurnTree(workspace.store, job.id)
    branch = tree.get_branch(query.turn_id)
    leaf_turn = _load_leaf_turn(branch)
    job = conversations.apply_branch_config(workspace.store, job, leaf_turn)
    # The model that was last selected elsewhere may be a hosted one, which this conversation was not meant for.
    if not query.model and (model_name := turn_actions.find_last_model(workspace, leaf_turn)):
        ChatQuery(models=[model_name]).update_url()
    if ChatState.load().entered_job_id != job.id:
        _enter_conversation(job.id)
        # An imported recording is untrusted, so its settings must not reach the user's provider.
        if leaf_turn and leaf_turn.model_step and not leaf_turn.run.recorded:
            sent_settings = leaf_turn.model_step.settings.model_copy(update={"stream": True})
            model_settings.set_settings(SETTINGS_KEY, model_settings.find_url_settings() or sent_settings)
    return ConversationView(job, tree, branch, CHAT_JOB.read_job_data(job).example_name, is_playing)


def _load_leaf_turn(branch: list[str]) -> Turn | None:
    return turn_actions.get_turn(current_workspace.get_current_workspace(), branch[-1]) if branch else None


def _restore_last_query() -> None:
    """Reopen the last conversation after a visit to another page, because the navigation bar drops the query."""
    query, last_query = ChatQuery.from_url(), ChatState.load().last_query
    was_on_another_page = INPUT_KEY not in st.session_state  # Streamlit discards the state of undrawn widgets
    if last_query.job_id and was_on_another_page and query.job_id is None and query.example is None:
        navigate_to(last_query.job_id, last_query.turn_id)
        ChatQuery(models=query.models or last_query.models).update_url()


def navigate_to(job_id: str | None, turn_id: str | None = None) -> None:
    """Show the branch through `turn_id`, or the start screen if `job_id` is None."""
    ChatQuery(job_id=job_id, turn_id=turn_id).replace_url(keep=("model", "settings", "inspect"))
    state = ChatState.load()
    state.message_in_editor = state.rejected_template = None


def show_new_turn(job_id: str | None, turn_id: str) -> None:
    """Navigate to a turn that this session just created, keeping the current model settings."""
    navigate_to(job_id, turn_id)
    _enter_conversation(job_id)
    ChatState.load().draft_chain_config = ChainConfig()


def _enter_conversation(job_id: str | None) -> None:
    state = ChatState.load()
    state.entered_job_id, state.is_scroll_requested, state.extra_turn_count = job_id, True, 0


def get_current_job() -> Job:
    """Reload the open conversation or, if there is none, create an unsaved one from the draft chain configuration."""
    workspace, query = current_workspace.get_current_workspace(), ChatQuery.from_url()
    if not (job := workspace.worker.get_job(query.job_id) if query.job_id else None):
        return conversations.create_conversation(ChatState.load().draft_chain_config)
    branch = TurnTree(workspace.store, job.id).get_branch(query.turn_id)
    return conversations.apply_branch_config(workspace.store, job, _load_leaf_turn(branch))


def update_chain_config(**changes: object) -> None:
    job = get_current_job()
    chain_config = ChainConfig.validate_user_input(dict(conversations.get_chain_config(job)) | changes, "Not changed")
    if job.id == ChatQuery.from_url().job_id:
        conversations.save_chain_config(current_workspace.get_current_workspace().store, job, chain_config)
    else:
        ChatState.load().draft_chain_config = chain_config
