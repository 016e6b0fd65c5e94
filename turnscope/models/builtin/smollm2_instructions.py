"""The instruction that SmolLM2 is given after each batch of tool results.

SmolLM2 was trained on single questions answered by a list of calls, and has no role for results. Without an
instruction, it makes another call after every result.
"""

from collections.abc import Sequence
from enum import StrEnum
from itertools import groupby

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from turnscope.models.tool_errors import is_rejected_call, is_retryable_error


class Instruction(StrEnum):
    RETRY = "Correct the call and try again."
    EXPLAIN_ERROR = "Explain this error to me in a plain sentence."
    CONTINUE = "Continue."
    ANSWER = "Now tell me the answer in a plain sentence."


def select_instructions(messages: Sequence[BaseMessage], has_tools: bool) -> dict[int, Instruction]:
    """Return the instruction for each batch of consecutive tool results, keyed by the index of its last result.

    An instruction depends only on earlier messages, so each prompt extends the previous one and reuses its KV cache.
    """
    instructions: dict[int, Instruction] = {}
    remaining_steps, has_retried, last_index = 0, False, -1
    for is_result_batch, group in groupby(messages, lambda message: isinstance(message, ToolMessage)):
        batch = list(group)
        last_index += len(batch)
        if not is_result_batch:
            if questions := [message for message in batch if isinstance(message, HumanMessage)]:
                remaining_steps, has_retried = _count_requested_steps(questions[-1].text), False
            continue
        error_results = [result for result in batch if _is_error(result)]
        remaining_steps -= len(batch) - len(error_results)
        can_retry = any(map(is_retryable_error, error_results)) and not any(map(is_rejected_call, error_results))
        if has_tools and can_retry and not has_retried:
            instructions[last_index], has_retried = Instruction.RETRY, True
        elif error_results:
            instructions[last_index] = Instruction.EXPLAIN_ERROR
        elif has_tools and remaining_steps > 0:
            instructions[last_index] = Instruction.CONTINUE
        else:
            instructions[last_index] = Instruction.ANSWER
    return instructions


def append_instruction(result: BaseMessage, instruction: Instruction) -> BaseMessage:
    """Return a copy of the tool result that ends with a blank line and `instruction`."""
    if isinstance(result.content, str):
        return result.model_copy(update={"content": f"{result.content}\n\n{instruction}"})
    # llama.cpp joins content blocks with a newline.
    return result.model_copy(update={"content": [*result.content, {"type": "text", "text": f"\n{instruction}"}]})


def _count_requested_steps(question: str) -> int:
    """Estimate the number of tool calls that `question` asks for: "add these, then double it" asks for two."""
    return question.lower().count(" then ") + 1


def _is_error(result: BaseMessage) -> bool:
    """Return whether `result` has the status "error", or starts with that word, as a manually entered error does."""
    return (isinstance(result, ToolMessage) and result.status == "error") or result.text.lower().startswith("error")
