"""Queries on a tool loop's messages, which are its only state."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from turnscope.tools.tool import ToolArguments

MAX_TITLE_CHARACTERS = 80
RETURN_DIRECT_KEY = "return_direct"  # in the `response_metadata` of a ToolMessage


@dataclass(frozen=True)
class ToolCallRequest:
    """A tool call from the model. `args` is the raw text if that is not a JSON object."""

    id: str
    name: str
    args: ToolArguments | str


def get_tool_calls(message: BaseMessage) -> list[ToolCallRequest]:
    if not isinstance(message, AIMessage):
        return []
    valid_calls = [ToolCallRequest(call["id"] or "", call["name"], call["args"]) for call in message.tool_calls]
    return valid_calls + [
        ToolCallRequest(call["id"] or "", call["name"] or "", call["args"] or "") for call in message.invalid_tool_calls
    ]


def find_turn_start(messages: Sequence[BaseMessage]) -> int:
    """Return the index of the last message that is not a tool result, or -1."""
    return next((index for index in reversed(range(len(messages))) if not isinstance(messages[index], ToolMessage)), -1)


def get_tool_results(messages: Sequence[BaseMessage]) -> dict[str, ToolMessage]:
    """Return the last turn's results by call id. Ids can repeat across turns, as some servers restart at 0."""
    return {
        message.tool_call_id: message
        for message in messages[find_turn_start(messages) + 1 :]
        if isinstance(message, ToolMessage)
    }


def get_pending_calls(messages: Sequence[BaseMessage]) -> list[ToolCallRequest]:
    """Return the calls that have no result yet, in order."""
    turn_index, results = find_turn_start(messages), get_tool_results(messages)
    if turn_index < 0:
        return []
    return [request for request in get_tool_calls(messages[turn_index]) if request.id not in results]


def has_final_answer(messages: Sequence[BaseMessage]) -> bool:
    """Return whether the last turn is a model reply without tool calls, or all of its calls returned directly."""
    if results := get_tool_results(messages).values():
        is_direct = all(result.response_metadata.get(RETURN_DIRECT_KEY) for result in results)
        return is_direct and not get_pending_calls(messages)
    return bool(messages) and isinstance(messages[-1], AIMessage) and not get_tool_calls(messages[-1])


def build_title(messages: Sequence[BaseMessage]) -> str:
    """Return the start of the last user message as one line, or "" if there is none."""
    question = next((message.text for message in reversed(messages) if message.type == "human"), "")
    return " ".join(question.split(maxsplit=MAX_TITLE_CHARACTERS))[:MAX_TITLE_CHARACTERS]


def count_model_turns(messages: Sequence[BaseMessage]) -> int:
    """Count the model replies after the last user message."""
    turn_count = 0
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        turn_count += isinstance(message, AIMessage)
    return turn_count
