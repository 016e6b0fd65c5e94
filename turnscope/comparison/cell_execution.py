"""Execution of one cell: a prompt, a tool loop or an extraction, followed by its checks."""

import asyncio
import functools
import json
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from turnscope.comparison.checks import CHECKS, Answer, Verdict, evaluate_checks
from turnscope.comparison.job_data import COMPARE_JOB, CellResult
from turnscope.comparison.suite import Case, Column
from turnscope.comparison.suite_fields import prefix_errors
from turnscope.comparison.templates import substitute_variables
from turnscope.jobs.budget import was_billed
from turnscope.json_values import JsonSchema
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import ModelSpec, Settings
from turnscope.storage.records import Run, sum_if_known
from turnscope.tool_loop.manual_engine import run_unattended
from turnscope.tool_loop.message_state import has_final_answer
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.extraction.config import ExtractionConfig
lazy from turnscope.extraction.extractor import Extractor, create_extractor
lazy from turnscope.extraction.pipeline import extract_document

MAX_PREVIEW_CHARACTERS = 200


class CellConfig:
    """The model, system message and extractor for a cell. Cases that differ only in their input share one."""

    # Not a dataclass, whose field annotations would force the lazy import of Extractor.
    def __init__(self, spec: ModelSpec, system: str, extractor: Extractor | None) -> None:
        self.spec, self.system, self.extractor = spec, system, extractor


def build_cell_configs(workspace: Workspace, cases: list[Case], column: Column, spec: ModelSpec) -> list[CellConfig]:
    """Return the CellConfig of each case in `column`. Raises UserError before any model is called."""
    cache: dict[tuple[str, int], CellConfig] = {}
    configs = []
    for case in cases:
        settings = case.settings | {
            name: value for name, value in column.settings.items() if name not in case.explicit_setting_names
        }
        system_text = "\n\n".join(filter(None, [_render_column_system(column, case), case.system]))
        if (cache_key := (json.dumps([settings, system_text]), id(case.schema))) not in cache:
            validated_settings = Settings.validate_user_input(
                {name: value for name, value in settings.items() if value is not None}, "Settings"
            )
            cell_spec = spec.model_copy(update={"settings": validated_settings})
            cache[cache_key] = CellConfig(
                cell_spec,
                system_text,
                None if case.schema is None else _build_extractor(workspace, cell_spec, case.schema, system_text),
            )
        configs.append(cache[cache_key])
    return configs


def _render_column_system(column: Column, case: Case) -> str:
    """Return the column's system message for `case`, or "" if `case.system` already includes it."""
    system_text = "" if column.replace_system else column.system.strip()
    if not system_text or not case.variables:
        return system_text
    with prefix_errors(f"Column “{(column.label or column.model)[:60]}”: Case “{case.id[:60]}”"):
        return str(
            substitute_variables(system_text, {name.casefold(): value for name, value in case.variables.items()})
        )


def _build_extractor(workspace: Workspace, spec: ModelSpec, schema: JsonSchema, system_text: str) -> Extractor:
    extractor = create_extractor(workspace, ExtractionConfig(json_schema=schema), spec)
    if not system_text:
        return extractor
    system_message, *other_messages = extractor.prefix_messages
    return replace(
        extractor, prefix_messages=[SystemMessage(f"{system_text}\n\n{system_message.text}"), *other_messages]
    )


def build_input_messages(case: Case, system_text: str, history: list[BaseMessage]) -> list[BaseMessage]:
    if case.kind == "extraction":
        return [HumanMessage(case.input_text)]
    messages = [*history, *case.messages]
    if system_text and messages[0].type == "system":  # many chat templates accept only one system message
        system_text, messages = f"{system_text}\n\n{messages[0].text}", messages[1:]
    return [SystemMessage(system_text), *messages] if system_text else messages


async def execute_cell(workspace: Workspace, config: CellConfig, case: Case, run: Run, request_hash: str) -> None:
    """Run the cell and store a CellResult in `run.data`, whether or not it succeeds."""
    result = CellResult(has_checks=bool(case.checks), provider_failed=True)
    try:
        await _generate_answer(workspace, config, case, run)
        result.checks, result.provider_failed = await run_checks(case.checks, get_answer(run, case)), False
    except ModelCallError:
        result.provider_failed = any(map(is_provider_failure, run.model_steps))
        if "fields" in case.checks and not result.provider_failed:  # omitting it would inflate field accuracy
            result.checks = await run_checks({"fields": case.checks["fields"]}, get_answer(run, case))
        raise
    finally:
        answer, steps = get_answer(run, case), run.model_steps
        calls_preview = ", ".join(
            f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})" for call in answer.tool_calls
        )
        result.preview = (answer.text.strip() or calls_preview)[:MAX_PREVIEW_CHARACTERS]
        result.billed = was_billed(run)
        result.ignored_settings = {name: reason for step in steps for name, reason in step.ignored_options.items()}
        result.values = answer.values
        result.request_hash = "" if result.provider_failed else request_hash
        COMPARE_JOB.write_run_data(run, result)


async def _generate_answer(workspace: Workspace, config: CellConfig, case: Case, run: Run) -> None:
    if config.extractor:
        await extract_document(config.extractor, run, case.input_text)
        return
    try:
        await run_unattended(workspace, run, config.spec, case.tools, case.max_steps, case.tool_choice)
    except ModelCallError as error:
        if error.status != "step_limit":
            raise
        if malformed_calls := [call for call in run.model_steps[-1].calls if call.args is None]:
            message = f"The tool call “{malformed_calls[0].name}” was malformed. {malformed_calls[0].error}"
            raise ModelCallError(
                "step_limit", f"{message} The limit of max_steps = {case.max_steps} prevented a retry."
            ) from None
        if not is_complete_at_step_limit(case):
            raise


def is_complete_at_step_limit(case: Case) -> bool:
    """Return whether `case` has one step and checks only its tool calls, so that it needs no final answer."""
    return case.max_steps == 1 and set(case.checks) == {"tool_calls"}


async def run_checks(checks: dict[str, Any], answer: Answer) -> dict[str, Verdict]:
    if any(CHECKS[name].runs_in_thread for name in checks):
        return await asyncio.to_thread(evaluate_checks, checks, answer)
    return evaluate_checks(checks, answer)


def is_provider_failure(step: ModelStep) -> bool:
    return (step.status == "error" and not step.is_model_failure) or (
        step.status == "cut_off" and step.finish_reason is None
    )


def get_answer(run: Run, case: Case) -> Answer:
    """Return the answer in `run` so far.

    For an extraction, the text is the extracted JSON, and a tool call used for structured output is not listed.
    """
    steps = run.model_steps
    text = steps[-1].text if steps else ""
    if has_final_answer(run.messages) and run.messages[-1].type == "tool":  # a tool with return_direct=True
        text = run.messages[-1].text
    # From the steps, since a reused run's totals have no cost.
    create_answer = functools.partial(
        Answer,
        seconds=sum_if_known(step.total_seconds for step in steps if step.finish_reason),
        cost=sum_if_known(step.cost for step in steps if step.finish_reason),
    )
    if case.schema is None:
        calls = [call for step in steps for call in step.calls if call.args is not None]
        return create_answer(text, [{"name": call.name, "args": call.args} for call in calls])
    if (values := COMPARE_JOB.read_run_data(run).values) is not None:
        return create_answer(json.dumps(values, ensure_ascii=False), [], values)
    return create_answer(text or "".join(call.raw_arguments for step in steps[-1:] for call in step.calls), [])


def get_history_after_turn(run: Run) -> list[BaseMessage] | None:
    """Return the conversation after `run`, including the partial text of a failed reply, or None if no text arrived."""
    messages, last_steps = list(run.messages), run.model_steps[-1:]
    if run.status == "ok":
        return messages
    if last_steps and last_steps[0].status != "ok" and last_steps[0].text.strip():
        return [*messages, AIMessage(last_steps[0].text)]
    return None
