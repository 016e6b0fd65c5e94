"""One class for each HTTP API. To add an API, subclass ApiProtocol in a new module and append it to PROTOCOLS."""

from turnscope.json_values import JsonObject
from turnscope.models.protocols.anthropic_messages import AnthropicMessagesProtocol
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.protocols.chat_completions import ChatCompletionsProtocol
from turnscope.models.protocols.gemini import GeminiProtocol
from turnscope.models.protocols.ollama import OllamaProtocol
from turnscope.models.protocols.responses import ResponsesProtocol

RESPONSES = ResponsesProtocol()
CHAT_COMPLETIONS = ChatCompletionsProtocol()
OLLAMA = OllamaProtocol()
ANTHROPIC_MESSAGES = AnthropicMessagesProtocol()
GEMINI = GeminiProtocol()

# Do not reorder: `extra_body` can give a body two history fields, and a stored step is read by the first match.
PROTOCOLS: list[ApiProtocol] = [RESPONSES, CHAT_COMPLETIONS, OLLAMA, ANTHROPIC_MESSAGES, GEMINI]


def detect_protocol(body: JsonObject) -> ApiProtocol:
    """Return the first protocol whose history field is in the request `body`, or else Chat Completions."""
    return next((protocol for protocol in PROTOCOLS if protocol.history_field in body), CHAT_COMPLETIONS)


def get_history_field(body: JsonObject) -> str:
    """Return the name of the field that holds the conversation in the request `body`."""
    return detect_protocol(body).history_field
