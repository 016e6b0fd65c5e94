import pytest

from tests.support.polling import wait_until
from turnscope.chat import conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question
from turnscope.chat.turn_tree import TurnTree


class ChatDriver:
    """Drives one conversation through the functions that the page calls."""

    def __init__(self, workspace):
        self.workspace, self.job = workspace, conversations.create_conversation(ChainConfig())

    @property
    def tree(self):
        return TurnTree(self.workspace.store, self.job.id)

    @property
    def leaf_turn_id(self):
        return next(reversed(self.tree.get_branch()), None)

    def configure_chain(self, **config_fields):
        conversations.save_chain_config(self.workspace.store, self.job, ChainConfig(**config_fields))

    def start_turn(self, text, model="lab:m", images=(), **options):
        question = None if text is None else Question(text, images)
        return turn_actions.start_turn(
            self.workspace,
            self.job,
            options.get("parent", self.leaf_turn_id),
            self.workspace.resolve_model(model),
            question,
        )

    def send_message(self, *args, **options):
        return self.wait_for_turn(self.start_turn(*args, **options))

    def wait_for_turn(self, run):
        wait_until(lambda: run.status != "running")
        return turn_actions.get_turn(self.workspace, run.id)

    def append_messages(self, *messages):
        return turn_actions.append_messages(self.workspace, self.job, self.leaf_turn_id, messages)


@pytest.fixture
def create_chat(workspace):
    return lambda: ChatDriver(workspace)


@pytest.fixture
def chat(create_chat):
    return create_chat()


@pytest.fixture
def get_last_request_messages(server):
    """A function that returns the last request's messages as (role, content) pairs."""
    return lambda: [(message["role"], message["content"]) for message in server.requests[-1].messages]
