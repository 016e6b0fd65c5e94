"""The types of the values that a suite gives its checks."""

import json
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from turnscope.base_model import FrozenModel
from turnscope.comparison import answer_parsing, matching, text_matching
from turnscope.json_schema.patterns import search_with_timeout

DEFAULT_MIN_SIMILARITY = 0.75


class ExpectedCall(FrozenModel):
    name: str
    args: dict[str, Any] = Field(default_factory=dict)


class SimilarityTarget(FrozenModel):
    text: str = Field(min_length=1)
    at_least: float = Field(default=DEFAULT_MIN_SIMILARITY, ge=-1, le=1)


def _coerce_to_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _reject_blank_text(text: str) -> str:
    if not text_matching.normalize_for_matching(text):
        raise ValueError("the expected text is empty. Write it, in quotes if it starts with #, or remove the check")
    return text


NonEmptyText = Annotated[str, BeforeValidator(_coerce_to_text), Field(min_length=1)]
ExpectedText = Annotated[str, BeforeValidator(_coerce_to_text), AfterValidator(_reject_blank_text)]


class ExpectedChoice(FrozenModel):
    """`options` defaults to the family of `answer`: yes and no, true and false, or letters."""

    answer: ExpectedText
    options: list[ExpectedText] = Field(default_factory=list, max_length=1_000)

    @property
    def all_options(self) -> list[str]:
        return self.options or answer_parsing.get_default_options(self.answer)

    @model_validator(mode="after")
    def _validate_answer(self) -> Self:
        if not any(matching.is_equal_value(self.answer, option) for option in self.all_options):
            raise ValueError(
                f"list the options, as in {{answer: {self.answer[:60]}, options: [{self.answer[:60]}, ...]}}"
            )
        return self


class ExpectedNumber(FrozenModel):
    """`tolerance` is absolute, or a percentage of `value` such as "1%"."""

    value: Annotated[Decimal, BeforeValidator(lambda value: text_matching.normalize_for_matching(str(value)))]
    tolerance: Annotated[NonEmptyText, Field(pattern=r"^(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})? ?%?$")] = "0"

    @property
    def absolute_tolerance(self) -> Decimal:
        amount = Decimal(self.tolerance.removesuffix("%"))
        return abs(self.value) * amount / 100 if self.tolerance.endswith("%") else amount


def _coerce_to_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _validate_pattern(pattern: str) -> str:
    search_with_timeout(pattern, "")
    return pattern


def wrap_scalar_in_dict(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: _coerce_to_text(value)})


Pattern = Annotated[NonEmptyText, AfterValidator(_validate_pattern)]
Limit = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TextList = Annotated[list[ExpectedText], BeforeValidator(_coerce_to_list), Field(min_length=1)]
ExpectedCallList = Annotated[
    list[Annotated[ExpectedCall, wrap_scalar_in_dict("name")]], BeforeValidator(_coerce_to_list)
]
