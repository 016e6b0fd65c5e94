"""The categories of finish reasons, independent of any one API's spelling."""

from collections.abc import Mapping
from typing import Literal

type FinishCategory = Literal["complete", "output_limit", "filtered", "invalid_generation"]
type FinishReasons = Mapping[str, FinishCategory]

# Accepted on every protocol, since gateways pass on the finish reason of the API behind them.
COMMON_FINISH_REASONS: dict[str, FinishCategory] = {
    "stop": "complete",
    "tool_calls": "complete",
    "function_call": "complete",
    "completed": "complete",
    "eos": "complete",
    "eos_token": "complete",
    "end_turn": "complete",
    "stop_sequence": "complete",
    "length": "output_limit",
    "max_tokens": "output_limit",
    "max_output_tokens": "output_limit",
    "model_length": "output_limit",
    "content_filter": "filtered",
    "refusal": "filtered",
    "safety": "filtered",
    "malformed_function_call": "invalid_generation",
    "schema_enforcement_failed": "invalid_generation",
}
