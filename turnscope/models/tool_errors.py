"""Flags that classify a failed tool call. They are kept in `response_metadata`, which is never sent to a provider."""

from langchain_core.messages import BaseMessage

_RETRYABLE_KEY = "retryable"
_REJECTED_KEY = "rejected"


def build_error_metadata(*, retryable: bool = False, rejected: bool = False) -> dict[str, bool]:
    """Return the `response_metadata` for a ToolMessage. A flag that is False is omitted."""
    flags = {_RETRYABLE_KEY: retryable, _REJECTED_KEY: rejected}
    return {key: True for key, is_set in flags.items() if is_set}


def is_retryable_error(message: BaseMessage) -> bool:
    """Return whether `message` is a tool error that the model can fix by correcting its call."""
    return message.response_metadata.get(_RETRYABLE_KEY) is True


def is_rejected_call(message: BaseMessage) -> bool:
    """Return whether `message` is the result of a tool call that the user rejected."""
    return message.response_metadata.get(_REJECTED_KEY) is True
