"""The Chat Completions vendors and servers that `preset` in config.toml can name. To add one, add an entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnscope.models.error_classification import RATE_LIMIT_MESSAGE, ErrorRule
from turnscope.models.providers.base import STRUCTURED_OUTPUT_METHODS, StructuredOutputMethod


@dataclass(frozen=True)
class Preset:
    """A vendor's endpoint, and how it departs from OpenAI's API. `key_env` is None if a key is optional."""

    title: str
    base_url: str
    key_env: str | None = None
    alternative_key_env: str | None = None
    price_list_id: str | None = None  # the vendor's id in genai-prices
    excluded_models_pattern: str = "embed"
    structured_output_methods: tuple[StructuredOutputMethod, ...] = STRUCTURED_OUTPUT_METHODS
    error_rules: tuple[ErrorRule, ...] = ()
    unsupported_image_formats: tuple[str, ...] = ()

    renamed_fields: Mapping[str, str] = field(default_factory=dict)
    removed_fields: tuple[str, ...] = ()  # only fields that Turnscope adds by itself
    fixed_sampling_pattern: str | None = None  # matches the models that reject `temperature` and `top_p`
    # A boolean field that replaces `reasoning_effort`, and must be false without streaming or with a forced tool.
    thinking_flag_field: str | None = None
    tool_call_id_length: int | None = None  # if each id must be exactly this many letters and digits
    supports_forced_tool_choice: bool = True
    supports_named_tool_choice: bool = True
    supports_json_mode: bool = True
    requires_reasoning_content: bool = False  # on every assistant message that has tool calls
    requires_strict_turns: bool = False  # no empty or final assistant message, and no user message after a result


# The keys are the values of `preset` in config.toml.
PRESETS = {
    "openrouter": Preset(
        "OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", price_list_id="openrouter"
    ),
    "groq": Preset(
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        price_list_id="groq",
        excluded_models_pattern="embed|whisper|tts|orpheus|prompt-guard",
    ),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        price_list_id="mistral",
        excluded_models_pattern="embed|moderation|ocr|transcribe|tts",
        renamed_fields={"seed": "random_seed"},
        removed_fields=("stream_options",),
        tool_call_id_length=9,
        requires_strict_turns=True,
    ),
    "dashscope": Preset(
        "DashScope (Qwen)",
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        excluded_models_pattern="embed|rerank|tts|asr|image|realtime",
        error_rules=(
            # DashScope reports its per-minute token limit with the same error as OpenAI's exhausted balance.
            ErrorRule(RATE_LIMIT_MESSAGE, body_pattern="exceeded your current quota", is_retryable=True),
            ErrorRule("The provider rejected the API key. Check that it is for the region of the base URL.", (401,)),
        ),
        thinking_flag_field="enable_thinking",
    ),
    "moonshot": Preset(
        "Moonshot (Kimi)",
        "https://api.moonshot.ai/v1",
        "MOONSHOTAI_API_KEY",
        "MOONSHOT_API_KEY",
        price_list_id="moonshotai",
        structured_output_methods=("json_schema", "json_mode"),
        fixed_sampling_pattern=r"kimi-k(2\.[5-9]|[3-9])",
        supports_forced_tool_choice=False,
        requires_reasoning_content=True,
    ),
    "xai": Preset(
        "xAI",
        "https://api.x.ai/v1",
        "XAI_API_KEY",
        price_list_id="x-ai",
        excluded_models_pattern="embed|imag",
        unsupported_image_formats=("webp", "gif"),
    ),
    "vllm": Preset("vLLM", "http://localhost:8000/v1"),
    "lmstudio": Preset(
        "LM Studio",
        "http://localhost:1234/v1",
        supports_named_tool_choice=False,
        supports_json_mode=False,
        unsupported_image_formats=("webp",),
    ),
    "llamacpp": Preset(
        "llama.cpp", "http://localhost:8080/v1", supports_named_tool_choice=False, unsupported_image_formats=("webp",)
    ),
}
