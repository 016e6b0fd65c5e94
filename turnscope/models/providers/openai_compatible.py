"""Any server that implements Chat Completions, such as llama.cpp, vLLM, LM Studio or a gateway."""

from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols import CHAT_COMPLETIONS
from turnscope.models.protocols.chat_reasoning_state import restore_reasoning_state
from turnscope.models.protocols.reply_layout import is_generated_by
from turnscope.models.providers.base import ProviderAdapter


def adjust_request(request: ModelRequest) -> None:
    request.add_json_instruction()


def adjust_body(request: ModelRequest, body: JsonObject) -> None:
    # LangChain renames max_tokens to a field that many of these servers ignore.
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    for message, serialized_message in zip(request.messages, body["messages"], strict=True):
        metadata, reasoning = message.response_metadata, message.additional_kwargs.get("reasoning_content")
        if not is_generated_by(message, request.spec.name):  # other servers may reject these fields
            continue
        restore_reasoning_state(message, serialized_message)
        if "tools" in body and reasoning and metadata.get("reasoning_field"):
            serialized_message[metadata["reasoning_field"]] = reasoning


ADAPTER = ProviderAdapter(
    "Compatible server", protocol=CHAT_COMPLETIONS, adjust_request=adjust_request, adjust_body=adjust_body
)
