"""The `turnscope compare` command. Its imports are lazy, so that --help does not load the engine."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from turnscope.commands.input_files import FILE_PATH, read_input_file
from turnscope.commands.python_option import python_option
from turnscope.commands.read_options import add_read_options
from turnscope.errors import UserError
lazy from turnscope.commands import compare_output, output_files, progress_display
lazy from turnscope.commands.progress_display import print_status
lazy from turnscope.comparison import exports, summary_formatting
lazy from turnscope.comparison.baseline import compare_with_run
lazy from turnscope.comparison.baseline_file import read_baseline_file
lazy from turnscope.comparison.file_references import FileReferenceResolver
lazy from turnscope.comparison.forecast import select_pilot_cells
lazy from turnscope.comparison.job_data import ComparisonJobData
lazy from turnscope.comparison.job_lookup import find_or_create_job
lazy from turnscope.comparison.pass_criteria import PassCriteria
lazy from turnscope.comparison.preparation import PreparedComparison, prepare_comparison
lazy from turnscope.comparison.redaction import get_private_strings
lazy from turnscope.comparison.runner import ComparisonRunner
lazy from turnscope.comparison.score_grid import ScoreGrid
lazy from turnscope.comparison.suite import Column, parse_suite
lazy from turnscope.comparison.suite_io import find_unused_variables, read_legacy_suite, read_suite_file
lazy from turnscope.comparison.summary import summarize_comparison
lazy from turnscope.files.read_options import ReadOptions
lazy from turnscope.files.readers import get_file_type
lazy from turnscope.jobs import batch
lazy from turnscope.storage.records import Job
lazy from turnscope.workspaces.workspace import Workspace, get_owner_workspace


@click.command("compare")
@click.argument("suite_path", metavar="SUITE", type=FILE_PATH)
@click.option(
    "-m", "--model", "models", metavar="MODEL", multiple=True, help="A model to compare.  [default: from SUITE]"
)
@click.option("--repeat", type=click.IntRange(1, 1_000), metavar="N", help="Times to run each case in each column.")
@click.option("--concurrency", type=click.IntRange(1, 512), metavar="N", help="Concurrent requests per provider.")
@click.option("--judge", metavar="MODEL", help="The model that grades rubrics.")
@click.option("--pilot", is_flag=True, help="Run three cases, forecast the cost of the rest, and stop.")
@click.option("--max-cost", type=click.FloatRange(0, 1e9), metavar="DOLLARS", help="Stop before spending more.")
@click.option("--retry", is_flag=True, help="Retry only the provider errors of the last job with these inputs.")
@click.option("--reuse", is_flag=True, help="Reuse the stored answer of each cell whose requests are unchanged.")
@click.option(
    "--baseline",
    "baseline_path",
    type=FILE_PATH,
    metavar="FILE",
    help="The .jsonl of an earlier run. Fail only for a regression.",
)
@click.option(
    "--min-pass-rate", type=click.FloatRange(0, 1), metavar="RATE", help="Fail only for a column under this rate."
)
@click.option(
    "--out",
    "output_paths",
    type=FILE_PATH,
    multiple=True,
    help="Also save the results: .html, .xlsx, .csv, .jsonl, .md or JUnit .xml. Repeatable.",
)
@python_option
@add_read_options
def compare_models(
    suite_path: Path,
    models: tuple[str, ...],
    repeat: int | None,
    concurrency: int | None,
    judge: str | None,
    pilot: bool,
    max_cost: float | None,
    retry: bool,
    reuse: bool,
    baseline_path: Path | None,
    min_pass_rate: float | None,
    output_paths: tuple[Path, ...],
    read_options: ReadOptions,
) -> None:
    """Run a suite of cases against several models, and print a line of JSON for each cell.

    SUITE is a JSON or YAML file, or a table with a case in each row. Run an interrupted command again to resume it.
    """
    reference_resolver = FileReferenceResolver(suite_path.parent, read_options, print_status)
    suite_data, overrides = read_input_file(suite_path), {"judge": judge} if judge else {}
    source = read_suite_file(suite_path.name, suite_data, read_options, print_status)
    source = reference_resolver.resolve_references(source) | overrides
    suite = parse_suite(source, [Column(model=model) for model in models])
    if not suite.columns:
        raise UserError(
            'No model is selected. Pass -m, such as -m builtin:smollm2-360m, or set the suite\'s "columns".'
        )
    if min_pass_rate is not None and (math.isnan(min_pass_rate) or not any(case.checks for case in suite.cases)):
        raise UserError("--min-pass-rate needs a number from 0 to 1, and a suite with checks. Correct it or remove it.")
    if max_cost is not None and math.isnan(max_cost):
        raise UserError("--max-cost needs a number of dollars, such as 0.5.")
    if unused_variables := find_unused_variables(source):
        print_status(
            f"Unused variables, which no template references and no check matches: {', '.join(unused_variables)}."
        )
    workspace = get_owner_workspace()
    job_data = ComparisonJobData(
        suite=source, columns=suite.columns, repeat=repeat or suite.repeat, max_cost=max_cost, reuse=reuse
    )
    comparison = prepare_comparison(workspace, job_data, concurrency, suite)
    input_paths = [suite_path, *reference_resolver.paths, *filter(None, [baseline_path])]
    output_files.validate_output_paths(output_paths, exports.EXPORT_FORMATS, input_paths)
    grid, baseline = ScoreGrid.from_suite(suite, job_data), None
    if baseline_path:
        baseline = compare_with_run(grid, read_baseline_file(baseline_path.name, read_input_file(baseline_path)))
    criteria = PassCriteria(baseline, min_pass_rate)
    legacy_source = read_legacy_suite(suite_path.name, suite_data, read_options)
    job = find_or_create_job(workspace, comparison, retry, legacy_source and legacy_source | overrides)
    sys.exit(_run_comparison(workspace, comparison, job, grid, criteria, pilot, output_paths))


def _run_comparison(
    workspace: Workspace,
    comparison: PreparedComparison,
    job: Job,
    grid: ScoreGrid,
    criteria: PassCriteria,
    is_pilot: bool,
    output_paths: Sequence[Path],
) -> int:
    """Print a record for each cell, and return the exit status."""
    requested_cells = select_pilot_cells(comparison.job_data) if is_pilot else comparison.job_data.list_cells()
    printer = compare_output.OrderedRecordPrinter(comparison.suite, grid, criteria.baseline, requested_cells)
    runner = ComparisonRunner(workspace, comparison, job, printer.add_run)
    result_index = runner.result_index
    # A provider error has no verdict, so resuming retries it even without --retry.
    pending_cells = set(runner.select_items_to_resume(retry=True)).intersection(requested_cells)
    for cell in requested_cells:
        if cell not in pending_cells and (run := workspace.store.get_run(result_index.cells[cell].run.id)):
            printer.add_run(run)
    if result_index.cells:
        done_count = len(requested_cells) - len(pending_cells)
        print_status(f"Resuming an earlier job: {done_count:,} of {len(requested_cells):,} cells are done.")
    run_cells = runner.build_work(sorted(pending_cells))

    async def run_requested_cells(job: Job) -> None:
        await run_cells(job)  # discards the "stopped" status that the cells outside a pilot would cause

    progress_display.download_models(comparison.all_specs)
    with output_files.handle_output_errors(workspace, job):
        is_complete = progress_display.run_job(
            workspace.worker, job, run_requested_cells, len(requested_cells), printer.print_records
        )
        printer.print_records(skip_unfinished=True)
        result_index.refresh()
        summary = summarize_comparison(result_index)
        compare_output.print_summary(result_index, summary, printer.outcome_counts)
        if criteria.baseline:
            compare_output.print_changes(criteria.baseline)
        for output_path in output_paths:
            if is_complete or runner.is_partially_complete:
                file_format, private_strings = get_file_type(output_path.name), get_private_strings(workspace)
                content = exports.export_results(result_index, comparison.suite, file_format, private_strings, criteria)
                output_files.write_files_atomically({output_path: content})
            else:
                print_status(f"{output_path} is written only when the job completes.")
    if is_complete and is_pilot:
        batch.mark_job_resumable(workspace.store, job)
        print_status("\n".join([*summary_formatting.format_forecast(result_index), "Run without --pilot to continue."]))
    elif is_complete and result_index.get_retryable_cells():
        print_status("Add --retry to rerun only the cells where a provider or a judge failed.")
    if (violations := criteria.list_violations(summary)) and criteria != PassCriteria():
        print_status(f"Failed: {' '.join(violations)}")
    return 0 if is_complete and not violations else 1
