"""Run the Tools page's examples through the real loop, at the model's default sampling, and count correct runs.

    python -m benchmarks.stepper_examples [--model PROVIDER:MODEL] [--repeat N] [NAME...]

Every tool call is approved, and the search tool gets SEARCH_RESULT as a manual result.
"""

import argparse
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from components.tools.examples import EXAMPLES, ExampleSession
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import ModelSpec, Settings
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run, ToolStep
from turnscope.tool_loop import branches, session_actions
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.job_data import SessionData, get_branch_data
from turnscope.tool_loop.session_actions import BranchVersion
from turnscope.workspaces.workspace import Workspace

SEARCH_RESULT = "Lisbon today: sunny, 19 °C."


@dataclass(frozen=True)
class ExpectedOutcome:
    result_patterns: tuple[str, ...]  # a pattern for each call's "name: result", in any order, with no other call
    answer_pattern: str
    follow_up: str = ""


EXPECTED_OUTCOMES = {
    "two-sums": ExpectedOutcome(("multiply: 84$", "add: 42$"), "84.*42"),
    "approval": ExpectedOutcome(("restart_service: .*payments",), "restarted"),
    "failure": ExpectedOutcome(("calculator: Error",), "zero|undefined"),
    "forced": ExpectedOutcome(("multiply: ",), r"\w"),
    "made-up": ExpectedOutcome((), "snow"),
    "artifact": ExpectedOutcome(("calculator: 252$",), "252"),
    "python": ExpectedOutcome(("to_fahrenheit: 77",), "77"),
    "agent": ExpectedOutcome(("multiply: 54$", "add: 64$"), "64", follow_up="Now add 10 to that."),
    "search": ExpectedOutcome(("tavily_search: Lisbon",), "19"),
    "structured": ExpectedOutcome(("get_weather: Paris",), '"Paris".*"celsius": *{celsius}'),
    "context": ExpectedOutcome(("get_my_city: .*Lisbon",), "Lisbon"),
    "status": ExpectedOutcome(("service_status: .*payments.*down",), "down|not"),
    "chinese": ExpectedOutcome(("multiply: 92$",), "92"),
}


def run_to_completion(workspace: Workspace, job_id: str, run_request: RunRequest) -> list[Run]:
    """Return the session's branches once the newest has ended."""
    while True:
        while (current_job := workspace.worker.get_job(job_id)) and current_job.status in ACTIVE_STATUSES:
            time.sleep(0.02)
        runs = [run for summary in workspace.store.list_runs(job_id) if (run := workspace.store.get_run(summary.id))]
        if not (pending_input := get_branch_data(runs[-1]).pending_input):
            return runs
        session_actions.resolve_pending_call(
            workspace,
            BranchVersion.from_run(runs[-1]),
            run_request,
            None if pending_input.input_kind == "approval" else branches.build_manual_result(SEARCH_RESULT),
        )


def run_example(
    workspace: Workspace, spec: ModelSpec, example_session: ExampleSession, expected: ExpectedOutcome
) -> tuple[bool, bool]:
    """Return whether the tool calls were correct, and whether the final answer was."""
    run_requests = [RunRequest(spec, loop_config, single_step=False) for loop_config in example_session.loop_configs]
    job_id = (
        session_actions.start_session(
            workspace, SessionData(toolset=example_session.toolset), example_session.history, run_requests
        ).job
        or ""
    )
    *unforced_runs, run = run_to_completion(workspace, job_id, run_requests[-1])
    if expected.follow_up:
        session_actions.send_follow_up(workspace, BranchVersion.from_run(run), run_requests[-1], expected.follow_up)
        (run,) = run_to_completion(workspace, job_id, run_requests[-1])
    tool_results = [f"{step.name}: {step.content}" for step in run.steps if isinstance(step, ToolStep)]
    are_calls_correct = (
        len(tool_results) == len(expected.result_patterns)
        and all(any(re.match(pattern, result) for result in tool_results) for pattern in expected.result_patterns)
        and all(isinstance(step, ModelStep) for other_run in unforced_runs for step in other_run.steps)
    )
    celsius = "".join(re.findall(r"(\d+) °C", "".join(tool_results)))
    answer_text = run.messages[-1].text
    is_answer_correct = run.status == "ok" and bool(
        re.search(expected.answer_pattern.format(celsius=celsius), answer_text, re.I | re.S)
    )
    print(" ", are_calls_correct, is_answer_correct, run.status, tool_results, repr(answer_text), file=sys.stderr)
    return are_calls_correct, is_answer_correct


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="builtin:smollm2-1.7b")
    parser.add_argument("--repeat", type=int, default=10)
    parser.add_argument("names", nargs="*", default=EXPECTED_OUTCOMES)
    options = parser.parse_args()
    example_sessions = {example.name: example.config for example in EXAMPLES}
    with tempfile.TemporaryDirectory() as data_directory:
        workspace = Workspace(Path(data_directory))
        spec = workspace.resolve_model(options.model, Settings(max_tokens=150))
        for example_name in options.names:
            outcomes = [
                run_example(workspace, spec, example_sessions[example_name], EXPECTED_OUTCOMES[example_name])
                for _ in range(options.repeat)
            ]
            correct_call_count, correct_answer_count = map(sum, zip(*outcomes, strict=True))
            print(
                f"{example_name:12} right calls {correct_call_count}, "
                f"right answer {correct_answer_count}, of {options.repeat}",
                flush=True,
            )


if __name__ == "__main__":
    main()
