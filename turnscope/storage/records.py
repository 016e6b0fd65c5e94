"""The stored records. A job contains runs, and a run contains steps."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, Field, SkipValidation, model_validator

from turnscope.base_model import map_stored_keys
from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.status import Status

JobKind = Literal["chat", "tools", "extract", "compare", "check"]
ChainStepRole = Literal["sentence_splitter", "validation", "agent_stream", "program_call"]

# Steps stored by 0.2.1 and earlier have no role, and are identified by these names.
_LEGACY_STEP_ROLES: dict[str, ChainStepRole] = {
    "sentences": "sentence_splitter",
    "Parse and validate": "validation",
    "agent.astream": "agent_stream",
}


def generate_id() -> str:
    """Return a unique ID that sorts by time, so that the newest rows share database pages."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.token_hex(5)}"


class ToolStep(BaseModel):
    kind: Literal["tool"] = "tool"
    status: Status = "running"
    error: str | None = None  # shown to the user; the model receives only `content`
    started: float = Field(default_factory=time.time)
    finished: float | None = None

    call_id: str
    name: str
    args: Any = None  # as executed, after any edit
    content: str = ""
    artifact: Any = None
    label: str | None = None  # set when the result is a substitute for the tool's output, or is sample data


class ChainStep(BaseModel):
    """Any other operation that the waterfall shows, such as a prompt template, a parser or a check."""

    kind: Literal["chain"] = "chain"
    status: Status = "running"
    error: str | None = None
    started: float = Field(default_factory=time.time)
    finished: float | None = None

    name: str  # for display only
    role: ChainStepRole | None = None  # identifies the steps that code looks for
    input: Any = None
    output: Any = None

    @model_validator(mode="after")
    def _fill_legacy_role(self) -> Self:
        if "role" not in self.model_fields_set:
            self.role = _LEGACY_STEP_ROLES.get(self.name)
        return self


Step = Annotated[ModelStep | ToolStep | ChainStep, Field(discriminator="kind")]


class RunTotals(BaseModel):
    """Sums over a run's model calls. A sum is None if any call that the server accepted did not report its value."""

    model_config = map_stored_keys(
        call_count="calls",
        first_token_seconds="first_token_s",
        total_seconds="total_s",
        tokens_per_second="tokens_per_s",
    )

    call_count: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    first_token_seconds: float | None = None
    total_seconds: float | None = None
    tokens_per_second: float | None = None


class RunSummary(BaseModel):
    """A run without its messages and steps, for listing runs in bulk."""

    id: str = Field(default_factory=generate_id)
    kind: JobKind
    job: str | None = None  # ID of the job that contains this run
    key: str = ""  # identifies the run's item within its job
    parent: str | None = None  # ID of the run that this run continues
    title: str = ""
    model: str = ""
    status: Status = "queued"
    error: str | None = None
    created: float = Field(default_factory=time.time)
    finished: float | None = None
    recorded: bool = False  # imported or replayed, and therefore excluded from statistics
    totals: RunTotals = Field(default_factory=RunTotals)
    data: JsonObject = Field(default_factory=dict)  # feature-specific JSON; access it through the JobType

    @property
    def is_reused(self) -> bool:
        """Whether the steps are copies of another run's, so that this run made no call and cost nothing."""
        return bool(self.data.get("reused_from"))


class Run(RunSummary):
    messages: SkipValidation[Sequence[BaseMessage]] = ()  # the conversation at the end of this run
    steps: list[Step] = Field(default_factory=list)

    @property
    def model_steps(self) -> list[ModelStep]:
        return [step for step in self.steps if isinstance(step, ModelStep)]

    def find_last_model_step(self, max_index: int | None) -> ModelStep | None:
        """Return the last model call at or before step `max_index`, or in the whole run if that is None."""
        steps = self.steps[: None if max_index is None else max_index + 1]
        return next((step for step in reversed(steps) if isinstance(step, ModelStep)), None)

    def update_totals(self) -> None:
        steps = self.model_steps
        accepted_steps = [step for step in steps if step.attempts and step.attempts[-1].http_status == 200]
        self.totals = RunTotals(
            call_count=0 if self.is_reused else len(steps),
            input_tokens=sum_if_known([step.usage.input_tokens for step in accepted_steps]),
            output_tokens=sum_if_known([step.usage.output_tokens for step in accepted_steps]),
            cost=0 if self.is_reused else sum_if_known([step.cost for step in accepted_steps]),
            first_token_seconds=round_if_known(steps[0].first_token_seconds) if steps else None,
            total_seconds=sum_if_known([step.total_seconds for step in accepted_steps]),
            tokens_per_second=steps[-1].tokens_per_second if steps else None,
        )


def sum_if_known(optional_values: Iterable[float | None]) -> Any:
    """Return the sum, or None if `optional_values` is empty or contains None."""
    values: list[Any] = list(optional_values)
    return None if not values or None in values else round_if_known(sum(values))


def round_if_known(value: float | None, digits: int = 12) -> float | None:
    """Round `value` unless it is None. The default `digits` removes only floating-point error."""
    return None if value is None else round(value, digits)


class Job(BaseModel):
    """A conversation, a tool session, an extraction, a comparison or a model check."""

    id: str = Field(default_factory=generate_id)
    kind: JobKind
    key: str = ""  # hash of the input, by which a repeated command finds its unfinished job
    title: str = ""
    status: Status = "ok"
    error: str | None = None
    created: float = Field(default_factory=time.time)
    updated: float = Field(default_factory=time.time)
    recorded: bool = False
    data: JsonObject = Field(default_factory=dict)
