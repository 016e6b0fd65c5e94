"""Count the schemas that run through `turnscope extract`, for each kind of server.

    python -m benchmarks.extraction_schemas SCHEMAS.jsonl

A row is {"id", "schema"}. A mock server responds with a value generated from the request's schema, ignoring patterns.
A schema "ran" if it was sent and its reply was validated, and is "ok" if that reply was valid.
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from click.testing import CliRunner

from tests.support.mock_model_server import MockModelServer, MockReply, RecordedRequest
from turnscope.cli import main as turnscope_cli

PROVIDER_KINDS = ("compatible", "openai", "ollama")


def build_instance(request_schema: dict[str, Any]) -> Any:
    variant = request_schema.get("anyOf", [request_schema])[0]
    if "enum" in variant:
        return variant["enum"][0]
    if variant.get("type") == "object":
        return {name: build_instance(variant["properties"][name]) for name in variant["required"]}
    if variant.get("type") == "array":
        return [build_instance(variant["items"]) for _ in range(variant.get("minItems", 0))]
    number = variant.get("minimum", min(1, variant.get("maximum", 1)))
    scalar_values = {"string": "x" * variant.get("minLength", 1), "integer": number, "number": number, "boolean": True}
    return scalar_values.get(variant.get("type", ""))


def build_reply(request: RecordedRequest) -> MockReply:
    body = request.body
    request_schema = (
        body.get("format") or (body.get("text", {}).get("format") or body["response_format"]["json_schema"])["schema"]
    )
    return MockReply(json.dumps(build_instance(request_schema)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("schemas", type=Path)
    cases = [json.loads(line) for line in parser.parse_args().schemas.read_bytes().splitlines()]
    server = MockModelServer()
    server.respond = build_reply
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ["TURNSCOPE_HOME"] = data_directory
        Path(data_directory, "config.toml").write_text(
            "".join(server.format_config(provider_kind, provider_kind) for provider_kind in PROVIDER_KINDS)
        )
        Path(data_directory, "text.txt").write_text("A short text.")
        for provider_kind in PROVIDER_KINDS:
            outcome_counts: Counter[str] = Counter()
            for case in cases:
                Path(data_directory, "schema.json").write_text(json.dumps(case["schema"]))
                server.requests.clear()
                arguments = f"extract {data_directory}/text.txt --schema {data_directory}/schema.json"
                arguments += f" -m {provider_kind}:m --out {data_directory}/out.xlsx"
                result = CliRunner().invoke(turnscope_cli, arguments, catch_exceptions=False)
                error_message = json.loads(result.stdout)["error"] if result.stdout else result.stderr
                has_run = bool(server.requests) and (
                    not error_message or "fit the schema" in error_message or "is required" in error_message
                )
                outcome_counts.update(ran=has_run, ok=not error_message)
                if not has_run:
                    print(f"  {case['id']}: {error_message}")
            print(f"{provider_kind}: {outcome_counts['ran']} of {len(cases)} ran, {outcome_counts['ok']} ok")
    server.close()


if __name__ == "__main__":
    main()
