"""The llama.cpp server that Turnscope runs itself."""

from pydantic import SecretStr

from turnscope.json_values import JsonObject
from turnscope.models.builtin import catalog, server_pool
from turnscope.models.builtin.smollm2_instructions import append_instruction, select_instructions
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols import CHAT_COMPLETIONS
from turnscope.models.providers import openai_compatible
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec, Provider


async def resolve_endpoint(spec: ModelSpec) -> Provider:
    endpoint = await server_pool.ensure_server(spec.model)
    return spec.provider.model_copy(update={"base_url": endpoint.base_url, "api_key": SecretStr(endpoint.api_key)})


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    model = catalog.get_model(spec.model)
    is_in_catalog = model in catalog.CATALOG
    return ModelCapabilities(
        context_size=model.context_size,
        reasoning_efforts=() if is_in_catalog else None,
        supports_images=model.supports_images,
        is_small=is_in_catalog,
    )


def get_unsupported_options(request: ModelRequest) -> dict[str, str]:
    if request.options.get("tools") and request.options.get("stream") and "logprobs" in request.options:
        return {"logprobs": "llama.cpp reports none in a streamed call with tools."}
    return {}


def adjust_request(request: ModelRequest) -> None:
    request.remove_disabled_tools()
    request.filter_to_named_tool("llama.cpp")
    if catalog.get_model(request.spec.model).template == catalog.SMOLLM2_TEMPLATE:
        _add_tool_result_instructions(request)
    openai_compatible.adjust_request(request)


def adjust_body(request: ModelRequest, body: JsonObject) -> None:
    openai_compatible.adjust_body(request, body)
    if request.forces_tool_call and catalog.get_model(request.spec.model) in catalog.CATALOG:
        # llama.cpp allows text before a required call, and a small model then never reaches the call.
        body["messages"].append({"role": "assistant", "content": "<tool_call>"})
        request.record_adjustment(
            "messages",
            "reply_prefilled",
            "The reply was begun with <tool_call>, which makes this model obey a forced choice.",
        )


def _add_tool_result_instructions(request: ModelRequest) -> None:
    instructions = select_instructions(request.messages, has_tools=bool(request.options.get("tools")))
    for index, instruction in instructions.items():
        request.messages[index] = append_instruction(request.messages[index], instruction)
    if instructions:
        request.record_adjustment(
            "messages",
            "tool_result_instruction_added",
            f"This model needs an instruction after tool results. The latest was “{instructions[max(instructions)]}”",
        )


ADAPTER = ProviderAdapter(
    "Built-in",
    protocol=CHAT_COMPLETIONS,
    resolve_endpoint=resolve_endpoint,
    list_local_models=catalog.list_downloaded_models,
    get_capabilities=get_capabilities,
    get_unsupported_options=get_unsupported_options,
    supports_pdfs=False,
    unsupported_image_formats=("webp",),
    is_sequential=True,
    adjust_request=adjust_request,
    adjust_body=adjust_body,
)
