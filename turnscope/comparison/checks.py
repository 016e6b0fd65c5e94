"""Checks on an answer. To add one, write a function and add an entry to CHECKS."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from turnscope.base_model import map_stored_keys
from turnscope.comparison import answer_parsing, matching, text_matching
from turnscope.comparison.expectations import (
    ExpectedCall,
    ExpectedCallList,
    ExpectedChoice,
    ExpectedNumber,
    ExpectedText,
    Limit,
    NonEmptyText,
    Pattern,
    SimilarityTarget,
    TextList,
    wrap_scalar_in_dict,
)
from turnscope.errors import UserError
from turnscope.formatting import format_cost, format_duration, format_json_preview
from turnscope.json_schema import validation
from turnscope.json_schema.patterns import search_with_timeout
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models import structured_output
lazy from turnscope.python_source import schema_parser


@dataclass(frozen=True)
class Answer:
    """A cell's output. `values` is set only for an extraction."""

    text: str
    tool_calls: list[JsonObject]
    values: Any = None
    seconds: float | None = None
    cost: float | None = None

    def parse_json(self) -> Any:
        return answer_parsing.parse_json_answer(self.text) if self.values is None else self.values


class Verdict(BaseModel):
    """The result of one check. `passed` is None if the check could not be evaluated, which is not a failure."""

    model_config = map_stored_keys(run_id="run", pending="waiting")

    passed: bool | None = None
    detail: str = ""
    score: float | None = None
    fields: dict[str, bool] = {}
    judge: str | None = None  # the judge model, if the verdict is model-graded
    run_id: str | None = None  # the judge's run
    pending: bool = False
    # There is no verdict because the judge's or the embedder's provider failed.
    provider_failed: bool = Field(default=False, exclude_if=lambda value: not value)
    grading_hash: str = ""  # identifies a model-graded check's inputs, so that a reused answer can keep its verdict


def _format_value(value: object) -> str:
    return format_json_preview(value, max_length=120)


def _check_equals(expected: str, answer: Answer) -> Verdict:
    is_equal = matching.is_equal_value(expected, answer.text)
    return Verdict(passed=is_equal, detail="" if is_equal else f"Expected {_format_value(expected)}.")


def _check_contains(expected: list[str], answer: Answer) -> Verdict:
    missing_substrings = [
        substring for substring in expected if not text_matching.contains_words(answer.text, substring)
    ]
    return Verdict(
        passed=not missing_substrings,
        detail=f"Missing: {', '.join(map(_format_value, missing_substrings))}." if missing_substrings else "",
    )


def _check_contains_any(expected: list[str], answer: Answer) -> Verdict:
    is_found = any(text_matching.contains_words(answer.text, text) for text in expected)
    return Verdict(passed=is_found, detail="" if is_found else f"Found none of {_format_value(expected)}.")


def _check_choice(expected: ExpectedChoice, answer: Answer) -> Verdict:
    if (choice := answer_parsing.find_choice(answer.text, expected.all_options)) is None:
        return Verdict(passed=False, detail=f"No single option was chosen. Expected {_format_value(expected.answer)}.")
    if matching.is_equal_value(expected.answer, choice):
        return Verdict(passed=True)
    return Verdict(passed=False, detail=f"Chose {_format_value(choice)}, not {_format_value(expected.answer)}.")


def _check_number(expected: ExpectedNumber, answer: Answer) -> Verdict:
    if (number := answer_parsing.find_number(answer.text)) is None:
        return Verdict(passed=False, detail="The answer has no number, or ends on one such as 3,5 or 1/2.")
    tolerance = expected.absolute_tolerance
    if expected.value - tolerance <= number <= expected.value + tolerance:
        return Verdict(passed=True)
    return Verdict(passed=False, detail=f"The number is {number!s:.60}, not {expected.value} ± {expected.tolerance}.")


def _check_latency(max_seconds: float, answer: Answer) -> Verdict:
    if answer.seconds is None:
        return Verdict(detail="The latency is unknown.")
    detail = f"It took {format_duration(answer.seconds)}, and the limit is {max_seconds:g} s."
    return Verdict(passed=answer.seconds <= max_seconds, detail=detail)


def _check_cost(max_cost: float, answer: Answer) -> Verdict:
    if answer.cost is None:
        return Verdict(detail="The cost is unknown. Set the model's price on the Models page.")
    detail = f"It cost {format_cost(answer.cost)}, and the limit is ${max_cost:g}."
    return Verdict(passed=round(answer.cost, 12) <= max_cost, detail=detail)


def _check_excludes(forbidden_substrings: list[str], answer: Answer) -> Verdict:
    found_substrings = [
        substring for substring in forbidden_substrings if text_matching.contains_substring(answer.text, substring)
    ]
    return Verdict(
        passed=not found_substrings,
        detail=f"Found: {', '.join(map(_format_value, found_substrings))}." if found_substrings else "",
    )


def _check_pattern(pattern: str, answer: Answer) -> Verdict:
    try:
        is_match = bool(search_with_timeout(pattern, answer.text.strip()))
    except TimeoutError:
        return Verdict(detail="Matching the pattern timed out on this answer. Simplify the pattern.")
    return Verdict(passed=is_match, detail="" if is_match else f"Nothing matches {pattern[:120]}")


def _check_schema(schema: JsonSchema, answer: Answer) -> Verdict:
    errors = validation.get_validation_errors(answer.parse_json(), schema)
    return Verdict(passed=not errors, detail="; ".join(errors))


def _check_tool_calls(expected: list[ExpectedCall], answer: Answer) -> Verdict:
    def is_matching_call(expected_call: ExpectedCall, actual_call: JsonObject) -> bool:
        return expected_call.name == actual_call["name"] and matching.are_arguments_equal(
            expected_call.args, actual_call["args"]
        )

    missing_calls, unexpected_calls = matching.find_unmatched(expected, answer.tool_calls, is_matching_call)
    errors = [f"Not called: {call.name} {_format_value(call.args)}." for call in missing_calls]
    errors += [f"Not expected: {call['name']} {_format_value(call['args'])}." for call in unexpected_calls]
    return Verdict(passed=not errors, detail=" ".join(errors[:10]))


def _check_fields(expected: Any, answer: Answer) -> Verdict:
    comparisons = matching.compare_fields(expected, answer.parse_json())
    mismatch_messages = [
        f"{comparison.pointer or 'The value'} is {_format_value(comparison.actual)}, "
        f"not {_format_value(comparison.expected)}."
        for comparison in comparisons
        if not comparison.matches
    ]
    correct_count = len(comparisons) - len(mismatch_messages)
    return Verdict(
        passed=not mismatch_messages,
        detail=" ".join([f"{correct_count} of {len(comparisons)} fields are right.", *mismatch_messages[:10]]),
        score=correct_count / len(comparisons),
        fields={comparison.pointer: comparison.matches for comparison in comparisons},
    )


def parse_schema(schema: Any) -> Any:
    """Validate a JSON Schema object, or parse schema source text in any format that the Extract page accepts."""
    if isinstance(schema, str):
        return schema_parser.parse_schema(schema)
    validation.validate_schema(schema)
    return schema


@dataclass(frozen=True)
class Check:
    """A check type. `expected_type` validates the suite's value.

    A check without `evaluate` needs a model or a Python process: see model_graded_checks.py.
    """

    title: str
    expected_type: Any
    evaluate: Callable[[Any, Answer], Verdict] | None = None
    runs_in_thread: bool = False  # so that a slow check does not block other cells' streams


CHECKS = {
    "equals": Check("Equals", ExpectedText, _check_equals),
    "contains": Check("Contains", TextList, _check_contains),
    "contains_any": Check("Contains any", TextList, _check_contains_any),
    "excludes": Check("Excludes", TextList, _check_excludes),
    "choice": Check("Choice", Annotated[ExpectedChoice, wrap_scalar_in_dict("answer")], _check_choice),
    "equals_number": Check("Equals number", Annotated[ExpectedNumber, wrap_scalar_in_dict("value")], _check_number),
    "pattern": Check("Pattern", Pattern, _check_pattern, runs_in_thread=True),
    "fits_schema": Check(
        "Fits schema", Annotated[dict[str, Any], BeforeValidator(parse_schema)], _check_schema, runs_in_thread=True
    ),
    "tool_calls": Check("Tool calls", ExpectedCallList, _check_tool_calls),
    "fields": Check("Fields", dict[str, Any] | list[Any], _check_fields, runs_in_thread=True),
    "max_latency": Check("Latency limit", Limit, _check_latency),
    "max_cost": Check("Cost limit", Limit, _check_cost),
    "python": Check("Python", TextList),
    "close_to": Check("Close to", Annotated[SimilarityTarget, wrap_scalar_in_dict("text")]),
    "rubric": Check("Rubric, model-judged", NonEmptyText),
}
MODEL_GRADED_CHECKS = ("close_to", "rubric")


@functools.cache
def _get_type_adapter(check_name: str) -> TypeAdapter[Any]:
    return TypeAdapter(CHECKS[check_name].expected_type)


def parse_expectation(check_name: str, value: Any) -> Any:
    """Convert the suite's `value` to the type that `check_name` expects. Raises ValidationError or UserError."""
    return _get_type_adapter(check_name).validate_python(value)


def evaluate_checks(checks: dict[str, Any], answer: Answer) -> dict[str, Verdict]:
    """Evaluate each check on `answer`. Model-graded checks get a pending verdict."""
    verdicts = {}
    for check_name, expected in checks.items():
        evaluate = CHECKS[check_name].evaluate
        try:
            verdicts[check_name] = evaluate(expected, answer) if evaluate else Verdict(pending=True)
        except UserError as error:
            verdicts[check_name] = Verdict(
                passed=False if isinstance(error, structured_output.SchemaMismatchError) else None, detail=str(error)
            )
    return verdicts
