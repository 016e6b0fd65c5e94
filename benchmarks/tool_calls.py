"""Score a built-in model's tool calls, by category.

    python -m benchmarks.tool_calls CASES.jsonl [--model NAME] [--template FILE] [--only CATEGORY]

A case is {"id", "category", "question", "tools", "expected"}, as in the Berkeley Function Calling Leaderboard.
`expected` lists the calls in any order, each as {"name", "args"} with a list of acceptable values for every argument.
"" among those values means that the argument may be left out, and an empty `expected` means no call.
"""

import argparse
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import httpx

from turnscope import event_loop
from turnscope.models.builtin import catalog, downloads, server_pool

ToolCall = tuple[str, dict[str, Any]]


@contextmanager
def connect_to_model(model_name: str, template_path: Path | None) -> Iterator[httpx.Client]:
    event_loop.run_blocking(downloads.start_download(model_name).wait())
    model = catalog.get_model(model_name)
    server = server_pool.ServerProcess(replace(model, template=template_path or model.template))
    try:
        endpoint = server.startup_future.result()
        headers = {"Authorization": f"Bearer {endpoint.api_key}"}
        with httpx.Client(base_url=endpoint.base_url, headers=headers, timeout=600, trust_env=False) as client:
            yield client
    finally:
        server.stop()


def request_completion(client: httpx.Client, **request_fields: Any) -> dict[str, Any]:
    response = client.post("/chat/completions", json={"max_tokens": 400, **request_fields})
    if response.is_error:
        sys.exit(response.text)
    return dict(response.json()["choices"][0]["message"])


def parse_tool_calls(message: dict[str, Any]) -> list[ToolCall]:
    functions = [call["function"] for call in message.get("tool_calls", [])]
    try:
        return [(function["name"], json.loads(function["arguments"])) for function in functions]
    except json.JSONDecodeError:
        return [("a call that was cut off", {})]


def normalize_value(value: Any) -> Any:
    """Strip case, spaces and punctuation from the strings in `value`."""
    if isinstance(value, str):
        return re.sub(r"[\W_]", "", value).casefold()
    if isinstance(value, list):
        return [normalize_value(item) for item in value]
    if isinstance(value, dict):
        return {key: normalize_value(item) for key, item in value.items()}
    return value


def matches_call(call: ToolCall, expected_call: dict[str, Any]) -> bool:
    name, args = call
    return (
        name == expected_call["name"].replace(".", "_")
        and args.keys() <= expected_call["args"].keys()
        and all(
            normalize_value(args.get(key, "")) in normalize_value(acceptable_values)
            for key, acceptable_values in expected_call["args"].items()
        )
    )


def matches_calls(calls: list[ToolCall], expected_calls: list[dict[str, Any]]) -> bool:
    return len(calls) == len(expected_calls) and any(
        all(map(matches_call, ordering, expected_calls, strict=False)) for ordering in permutations(calls)
    )


def run_case(client: httpx.Client, case: dict[str, Any]) -> bool:
    for tool in case["tools"]:
        tool["function"]["name"] = tool["function"]["name"].replace(".", "_")
    question = {"role": "user", "content": case["question"]}
    message = request_completion(client, messages=[question], tools=case["tools"], temperature=0)
    calls = parse_tool_calls(message)
    passed = matches_calls(calls, case["expected"])
    print("pass" if passed else "FAIL", case["id"], calls or repr(message["content"][:80]), file=sys.stderr)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="smollm2-1.7b")
    parser.add_argument("--template", type=Path, help="a chat template to try instead of the model's")
    parser.add_argument("--only", metavar="CATEGORY")
    options = parser.parse_args()
    verdicts_by_category = defaultdict(list)
    with (
        connect_to_model(options.model, options.template) as client,
        options.cases.open(encoding="utf-8") as cases_file,
    ):
        for case in map(json.loads, cases_file):
            if options.only in (None, case["category"]):
                verdicts_by_category[case["category"]].append(run_case(client, case))
    for category, verdicts in verdicts_by_category.items():
        print(f"{category:12} {sum(verdicts)} of {len(verdicts)}")


if __name__ == "__main__":
    main()
