"""The `turnscope extract` command. Its imports are lazy, so that --help and --dry-run do not load the engine."""

import json
import sys
from collections import deque
from pathlib import Path

import click

from turnscope.commands.input_files import FILE_PATH, read_input_file
from turnscope.commands.read_options import add_read_options
from turnscope.errors import UserError
from turnscope.files.read_options import ReadOptions
lazy from turnscope import event_loop
lazy from turnscope.commands import output_files, progress_bars, progress_display
lazy from turnscope.commands.progress_display import print_status
lazy from turnscope.extraction import jobs
lazy from turnscope.extraction.config import ExtractionConfig, MethodChoice
lazy from turnscope.extraction.document_rows import DocumentRow
lazy from turnscope.extraction.documents import Document, read_documents
lazy from turnscope.extraction.export_tables import build_export_tables
lazy from turnscope.extraction.few_shot_examples import read_examples
lazy from turnscope.extraction.flattening import ValueTable
lazy from turnscope.extraction.results import ExtractionResults
lazy from turnscope.files import table_writers
lazy from turnscope.files.readers import get_file_type, read_data, text_decoding
lazy from turnscope.formatting import format_count_with_noun
lazy from turnscope.jobs import batch
lazy from turnscope.json_values import JsonObject, JsonSchema
lazy from turnscope.models.spec import ModelSpec, Settings
lazy from turnscope.python_source.schema_parser import parse_schema
lazy from turnscope.storage.records import Job
lazy from turnscope.tools.real_python import schema_classes
lazy from turnscope.workspaces.workspace import Workspace, get_owner_workspace

METHODS_BY_OPTION_VALUE: dict[str, MethodChoice] = {
    "auto": "auto",
    "native": "json_schema",
    "tool": "function_calling",
    "json": "json_mode",
}


@click.command("extract")
@click.argument("input_paths", metavar="FILE...", nargs=-1, required=True, type=FILE_PATH)
@click.option(
    "--schema",
    "schema_path",
    type=FILE_PATH,
    help="A JSON Schema, or a Python file, which is only read. FILE.py:NAME imports that class and validates with it.",
)
@click.option("-m", "--model", metavar="MODEL", help="A name such as builtin:smollm2-1.7b.")
@click.option("--text-column", metavar="NAME", help="The column that holds a row's text.  [default: all its cells]")
@add_read_options
@click.option("--examples", "examples_path", type=FILE_PATH, help='Few-shot examples: rows with "text" and "values".')
@click.option("--instructions", default="", metavar="TEXT", help="Text to append to the system message.")
@click.option("--many", "multiple_records", is_flag=True, help="Extract a list of records from each document.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS_BY_OPTION_VALUE)),
    default="auto",
    show_default=True,
    help="Structured output method.",
)
@click.option("--concurrency", type=click.IntRange(1, 512), metavar="N", help="Concurrent requests.")
@click.option(
    "--max-tokens", type=click.IntRange(1), metavar="N", help="Maximum output tokens.  [default: by input length]"
)
@click.option("--retry", is_flag=True, help="Retry only the failed documents of the last job with these inputs.")
@click.option("--out", "output_path", type=FILE_PATH, help="Also save a table: .csv, .xlsx, .jsonl or .parquet.")
@click.option("--dry-run", is_flag=True, help="Print each document's text, and call no model.")
def extract_values(
    input_paths: tuple[Path, ...],
    schema_path: Path | None,
    model: str | None,
    text_column: str | None,
    read_options: ReadOptions,
    examples_path: Path | None,
    instructions: str,
    multiple_records: bool,
    method: str,
    concurrency: int | None,
    max_tokens: int | None,
    retry: bool,
    output_path: Path | None,
    dry_run: bool,
) -> None:
    """Turn documents into values that fit a schema, and print a line of JSON for each.

    A FILE is one document (TXT, Markdown, HTML, PDF, DOCX, PPTX, EML, a photo) or a table with a document in each row
    (CSV, TSV, XLSX, XLS, ODS, JSON, JSON Lines). Run an interrupted command again to resume it.
    """
    if dry_run:
        sys.exit(_print_documents(_load_documents(input_paths, text_column, read_options)))
    if not schema_path:
        raise click.UsageError("Pass --schema FILE, such as a Pydantic class, or --dry-run to print the documents.")
    if not model:
        raise click.UsageError("Pass --model, such as builtin:smollm2-1.7b, or --dry-run to print the documents.")
    schema_path, class_name = _split_schema_argument(schema_path)
    config = _load_config(
        schema_path,
        class_name,
        examples_path,
        multiple_records,
        METHODS_BY_OPTION_VALUE[method],
        instructions,
        read_options,
    )
    if output_path:
        _validate_output_path(output_path, config, [*input_paths, schema_path, *filter(None, [examples_path])])
    workspace = get_owner_workspace()
    spec = workspace.resolve_model(model, Settings(max_tokens=max_tokens), concurrency)
    documents = _load_documents(input_paths, text_column, read_options)
    sys.exit(_run_extraction(workspace, config, documents, spec, retry, output_path))


def _load_documents(paths: tuple[Path, ...], text_column: str | None, read_options: ReadOptions) -> list[Document]:
    files = ((click.format_filename(path), read_input_file(path), read_options) for path in paths)
    with progress_bars.show_read_progress():
        documents = read_documents(files, text_column)
    for document in documents:
        for message in filter(None, [*document.notes, document.error]):
            click.echo(message, err=True)
    return documents


def _print_documents(documents: list[Document]) -> int:
    """Print the text of each readable document, and return the exit status."""
    for document in documents:
        if document.text or not document.error:
            output_files.print_json_line({"id": document.id, "text": document.text})
    if not any(document.error for document in documents):
        return 0
    return 1 if any(document.text for document in documents) else 2


def _split_schema_argument(argument: Path) -> tuple[Path, str | None]:
    """Split FILE.py:NAME into its path and class name. Any other path has no class name."""
    path, _, class_name = str(argument).rpartition(":")
    return (Path(path), class_name) if path.lower().endswith(".py") else (argument, None)


def _load_schema(schema_path: Path, class_name: str | None) -> tuple[str | None, JsonSchema]:
    """Return the id of the imported class, if there is one, and the JSON Schema."""
    content = read_input_file(schema_path)
    if class_name is not None:
        return event_loop.run_blocking(schema_classes.load_schema_class(get_owner_workspace(), schema_path, class_name))
    if get_file_type(schema_path.name) in ("yaml", "yml"):
        content = json.dumps(read_data(str(schema_path), content)).encode()
    try:
        return None, parse_schema(text_decoding.decode_text(content))
    except UserError as error:
        raise UserError(f"{schema_path}: {error}") from None


def _load_config(
    schema_path: Path,
    class_name: str | None,
    examples_path: Path | None,
    multiple_records: bool,
    method: MethodChoice,
    instructions: str,
    read_options: ReadOptions,
) -> ExtractionConfig:
    class_id, schema = _load_schema(schema_path, class_name)
    examples = []
    if examples_path:
        examples = read_examples(str(examples_path), read_input_file(examples_path), schema, read_options, print_status)
    return ExtractionConfig(
        json_schema=schema,
        schema_class_id=class_id,
        multiple_records=multiple_records,
        method=method,
        examples=examples,
        instructions=instructions.strip(),
    )


def _run_extraction(
    workspace: Workspace,
    config: ExtractionConfig,
    documents: list[Document],
    spec: ModelSpec,
    retry: bool,
    output_path: Path | None,
) -> int:
    """Print a record for each document, in input order, and return the exit status."""
    new_job = jobs.create_job(config, documents, spec)
    job = batch.find_previous_job(workspace.store, new_job, retry) or new_job
    runner = jobs.ExtractionRunner(workspace, job, spec)
    pending_ids = runner.select_items_to_resume(retry)
    if job is not new_job:
        print_status(f"Resuming an earlier job: {len(documents) - len(pending_ids):,} documents are done.")
    work = runner.build_work(pending_ids)
    progress_display.download_models([spec])
    workspace.store.save_job(job.model_copy(update={"status": "running"}))
    results, unprinted_ids = ExtractionResults(workspace.store, job.id), deque(document.id for document in documents)

    def print_finished_records() -> int:
        results.refresh()
        while unprinted_ids and results.rows[unprinted_ids[0]].state != "waiting":
            output_files.print_json_line(_build_record(results.rows[unprinted_ids.popleft()], job))
        return results.progress.finished_count

    with output_files.handle_output_errors(workspace, job):
        is_complete = progress_display.run_job(workspace.worker, job, work, len(documents), print_finished_records)
        print_finished_records()
        for document_id in unprinted_ids:
            output_files.print_json_line(_build_record(results.rows[document_id], job))
        print_status(_format_summary(results))
        if not any(document.text or not document.error for document in documents):
            return 2
        if output_path and is_complete:
            _write_tables(output_path, results)
    return int(any(_get_status(row, job) != "ok" for row in results.rows.values()))


def _get_status(row: DocumentRow, job: Job) -> str:
    if row.state == "waiting":
        return "error" if job.error else "stopped"
    if row.run and row.run.status != "ok":
        return row.run.status
    return "error" if row.error else "ok" if row.run else "empty"


def _build_record(row: DocumentRow, job: Job) -> JsonObject:
    status, result = _get_status(row, job), row.result
    skip_reason = (job.error or "Stopped before it was read.") if row.state == "waiting" else "It has no text."
    return {
        "id": row.document.id,
        "status": status,
        "error": None if status == "ok" else row.error or skip_reason,
        "values": result.values,
        "spans": result.spans,
        "unsupported": result.unsupported,
        **result.model_dump(include={"conflicts", "chunk_count", "failed_chunks"}, exclude_defaults=True),
    }


def _format_summary(results: ExtractionResults) -> str:
    progress, rows = results.progress, results.rows.values()
    counts_text = ", ".join(f"{count:,} {state}" for state, count in progress.counts.items() if count)
    sentences = [f"{format_count_with_noun(progress.document_count, 'document')}: {counts_text}."]
    if unsupported_count := sum(len(row.result.unsupported) for row in rows):
        sentences.append(f'Values that the text does not support: {unsupported_count:,} (see "unsupported").')
    if conflict_count := sum(len(row.result.conflicts) for row in rows):
        sentences.append(f'Values that conflict between chunks of a document: {conflict_count:,} (see "conflicts").')
    if progress.cost:
        sentences.append(f"Cost: ${progress.cost:.4f}.")
    if results.job.status == "ok" and jobs.get_retryable_ids(results):
        sentences.append("Add --retry to rerun only the failed documents.")
    return " ".join(sentences)


def _validate_output_path(output_path: Path, config: ExtractionConfig, input_paths: list[Path]) -> None:
    empty_tables = build_export_tables(config.document_schema, [])
    paths = _group_tables_by_path(output_path, empty_tables) if output_path.stem else [output_path]
    output_files.validate_output_paths(paths, table_writers.TABLE_WRITERS, input_paths)


def _write_tables(output_path: Path, results: ExtractionResults) -> None:
    file_format = get_file_type(output_path.name)
    tables_by_path = _group_tables_by_path(output_path, build_export_tables(results.schema, results.rows.values()))
    output_files.write_files_atomically(
        {path: table_writers.export_tables(tables, file_format) for path, tables in tables_by_path.items()}
    )


def _group_tables_by_path(output_path: Path, tables: list[ValueTable]) -> dict[Path, list[ValueTable]]:
    """Assign all tables to one workbook or, in other formats, each nested list to a file such as NAME.list.csv."""
    if get_file_type(output_path.name) == "xlsx":
        return {output_path: tables}
    nested_names = table_writers.get_safe_sheet_names(tables)[1:]
    paths = [output_path, *(output_path.with_stem(f"{output_path.stem}.{name}") for name in nested_names)]
    return {path: [table] for path, table in zip(paths, tables, strict=True)}
