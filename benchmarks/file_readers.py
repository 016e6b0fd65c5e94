"""Times each command's start, each file reader and each export, at a typical input size and at ten times that size.

`--markitdown PYTHON` instead times each reader beside MarkItDown, in that interpreter's environment.
"""

import argparse
import gc
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from email.message import EmailMessage
from pathlib import Path

import docx
import pptx
import yaml

from tests.files.file_builders import build_pdf, build_scan, encode_image
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope.comparison import exports as grid_exports
from turnscope.comparison.job_data import ComparisonJobData
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import parse_suite
from turnscope.extraction.documents import read_documents
from turnscope.files.readers import read_data, scan_reader
from turnscope.files.table_writers import TABLE_WRITERS, Sheet, export_tables
from turnscope.storage.store import Store

ROW_COUNT, PAGE_COUNT = 1000, 20
LINE_TEMPLATE = "Order {} was sent to Mei Lin at 14 Harbour Road, and came to 82.50 in all."
PDF_PAGE_CONTENT = (
    "BT /F 2 Tf 4 TL 20 190 Td " + "".join(f"({LINE_TEMPLATE.format(index)}) '" for index in range(40)) + " ET"
)
CASE_COUNT, MODELS = 100, ("lab:a", "lab:b")
COMMANDS = (
    "--help",
    "extract a.txt --dry-run",
    "extract a.txt --schema schema.json -m lab:m",
    "compare suite.json -m lab:m",
)
MARKITDOWN_FORMATS = ("csv", "xlsx", "txt", "html", "docx", "pptx", "pdf")
# Prints the median time of three conversions of the file on standard input, after one that loads the libraries.
MARKITDOWN_SCRIPT = """
import io, sys, timeit
from markitdown import MarkItDown
converter, data = MarkItDown(), sys.stdin.buffer.read()
def convert():
    assert "Harbour" in converter.convert_stream(io.BytesIO(data), file_extension="." + sys.argv[1]).text_content
convert()
print(sorted(timeit.repeat(convert, number=1, repeat=3))[1])
"""


def measure_seconds(function, *arguments):
    gc.collect()
    gc.freeze()  # keeps the collector from scanning the other samples during the timing
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return sorted(durations)[1]


def build_sheet(scale):
    return Sheet(
        "Orders",
        ["id", "text", "total"],
        [[f"{index:06}", LINE_TEMPLATE.format(index), index / 4] for index in range(ROW_COUNT * scale)],
    )


def measure_markitdown_seconds(python_path, file_format, data):
    process = subprocess.run(
        [python_path, "-c", MARKITDOWN_SCRIPT, file_format], input=data, capture_output=True, check=True
    )
    return float(process.stdout)


def build_presentation(lines):
    presentation = pptx.Presentation()
    for index in range(0, len(lines), 40):
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.placeholders[1].text = "\n".join(lines[index : index + 40])
    presentation.save(output := io.BytesIO())
    return output.getvalue()


def build_email(lines):
    message = EmailMessage()
    message["Subject"] = "Orders"
    message.set_content("".join(f"<p>{line}</p>\n" for line in lines), subtype="html")
    return message.as_bytes()


def build_scanned_pdf(page_count):
    image = build_scan(*([LINE_TEMPLATE.format(index)] for index in range(30)), size=(1240, 1754))
    return encode_image(image, "pdf", save_all=True, append_images=[image] * (page_count - 1))


def build_sample_files(scale):
    sheet, lines = build_sheet(scale), [LINE_TEMPLATE.format(index) for index in range(40 * PAGE_COUNT * scale)]
    word_document, buffer = docx.Document(), io.BytesIO()
    for line in lines:
        word_document.add_paragraph(line)
    word_document.save(buffer)
    records = [dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows]
    return {file_format: export_tables([sheet], file_format) for file_format in ("csv", "xlsx", "jsonl")} | {
        "json": json.dumps(records).encode(),
        "yaml": yaml.dump(records, Dumper=yaml.CSafeDumper).encode(),
        "txt": "\n".join(lines).encode(),
        "txt in Windows-1252": "\n".join(lines).replace("82.50", "£82.50").encode("cp1252"),
        "html": "".join(f"<p>{line}</p>" for line in lines).encode(),
        "docx": buffer.getvalue(),
        "pdf": build_pdf(*[PDF_PAGE_CONTENT] * PAGE_COUNT * scale),
        "pptx": build_presentation(lines),
        "eml": build_email(lines),
        "pdf of 1 scanned page": build_scanned_pdf(scale),
    }


def read_file(file_format, data):
    file_name = f"a.{file_format.split()[0]}"
    scan_reader.recognize_page.cache_clear()
    if file_format == "yaml":
        assert read_data(file_name, data)
    else:
        assert not [document.error for document in read_documents([(file_name, data)]) if document.error]


def run_command(data_directory, command_line):
    environment = os.environ | {"TURNSCOPE_HOME": str(data_directory)}
    arguments = [sys.executable, "-m", "turnscope", *command_line.split()]
    subprocess.run(arguments, cwd=data_directory, env=environment, capture_output=True, check=True)


def write_suite(data_directory, case_count):
    suite = {"cases": [{"prompt": LINE_TEMPLATE.format(index), "contains": "Mei"} for index in range(case_count)]}
    (data_directory / "suite.json").write_text(json.dumps(suite))


def time_commands(data_directory):
    (data_directory / "a.txt").write_text(LINE_TEMPLATE)
    (data_directory / "schema.json").write_text('{"type": "object", "properties": {"name": {"type": "string"}}}')
    write_suite(data_directory, 1)
    print("| Command, on one item | Start to end |\n|---|---|")
    for command_line in COMMANDS:
        print(f"| `turnscope {command_line}` | {measure_seconds(run_command, data_directory, command_line):.2f} s |")


def build_grid(data_directory, scale):
    """Run a comparison of `CASE_COUNT * scale` cases, and return its result index and suite."""
    write_suite(data_directory, CASE_COUNT * scale)
    run_command(data_directory, f"compare suite.json --concurrency 32 -m {' -m '.join(MODELS)}")
    store = Store(data_directory)
    job = store.get_job(store.list_jobs("compare")[0].id)
    job_data = ComparisonJobData.model_validate(job.data)
    return ResultIndex(store, job.id, job_data), parse_suite(job_data.suite)


def print_row(label, base_seconds, scaled_seconds):
    ratio = scaled_seconds / base_seconds
    print(f"| {label} | {1000 * base_seconds:,.1f} ms | {1000 * scaled_seconds:,.1f} ms | {ratio:.1f} |")


def compare_with_markitdown(python_path):
    print("| File | Size | Turnscope | MarkItDown | Speed-up |\n|---|---|---|---|---|")
    for scale in (1, 10):
        files = build_sample_files(scale)
        for file_format in MARKITDOWN_FORMATS:
            seconds = measure_seconds(read_file, file_format, files[file_format])
            markitdown_seconds = measure_markitdown_seconds(python_path, file_format, files[file_format])
            durations = f"{1000 * seconds:,.1f} ms | {1000 * markitdown_seconds:,.1f} ms"
            print(f"| {file_format} | {scale}× | {durations} | {markitdown_seconds / seconds:.1f} |", flush=True)
    print()


def time_readers_and_exports(data_directory):
    print(
        f"\nUsual: tables of {ROW_COUNT:,} rows, texts of {PAGE_COUNT} pages, "
        f"grids of {CASE_COUNT * len(MODELS)} cells.\n"
    )
    print("| Work | Usual | Ten times that | Ratio |\n|---|---|---|---|")
    files, sheets, grids = zip(
        *((build_sample_files(scale), build_sheet(scale), build_grid(data_directory, scale)) for scale in (1, 10)),
        strict=True,
    )
    for file_format in files[0]:
        print_row(
            f"Read {file_format}",
            *(measure_seconds(read_file, file_format, sample_files[file_format]) for sample_files in files),
        )
    for file_format in TABLE_WRITERS:
        print_row(
            f"Export a table as {file_format}",
            *(measure_seconds(export_tables, [sheet], file_format) for sheet in sheets),
        )
    for file_format in grid_exports.EXPORT_FORMATS:
        print_row(
            f"Export a grid as {file_format}",
            *(
                measure_seconds(grid_exports.export_results, *grid_arguments, file_format, [])
                for grid_arguments in grids
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markitdown", metavar="PYTHON", help="an interpreter that has markitdown[all] installed")
    if python_path := parser.parse_args().markitdown:
        compare_with_markitdown(python_path)
    else:
        with closing(MockModelServer()) as server, tempfile.TemporaryDirectory() as directory:
            server.respond = lambda request: MockReply('{"name": "Mei Lin"}')
            Path(directory, "config.toml").write_text(server.format_config())
            time_commands(Path(directory))
            time_readers_and_exports(Path(directory))
