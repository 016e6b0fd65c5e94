"""Differences between two answers: the first divergent step of two tool loops, or a word diff of two texts."""

import json
import re
from typing import Any, Literal, NamedTuple

lazy from rapidfuzz.distance import Levenshtein

from turnscope.models.model_step import ModelStep
from turnscope.storage.records import Run, ToolStep

type DivergenceAspect = Literal["calls", "results", "ending", "answer"]

MAX_DIFF_TOKENS = 20_000
# Chinese and Japanese have no spaces, so each character is one token.
TOKEN_PATTERN = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+|\s+|.", re.DOTALL)


class LoopIteration(NamedTuple):
    """One model call and the tool steps that followed it."""

    step_index: int
    step: ModelStep
    tool_steps: list[ToolStep]


class Divergence(NamedTuple):
    """The first model call at which two runs differ.

    `call_number` starts at 1. `resume_step_indexes` has, for each run, the step whose history includes that
    iteration.
    """

    call_number: int
    aspect: DivergenceAspect
    iterations: tuple[LoopIteration, LoopIteration]
    resume_step_indexes: tuple[int, int]


def find_divergence(left_run: Run, right_run: Run) -> Divergence | None:
    """Return the first difference between two runs, or None.

    Tool call ids, the order of parallel calls and text that accompanies a call are ignored.
    """
    iterations_by_run = _split_iterations(left_run), _split_iterations(right_run)
    for index, pair in enumerate(zip(*iterations_by_run, strict=False)):
        left_signature, right_signature = (
            _build_signature(iteration, is_last=index + 1 == len(iterations))
            for iteration, iterations in zip(pair, iterations_by_run, strict=True)
        )
        if aspect := next((name for name in left_signature if left_signature[name] != right_signature[name]), None):
            left_step_index, right_step_index = (
                iterations[min(index + 1, len(iterations) - 1)].step_index for iterations in iterations_by_run
            )
            return Divergence(index + 1, aspect, pair, (left_step_index, right_step_index))
    return None


def _split_iterations(run: Run) -> list[LoopIteration]:
    iterations: list[LoopIteration] = []
    for step_index, step in enumerate(run.steps):
        if isinstance(step, ModelStep):
            iterations.append(LoopIteration(step_index, step, []))
        elif isinstance(step, ToolStep) and iterations:
            iterations[-1].tool_steps.append(step)
    return iterations


def _build_signature(iteration: LoopIteration, is_last: bool) -> dict[DivergenceAspect, Any]:
    step = iteration.step
    return {
        "calls": sorted(
            _to_canonical_json([call.name, call.raw_arguments if call.args is None else call.args])
            for call in step.calls
        ),
        "ending": (step.status, is_last),
        "results": sorted(
            _to_canonical_json([tool_step.name, tool_step.args, tool_step.content])
            for tool_step in iteration.tool_steps
        ),
        "answer": "" if step.calls else step.text.strip(),
    }


def _to_canonical_json(value: Any) -> str:
    """Serialize `value` so that 2 equals 2.0 and key order does not matter."""
    normalized_value = json.loads(
        json.dumps(value), parse_float=lambda text: int(number) if (number := float(text)).is_integer() else number
    )
    return json.dumps(normalized_value, sort_keys=True)


def diff_words(old_text: str, new_text: str) -> list[tuple[str, str]]:
    """Return aligned (old, new) segments, each equal or changed. Text past MAX_DIFF_TOKENS is one segment."""
    old_tokens, new_tokens = TOKEN_PATTERN.findall(old_text), TOKEN_PATTERN.findall(new_text)
    segments: list[tuple[str, str]] = []
    for opcode in Levenshtein.opcodes(old_tokens[:MAX_DIFF_TOKENS], new_tokens[:MAX_DIFF_TOKENS]):
        removed_text = "".join(old_tokens[opcode.src_start : opcode.src_end])
        added_text = "".join(new_tokens[opcode.dest_start : opcode.dest_end])
        # Merge changes separated only by whitespace, which would otherwise split one change into many.
        while (
            removed_text != added_text
            and segments
            and (segments[-1][0] != segments[-1][1] or segments[-1][0].isspace())
        ):
            previous_segment = segments.pop()
            removed_text, added_text = previous_segment[0] + removed_text, previous_segment[1] + added_text
        segments.append((removed_text, added_text))
    remainder = "".join(old_tokens[MAX_DIFF_TOKENS:]), "".join(new_tokens[MAX_DIFF_TOKENS:])
    return [*segments, remainder] if any(remainder) else segments
