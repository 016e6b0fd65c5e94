"""Conversion of model calls and extractions from other pages into suites."""

from typing import Any

from langchain_core.messages import convert_to_openai_messages

from turnscope.comparison.suite import SuiteSource
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import Run, ToolStep
from turnscope.storage.store import Store
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
lazy from turnscope.extraction.results import ExtractionResults


def build_suite_from_model_call(run: Run, step: ModelStep) -> SuiteSource:
    """Return a one-case suite with the request of `step`. Its tools return the results recorded in `run`."""
    messages = []
    for message in step.messages:
        reasoning_fields = {
            key: value for key, value in message.additional_kwargs.items() if key == "reasoning_content"
        }
        messages += [openai_message | reasoning_fields for openai_message in convert_to_openai_messages([message])]
    case = {"messages": messages} | {key: value for key, value in step.options.items() if key == "tool_choice"}
    tools = [_build_fixed_result_tool(definition, run) for definition in step.options.get("tools") or ()]
    settings = step.settings.model_dump(mode="json", exclude_defaults=True)
    return settings | ({"tools": tools} if tools else {}) | {"cases": [case]}


def _build_fixed_result_tool(definition: dict[str, Any], run: Run) -> SuiteSource | str:
    name: str = definition["function"]["name"]
    if name in BUILTIN_TOOLS and BUILTIN_TOOLS[name].definition == definition:
        return name
    tool_steps = [
        step for step in run.steps if isinstance(step, ToolStep) and step.name == name and step.status == "ok"
    ]
    return definition | {
        "results": [{"args": step.args, "result": step.content} for step in tool_steps if isinstance(step.args, dict)]
    }


def build_suite_from_extraction(store: Store, job_id: str) -> SuiteSource:
    """Return a suite whose cases expect only the values that the user entered or confirmed in the extraction."""
    if not (job := store.get_job(job_id, with_data=False)) or job.kind != "extract":
        raise UserError("The extraction in this link does not exist. It may have been deleted.")
    results = ExtractionResults(store, job_id)
    cases = [
        {"id": document_id, "text": text, "fields": values}
        for document_id, text, values in results.get_reviewed_documents()
    ]
    if not cases:
        raise UserError(
            "That extraction has no confirmed values. Correct a cell or press Confirm row on the Extract page."
        )
    return {"name": job.title or "Extraction", "schema": results.schema, "cases": cases}
