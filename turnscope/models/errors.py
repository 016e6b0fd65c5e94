"""The error types of model calls."""

from typing import ClassVar

from turnscope.errors import UserError
from turnscope.status import TerminalStatus

WEB_PAGE_MESSAGE = (
    "The server returned a web page, not an API response. Check the provider's base URL; most end in /v1."
)
CONTEXT_WINDOW_MESSAGE = (
    "The input is longer than the model's context window. Shorten it or choose a model with a larger one."
)


class ModelCallError(UserError):
    """A call whose `status` is not `ok`. It is raised so that no chain or agent can use the reply as an answer."""

    def __init__(self, status: TerminalStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class FixedStatusError(ModelCallError):
    """Base class of the errors whose type determines their status."""

    STATUS: ClassVar[TerminalStatus] = "error"

    def __init__(self, message: str) -> None:
        super().__init__(self.STATUS, message)


class ContextWindowExceededError(FixedStatusError):
    """The input does not fit the model's context window."""


class OutputLimitError(FixedStatusError):
    """Generation stopped at `max_tokens` or at the end of the context window."""

    STATUS = "cut_off"


class IncompleteResponseError(FixedStatusError):
    """The stream ended without a finish reason."""

    STATUS = "cut_off"


class EmptyResponseError(FixedStatusError):
    """The response is complete, and has neither text nor a tool call."""

    STATUS = "empty"


class RefusalError(FixedStatusError):
    """The model or the provider's content filter refused the request."""

    STATUS = "refused"


class CallTimeoutError(FixedStatusError):
    """The call did not finish within its timeout."""


class ConnectionFailedError(FixedStatusError):
    """No connection to the server could be opened."""


class ConnectionLostError(FixedStatusError):
    """The connection was opened, and closed before the response was complete."""


class InvalidResponseError(FixedStatusError):
    """The response does not follow the provider's protocol."""


class InvalidGenerationError(FixedStatusError):
    """The provider rejected the model's tool call or JSON. It is the model's failure, and not the provider's."""


class ProviderError(FixedStatusError):
    """A failure that the server reported. `is_retryable` is true if the same request may succeed later."""

    def __init__(self, message: str, is_retryable: bool = False) -> None:
        super().__init__(message)
        self.is_retryable = is_retryable


def create_invalid_response_error(payload: object) -> InvalidResponseError:
    return InvalidResponseError(
        f"The response is not a chat reply. Check the provider's kind. Received: {payload!s:.300}"
    )
