"""Probes a model's actual capabilities with real requests. The pages derive their defaults from the results."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from pydantic import BaseModel, Field

from turnscope import event_loop
from turnscope.base_model import map_stored_keys
from turnscope.jobs.job_types import JobType
from turnscope.jobs.model_calls import invoke_model
from turnscope.models import capabilities, factory
from turnscope.models.errors import ModelCallError
from turnscope.models.providers import get_adapter
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.models.spec import ModelSpec
from turnscope.models.structured_output import SchemaMismatchError
from turnscope.storage.records import Job, Run
from turnscope.workspaces.workspace import Workspace

# A probe returns a failure message, or None if it passed.
type Probe = Callable[[ModelSpec, Run], Awaitable[str | None]]

COUNT_PROMPT = [HumanMessage("Count from 1 to 10 in words.")]
MULTIPLY_PROPERTIES = {"a": {"type": "number"}, "b": {"type": "number"}}
MULTIPLY_TOOL = {
    "name": "multiply",
    "description": "Multiply two numbers.",
    "parameters": {"type": "object", "properties": MULTIPLY_PROPERTIES, "required": ["a", "b"]},
}
CITY_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}


class ProbeResult(BaseModel):
    model_config = map_stored_keys(run_id="run")

    passed: bool | None  # None if the probe was inconclusive, as when the server was down
    detail: str = ""
    run_id: str


class CheckJobData(BaseModel):
    """Empty: the report is saved per model, and outlives the job."""


class ProbeRunData(BaseModel):
    model_config = map_stored_keys(failure_message="fault")

    failure_message: str | None = None


CHECK_JOB = JobType("check", CheckJobData, ProbeRunData, error_prefix="This model check cannot be read")


class CheckReport(BaseModel):
    model_config = map_stored_keys(checked_at="at", base_url="address", results="findings")

    checked_at: float = Field(default_factory=time.time)
    base_url: str
    results: dict[str, ProbeResult] = Field(default_factory=dict)

    def has_failed(self, probe_name: str) -> bool:
        return probe_name in self.results and self.results[probe_name].passed is False


async def _invoke_allowing_truncation(spec: ModelSpec, messages: list[HumanMessage]) -> None:
    try:
        await invoke_model(spec, messages)
    except ModelCallError as error:
        if error.status != "cut_off":
            raise


async def _probe_streaming(spec: ModelSpec, run: Run) -> str | None:
    await _invoke_allowing_truncation(spec, COUNT_PROMPT)
    channels = [chunk.channel for chunk in run.model_steps[0].chunks]
    return None if len(channels) > len(set(channels)) else "The response arrived in a single chunk."


async def _probe_usage(spec: ModelSpec, run: Run) -> str | None:
    await _invoke_allowing_truncation(spec.with_settings(max_tokens=32), COUNT_PROMPT)
    usage = run.model_steps[0].usage
    return None if usage.input_tokens and usage.output_tokens else "The server reported no token counts."


async def _probe_output_limit(spec: ModelSpec, run: Run) -> str | None:
    await _invoke_allowing_truncation(
        spec.with_settings(max_tokens=16), [HumanMessage("Write a story of 200 words about a lighthouse.")]
    )
    step = run.model_steps[0]
    if step.status == "cut_off" and step.finish_reason and len(step.text.split()) <= 16:
        return None
    return f"With max_tokens=16, the model wrote {len(step.text.split())} words and did not report the limit."


async def _probe_tool_round_trip(spec: ModelSpec, run: Run) -> str | None:
    messages: list[BaseMessage] = [HumanMessage("What is 123 times 47?")]
    tool_call_reply = await invoke_model(spec, messages, tools=[MULTIPLY_TOOL])
    if not tool_call_reply.tool_calls:
        return "The model made no valid tool call."
    messages += [
        tool_call_reply,
        *(ToolMessage("5781", tool_call_id=call["id"]) for call in tool_call_reply.tool_calls),
    ]
    final_reply = await invoke_model(spec, messages, tools=[MULTIPLY_TOOL])
    return (
        None
        if "5781" in final_reply.text.replace(",", "")
        else "The model called the tool, but did not answer from the result."
    )


async def _probe_forced_tool_choice(spec: ModelSpec, run: Run) -> str | None:
    await invoke_model(spec, [HumanMessage("Good morning!")], tools=[MULTIPLY_TOOL], tool_choice="multiply")
    return run.model_steps[0].ignored_options.get("tool_choice")


def _create_schema_probe(method: StructuredOutputMethod) -> Probe:
    async def probe_schema(spec: ModelSpec, run: Run) -> str | None:
        if method not in get_adapter(spec.provider).structured_output_methods:
            return f"{get_adapter(spec.provider).title} does not support this method."
        chain = (await factory.load_chat_model(spec)).with_structured_output(CITY_SCHEMA, method=method)
        output: Any = await chain.ainvoke('Ada lives in Paris. Give her city as JSON: {"city": ...}')
        return None if "paris" in output["city"].lower() else f"The model returned the wrong value: {output['city']}"

    return probe_schema


PROBES: dict[str, tuple[str, Probe]] = {
    "streaming": ("Streaming", _probe_streaming),
    "usage": ("Token usage", _probe_usage),
    "max_tokens": ("Output limit", _probe_output_limit),
    "tools": ("Tool round trip", _probe_tool_round_trip),
    "tool_choice": ("Forced tool choice", _probe_forced_tool_choice),
    "json_schema": ("Native schema", _create_schema_probe("json_schema")),
    "function_calling": ("Schema by tool call", _create_schema_probe("function_calling")),
    "json_mode": ("JSON mode", _create_schema_probe("json_mode")),
}


def start_model_check(workspace: Workspace, spec: ModelSpec) -> Job:
    """Run every probe in a background job, saving the report after each one."""
    # max_tokens bounds the cost of a check. A reasoning model also needs tokens for its reasoning.
    supports_reasoning = event_loop.run_blocking(capabilities.get_capabilities(spec)).reasoning_efforts != ()
    spec = spec.with_settings(temperature=0, max_tokens=2048 if supports_reasoning else 128, timeout=180, stream=True)
    spec = spec.with_automatic_options("temperature")
    report = CheckReport(base_url=spec.provider.base_url)

    async def run_probes(job: Job) -> None:
        for name, (title, probe) in PROBES.items():
            run = Run(kind="check", job=job.id, key=name, title=f"Check: {title}", model=spec.name)
            report.results[name] = await _run_probe(workspace, spec, probe, run)
            workspace.store.save_item("check", spec.name, report)
            workspace.worker.notify_change()

    job = CHECK_JOB.create_job(CheckJobData(), key=spec.name, title=f"Check of {spec.name}")
    workspace.worker.start_job(job, run_probes)
    # Saved after start_job, so that a rejected check keeps the previous report.
    workspace.store.save_item("check", spec.name, report)
    return job


async def _run_probe(workspace: Workspace, spec: ModelSpec, probe: Probe, run: Run) -> ProbeResult:
    async def execute_probe(run: Run) -> None:
        try:
            failure_message = await probe(spec, run)
        except SchemaMismatchError as error:
            failure_message = str(error)
        CHECK_JOB.write_run_data(run, ProbeRunData(failure_message=failure_message))

    await workspace.worker.execute_run(run, execute_probe)
    if run.status == "ok":
        failure_message = CHECK_JOB.read_run_data(run).failure_message
        return ProbeResult(passed=not failure_message, detail=failure_message or "", run_id=run.id)
    last_attempts = [attempt for step in run.model_steps[-1:] for attempt in step.attempts[-1:]]
    is_model_failure = (
        run.status in ("cut_off", "empty", "refused")
        or any(step.is_model_failure for step in run.model_steps)
        or any(attempt.http_status in (400, 422, 501) for attempt in last_attempts)
    )
    return ProbeResult(passed=False if is_model_failure else None, detail=run.error or "Stopped.", run_id=run.id)


def find_running_check(workspace: Workspace, spec: ModelSpec) -> Job | None:
    return workspace.store.find_latest_job("check", spec.name, statuses=("running",))


def get_check_report(workspace: Workspace, spec: ModelSpec) -> CheckReport | None:
    """Return the latest report for this model at its current base URL."""
    saved_report = workspace.store.load_items("check").get(spec.name)
    report = CheckReport.model_validate(saved_report) if saved_report else None
    return report if report and report.base_url == spec.provider.base_url else None


def select_structured_output_method(workspace: Workspace, spec: ModelSpec) -> StructuredOutputMethod:
    """Return the provider's preferred structured output method, skipping those that failed this model's check."""
    methods, report = get_adapter(spec.provider).structured_output_methods, get_check_report(workspace, spec)
    return next((method for method in methods if not (report and report.has_failed(method))), methods[0])


def get_unsupported_options(workspace: Workspace, spec: ModelSpec, **options: Any) -> dict[str, str]:
    """Return the reason for each option that this model does not support. `options` are those that the page adds."""
    reasons = capabilities.get_unsupported_options(
        spec,
        event_loop.run_blocking(capabilities.get_capabilities(spec)),
        spec.settings.get_request_options() | options,
    )
    if (report := get_check_report(workspace, spec)) and report.has_failed("tool_choice"):
        check_date = time.strftime("%Y-%m-%d", time.localtime(report.checked_at))
        reasons.setdefault("tool_choice", f"This model did not follow a forced choice when checked on {check_date}.")
    return reasons
