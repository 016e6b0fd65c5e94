"""Times `turnscope compare` and `extract` from start to exit, and promptfoo on the same workloads.

    python -m benchmarks.commands [--promptfoo PROGRAM] [--repeats N] [WORKLOAD]...

A WORKLOAD is a command and a number of cases, such as compare:2000. Both programs store every result, with no cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.instant_server import run_instant_server

DEFAULT_WORKLOADS = ["compare:1", "compare:2000", "extract:1", "extract:10000"]
CONCURRENCY = 16
SCHEMA_PROPERTIES = {"name": {"type": "string"}, "city": {"type": ["string", "null"]}, "seats": {"type": "integer"}}
BOOKING_SCHEMA = {"type": "object", "properties": SCHEMA_PROPERTIES, "required": list(SCHEMA_PROPERTIES)}
PROMPTFOO_ENVIRONMENT = {
    f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
}


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def build_turnscope_command(directory, base_url, subcommand, texts):
    (directory / "config.toml").write_text(f'[providers.lab]\nkind = "compatible"\nbase_url = "{base_url}"\n')
    if subcommand == "compare":
        cases = [{"prompt": text, "contains": "word0"} for text in texts]
        arguments = [write_json(directory / "suite.json", {"cases": cases})]
    else:
        (directory / "texts.csv").write_text(
            "id,text\n" + "".join(f"{index},{text}\n" for index, text in enumerate(texts))
        )
        schema_path = write_json(directory / "schema.json", BOOKING_SCHEMA)
        arguments = [directory / "texts.csv", "--text-column=text", f"--schema={schema_path}"]
    return [sys.executable, "-m", "turnscope", subcommand, *arguments, "-mlab:m", f"--concurrency={CONCURRENCY}"]


def build_promptfoo_command(promptfoo_path, directory, base_url, subcommand, texts):
    provider_config, assertion = {"apiBaseUrl": base_url, "apiKey": "unused"}, {"type": "contains", "value": "word0"}
    if subcommand == "extract":
        provider_config["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "booking", "schema": BOOKING_SCHEMA},
        }
        assertion = {"type": "is-json", "value": BOOKING_SCHEMA}
    config = {
        "prompts": ["{{text}}"],
        "providers": [{"id": "openai:chat:m", "config": provider_config}],
        "defaultTest": {"assert": [assertion]},
        "tests": [{"vars": {"text": text}} for text in texts],
    }
    config_path = write_json(directory / "promptfooconfig.json", config)
    return [
        promptfoo_path,
        "eval",
        "-c",
        config_path,
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
        "-j",
        str(CONCURRENCY),
    ]


def measure_command(command, directory):
    """Return the seconds, CPU seconds and peak megabytes of `command`, which exits with 0 only if every case passes."""
    environment_overrides = {
        "TURNSCOPE_HOME": str(directory),
        "PROMPTFOO_CONFIG_DIR": str(directory),
        **PROMPTFOO_ENVIRONMENT,
    }
    start_time = time.perf_counter()
    with (log_path := directory / "command.log").open("wb") as log_file:
        process = subprocess.Popen(command, env=os.environ | environment_overrides, stdout=log_file, stderr=log_file)
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
    assert wait_status == 0, log_path.read_text()[-2000:]
    peak_mb = resource_usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start_time, resource_usage.ru_utime + resource_usage.ru_stime, peak_mb


def measure_workload(workload, promptfoo_path, repeat_count):
    subcommand, _, case_count = workload.partition(":")
    texts = [f"Ada wants 4 seats in Lyon on Friday evening under booking {index}." for index in range(int(case_count))]
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        run_instant_server(directory := Path(temporary_directory), 1) as base_url,
    ):

        def build_commands(texts):
            commands = {"Turnscope": build_turnscope_command(directory, base_url, subcommand, texts)}
            if promptfoo_path:
                commands["promptfoo"] = build_promptfoo_command(promptfoo_path, directory, base_url, subcommand, texts)
            return commands

        for arguments in build_commands(texts[:1]).values():  # creates each database
            measure_command(arguments, directory)
        commands = build_commands(texts)
        samples_by_repeat = [
            [measure_command(arguments, directory) for arguments in commands.values()] for _ in range(repeat_count)
        ]
    for program_name, samples in zip(commands, zip(*samples_by_repeat, strict=True), strict=True):
        seconds, cpu_seconds, peak_mb = map(statistics.median, zip(*samples, strict=True))
        print(
            f"{workload:14} {program_name:10} {seconds:6.2f} s, {cpu_seconds:6.2f} s of CPU, {peak_mb:.0f} MB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=DEFAULT_WORKLOADS)
    parser.add_argument("--promptfoo", metavar="PROGRAM")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        measure_workload(workload, arguments.promptfoo, arguments.repeats)


if __name__ == "__main__":
    main()
