"""Makes an edited or foreign conversation valid for APIs that are strict about its turns."""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from turnscope.models.model_request import ModelRequest

PLACEHOLDER_USER_TEXT = "Continue."
PLACEHOLDER_ASSISTANT_TEXT = "OK."


def normalize_turns(request: ModelRequest, supports_prefill: bool) -> None:
    """Leave at most one system message, at the start, then non-empty turns that begin with a user message.

    Unless `supports_prefill`, the last turn is not the assistant's either.
    """
    messages = [message for message in request.messages if not _is_empty(message)]
    if len(messages) < len(request.messages):
        request.record_adjustment(
            "messages", "empty_messages_removed", "Empty messages were left out, since this provider rejects them."
        )
    system_messages = [message for message in messages if isinstance(message, SystemMessage)]
    turns = _deduplicate_call_ids([message for message in messages if not isinstance(message, SystemMessage)])
    if any(isinstance(message, SystemMessage) for message in messages[1:]):
        system_messages = [SystemMessage("\n\n".join(message.text for message in system_messages))]
        request.record_adjustment(
            "messages", "system_messages_merged", "System messages were joined into one, before the conversation."
        )
    if not turns or isinstance(turns[0], AIMessage):
        turns.insert(0, _create_placeholder(request, "start"))
    if isinstance(turns[-1], AIMessage) and not supports_prefill:
        turns.append(_create_placeholder(request, "end"))
    request.messages = [*system_messages, *turns]


def separate_tool_results(request: ModelRequest) -> None:
    """Insert an assistant message wherever a user message follows a tool result."""
    messages: list[BaseMessage] = []
    for message in request.messages:
        if isinstance(message, HumanMessage) and messages and isinstance(messages[-1], ToolMessage):
            messages.append(AIMessage(PLACEHOLDER_ASSISTANT_TEXT))
        messages.append(message)
    if len(messages) > len(request.messages):
        request.record_adjustment(
            "messages",
            "assistant_message_added",
            f"This model needs a reply after each tool result, so “{PLACEHOLDER_ASSISTANT_TEXT}” was added.",
        )
    request.messages = messages


def _create_placeholder(request: ModelRequest, position: str) -> HumanMessage:
    request.record_adjustment(
        "messages",
        "user_message_added",
        f"This model needs a user message at the {position}, so “{PLACEHOLDER_USER_TEXT}” was added.",
    )
    return HumanMessage(PLACEHOLDER_USER_TEXT)


def _is_empty(message: BaseMessage) -> bool:
    if isinstance(message, ToolMessage) or message.text.strip():
        return False
    if isinstance(message, AIMessage):
        return not message.tool_calls
    return all(block["type"] == "text" for block in message.content_blocks)


def _deduplicate_call_ids(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Rename each tool call id that an earlier turn used, as servers that number calls from zero in every turn do."""
    used_ids: set[str | None] = set()
    new_ids: dict[str | None, str] = {}
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage) and message.tool_calls:
            call_ids = [call["id"] for call in message.tool_calls]
            new_ids = {call_id: f"{call_id}_{index}" for call_id in call_ids if call_id in used_ids}
            used_ids.update(call_ids)
            if new_ids:
                calls = [call | {"id": new_ids.get(call["id"], call["id"])} for call in message.tool_calls]
                messages[index] = message.model_copy(update={"tool_calls": calls})
        elif isinstance(message, ToolMessage) and message.tool_call_id in new_ids:
            messages[index] = message.model_copy(update={"tool_call_id": new_ids[message.tool_call_id]})
    return messages
