"""Score `turnscope extract` on labelled texts, counting only the values that it leaves unmarked.

    python -m benchmarks.extraction_accuracy DIRECTORY [-m MODEL] [--only SET] [--examples N] [--first N] [--count N]

DIRECTORY holds, for each set, NAME.schema.json and NAME.jsonl with rows of {"id", "text", "gold"}. The examples are
a set's first rows. A value is correct if it equals the label of its field, ignoring case, spaces and punctuation.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from turnscope.json_schema.pointer import format_pointer_segment


def iter_field_values(
    value: Any, unsupported_pointers: Collection[str] = (), pointer: str = "", field_path: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield each non-empty value with its field path, which ignores list indexes."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from iter_field_values(
                child,
                unsupported_pointers,
                pointer + format_pointer_segment(key),
                field_path + format_pointer_segment(key),
            )
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from iter_field_values(
                child, unsupported_pointers, pointer + format_pointer_segment(index), field_path
            )
    elif value not in (None, "") and pointer not in unsupported_pointers:
        yield field_path, re.sub(r"[\W_]", "", value.casefold()) if isinstance(value, str) else value


def run_extract(schema_path: Path, model: str, cases: list[Any], examples: list[Any]) -> list[Any]:
    with tempfile.TemporaryDirectory() as directory:
        texts_path, examples_path = Path(directory, "texts.json"), Path(directory, "examples.json")
        texts_path.write_text(json.dumps([{"id": case["id"], "text": case["text"]} for case in cases]))
        examples_path.write_text(json.dumps(examples))
        arguments = [texts_path, "--text-column", "text", "--schema", schema_path, "-m", model]
        arguments += ["--examples", examples_path] if examples else []
        process = subprocess.run([sys.executable, "-m", "turnscope", "extract", *arguments], capture_output=True)
    if process.returncode > 1:
        sys.exit(process.stderr.decode())
    return [json.loads(line) for line in process.stdout.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("-m", "--model", default="builtin:smollm2-1.7b")
    parser.add_argument("--only", default="", help="part of a set's name")
    parser.add_argument("--examples", type=int, default=0)
    parser.add_argument("--first", type=int, default=30, help="the row to start at, counting from 0")
    parser.add_argument("--count", type=int, default=24)
    options = parser.parse_args()
    if options.examples > options.first:
        parser.error("the examples would be among the texts that are scored")

    print("| Set | Examples | Texts | Not ok | Right | Wrong | Missed | Marked | F1 | Seconds |\n" + "|---" * 10 + "|")
    for schema_path in sorted(path for path in options.directory.glob("*.schema.json") if options.only in path.name):
        dataset_name = schema_path.name.removesuffix(".schema.json")
        rows = [
            json.loads(record) for record in schema_path.with_name(f"{dataset_name}.jsonl").read_bytes().splitlines()
        ]
        cases, start_time = rows[options.first :][: options.count], time.perf_counter()
        output_records = run_extract(schema_path, options.model, cases, rows[: options.examples])
        predicted_values = {
            (record["id"], field_value)
            for record in output_records
            for field_value in iter_field_values(record["values"], record["unsupported"])
        }
        expected_values = {
            (str(case["id"]), field_value) for case in cases for field_value in iter_field_values(case["gold"])
        }
        correct_count = len(predicted_values & expected_values)
        unsupported_count = sum(len(record["unsupported"]) for record in output_records)
        counts = [
            len(cases),
            sum(record["status"] != "ok" for record in output_records),
            correct_count,
            len(predicted_values - expected_values),
            len(expected_values - predicted_values),
        ]
        f1_score = 2 * correct_count / (len(predicted_values) + len(expected_values))
        seconds = time.perf_counter() - start_time
        cells = [dataset_name, options.examples, *counts, unsupported_count, f"{f1_score:.2f}", f"{seconds:.0f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
