"""The stored data of a conversation (a job) and of each of its turns (a run)."""

from pydantic import ConfigDict

from turnscope.base_model import FrozenModel, map_stored_keys
from turnscope.chat.chain_config import ChainConfig, ParserName
from turnscope.jobs.job_types import JobType

# Distinguishes the chain configuration's system message from one added to the history manually. The value is stored.
CONFIG_SYSTEM_MESSAGE_ID = "setup"


class ConversationData(FrozenModel):
    model_config = map_stored_keys(chain_config="setup", example_name="example") | ConfigDict(extra="allow")

    chain_config: ChainConfig = ChainConfig()
    example_name: str | None = None
    # The fields of `chain_config` that were edited after the last turn. None in data stored before 0.3.0.
    unsent_fields: frozenset[str] | None = None


class TurnData(FrozenModel):
    """The turn's input messages are `run.messages[input_start:input_end]`. The reply, if any, follows them."""

    model_config = map_stored_keys(
        input_start="start",
        input_end="end",
        new_system_message="system",
        requests_reply="asked",
        is_queued="queued",
        has_question="question",
        raw_question_text="typed",
    )

    input_start: int = 0
    input_end: int = 0
    new_system_message: str | None = None  # set only on a turn where the system message changed
    requests_reply: bool = False
    is_queued: bool = False  # waiting for the parent turn's reply to finish
    has_question: bool = False  # the last input message was formatted with the prompt template
    raw_question_text: str | None = None  # that message's text before formatting, if the template changed it
    parser: ParserName = "message"
    output_schema: str = ""  # set only with the "structured" parser
    streamed: bool = True
    is_completion: bool = False


CHAT_JOB = JobType(
    "chat", ConversationData, TurnData, error_prefix="This conversation cannot be read", exclude_run_defaults=True
)
