"""Reuse of stored answers for the cells whose requests have not changed."""

from collections import Counter
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from turnscope.comparison import cell_execution
from turnscope.comparison.checks import MODEL_GRADED_CHECKS
from turnscope.comparison.hashing import compute_hash
from turnscope.comparison.job_data import COMPARE_JOB, Cell, ComparisonJobData
from turnscope.comparison.preparation import PreparedComparison, prepare_comparison
from turnscope.comparison.suite import Case
from turnscope.jobs.batch import UNFINISHED_STATUSES
from turnscope.json_values import JsonObject
from turnscope.storage.records import Run
from turnscope.storage.store import Store
from turnscope.tool_loop.message_state import has_final_answer
from turnscope.workspaces.workspace import Workspace

# A cell with a tool of any other origin is reused only if `tool.version` identifies the tool's code.
REUSABLE_TOOL_ORIGINS = ("builtin", "fixed", "manual")


def compute_request_hashes(comparison: PreparedComparison) -> dict[Cell, str]:
    """Return a hash of everything that determines the requests of each cell that can be reused.

    Repeats, and cells with identical requests, are independent samples, so each has a different hash.
    """
    if comparison.job_data.conversation:
        return {}
    request_hashes: dict[Cell, str] = {}
    occurrence_counts: Counter[str] = Counter()
    config_hashes: dict[int, str] = {}
    for column_index, (cases, configs) in enumerate(zip(comparison.column_cases, comparison.cell_configs, strict=True)):
        for case_index, (case, config) in enumerate(zip(cases, configs, strict=True)):
            if any(tool.origin not in REUSABLE_TOOL_ORIGINS and not tool.version for tool in case.tools):
                continue
            if id(config) not in config_hashes:
                config_hashes[id(config)] = _compute_config_hash(config)
            tool_loop_inputs = [
                [(tool.definition, tool.version, tool.needs_approval) for tool in case.tools],
                case.tool_sources,
                case.tool_choice,
                case.max_steps,
            ]
            inputs = case.input_text if config.extractor else _dump_messages(case.messages)
            digest = compute_hash([config_hashes[id(config)], inputs, tool_loop_inputs if case.tools else None])
            for repeat_index in range(comparison.job_data.repeat):
                request_hashes[Cell(case_index, column_index, repeat_index)] = (
                    f"{digest}.{occurrence_counts[digest]}.{repeat_index}"
                )
            occurrence_counts[digest] += 1
    return request_hashes


def _compute_config_hash(config: cell_execution.CellConfig) -> str:
    spec, extractor = config.spec, config.extractor
    return compute_hash(
        [
            spec.provider.model_dump(
                exclude={"api_key", "api_key_env", "concurrency", "prices"}, exclude_defaults=True
            ),
            spec.model,
            spec.settings.model_dump(exclude={"timeout", "retries"}, exclude_defaults=True),
            config.system,
            extractor and [extractor.schema, extractor.request_options, _dump_messages(extractor.prefix_messages)],
        ]
    )


def _dump_messages(messages: Sequence[BaseMessage]) -> list[JsonObject]:
    """Return the messages without their IDs, which LangChain generates at random."""
    return [message.model_dump(exclude={"id"}) for message in messages]


def find_reusable_runs(store: Store, request_hashes: dict[Cell, str]) -> dict[Cell, str]:
    """Return the ID of the latest stored run that answered each cell's requests."""
    run_ids_by_hash = store.find_runs_by_request_hash(request_hashes.values(), UNFINISHED_STATUSES)
    return {
        cell: run_ids_by_hash[request_hash]
        for cell, request_hash in request_hashes.items()
        if request_hash in run_ids_by_hash
    }


def count_reusable_cells(workspace: Workspace, job_data: ComparisonJobData) -> int:
    """Return how many cells a new job with `reuse` set would copy. Raises UserError if `job_data` is invalid."""
    return len(find_reusable_runs(workspace.store, compute_request_hashes(prepare_comparison(workspace, job_data))))


async def copy_run(comparison: PreparedComparison, cell: Cell, source_run: Run, job_id: str) -> Run:
    """Return an independent copy of `source_run` for `cell`, with the verdicts of the cell's current checks."""
    case, source_result = (
        comparison.column_cases[cell.column_index][cell.case_index],
        COMPARE_JOB.read_run_data(source_run),
    )
    run = Run(
        **source_run.model_dump(include={"kind", "title", "model", "status", "error", "data"}),
        job=job_id,
        key=cell.key,
        messages=list(source_run.messages),
        steps=source_run.steps,
    )
    run.finished = run.created
    _update_step_limit_status(run, case)
    checks = {name: expected for name, expected in case.checks.items() if run.status == "ok" or name == "fields"}
    verdicts = await cell_execution.run_checks(checks, cell_execution.get_answer(run, case))
    for name in verdicts.keys() & source_result.checks.keys() & set(MODEL_GRADED_CHECKS):
        verdict = source_result.checks[name]
        is_unchanged = verdict.grading_hash == comparison.grading_models.compute_grading_hash(name, case)
        if is_unchanged and verdict.passed is not None:
            verdicts[name] = verdict.model_copy(update={"run_id": None})
    changes = {"checks": verdicts, "has_checks": bool(case.checks), "billed": False, "embedding_cost": 0}
    if not source_run.is_reused:
        changes |= {"reused_from": source_run.id, "original_cost": source_run.totals.cost}
    COMPARE_JOB.write_run_data(run, source_result.model_copy(update=changes))
    return run


def _update_step_limit_status(run: Run, case: Case) -> None:
    """Set the status of a run that ended on valid tool calls, which depends on the case's checks."""
    last_calls = [call for step in run.model_steps[-1:] for call in step.calls]
    if case.kind == "extraction" or run.status not in ("ok", "step_limit") or not last_calls:
        return
    if has_final_answer(run.messages):  # from a tool with return_direct=True
        return
    if all(call.args is not None for call in last_calls):
        error = f"The model was still calling tools at the limit of max_steps = {case.max_steps}."
        run.status, run.error = (
            ("ok", None) if cell_execution.is_complete_at_step_limit(case) else ("step_limit", error)
        )
