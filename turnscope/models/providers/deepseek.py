"""DeepSeek, through Chat Completions. Its models reason ("think") by default."""

from typing import override

from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols.chat_completions import ChatCompletionsProtocol
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec

DEFAULT_BASE_URL = "https://api.deepseek.com"
TEXT_ONLY_MODELS = ("deepseek-v4-pro",)


class DeepSeekChatCompletionsProtocol(ChatCompletionsProtocol):
    client_class_path = "langchain_deepseek.ChatDeepSeek"

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        """Use the beta endpoint for strict tools, which the standard endpoint does not support."""
        has_strict_tool = any(tool["function"].get("strict") for tool in request.options.get("tools", ()))
        if has_strict_tool and request.spec.provider.base_url.removesuffix("/v1") == DEFAULT_BASE_URL:
            return f"{DEFAULT_BASE_URL}/beta/chat/completions"
        return super().get_request_url(request)


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    supports_images = False if spec.model.startswith(TEXT_ONLY_MODELS) else None
    return ModelCapabilities(1_048_576, ("none", "low", "high", "max"), supports_images)


def _uses_reasoning(request: ModelRequest) -> bool:
    return request.options.get("reasoning") != "none" and not request.forces_tool_call


def get_unsupported_options(request: ModelRequest) -> dict[str, str]:
    reasons_by_option = dict.fromkeys(("seed", "parallel_tool_calls"), "DeepSeek has no such setting.")
    if _uses_reasoning(request):
        reason = "DeepSeek ignores sampling settings while it thinks. Set reasoning to none."
        reasons_by_option |= dict.fromkeys(("temperature", "top_p"), reason)
    elif request.options.get("reasoning") != "none":
        reasons_by_option["reasoning"] = "DeepSeek rejects a forced tool choice while it thinks."
    return reasons_by_option


def adjust_request(request: ModelRequest) -> None:
    options = request.options
    if not _uses_reasoning(request):
        options["thinking"] = {"type": "disabled"}
        if options.pop("reasoning", None) != "none":
            request.record_adjustment(
                "reasoning",
                "reasoning_disabled",
                "Thinking was turned off, since DeepSeek rejects a forced tool choice with it.",
            )
    if response_format := options.get("response_format"):
        has_schema = response_format["type"] == "json_schema"
        request.add_json_instruction(force=has_schema)
        if has_schema:
            options["response_format"] = {"type": "json_object"}
            request.record_adjustment(
                "response_format", "json_mode_substituted", "DeepSeek has no schema mode, so JSON mode was used."
            )


def adjust_body(request: ModelRequest, body: JsonObject) -> None:
    """With tools, give every assistant message its `reasoning_content`, which DeepSeek requires even if empty."""
    if "tools" in body:
        for message, serialized_message in zip(request.messages, body["messages"], strict=True):
            if serialized_message["role"] == "assistant":
                serialized_message["reasoning_content"] = message.additional_kwargs.get("reasoning_content", "")


ADAPTER = ProviderAdapter(
    "DeepSeek",
    protocol=DeepSeekChatCompletionsProtocol(),
    base_url=DEFAULT_BASE_URL,
    url_env="DEEPSEEK_API_BASE",
    key_env="DEEPSEEK_API_KEY",
    get_capabilities=get_capabilities,
    get_unsupported_options=get_unsupported_options,
    structured_output_methods=("function_calling", "json_mode"),
    supports_pdfs=False,
    price_list_id="deepseek",
    adjust_request=adjust_request,
    adjust_body=adjust_body,
)
