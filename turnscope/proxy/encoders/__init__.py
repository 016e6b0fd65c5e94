"""Encoders that write a reply or an error in the format of the API that the program called."""

from turnscope.proxy.encoders.anthropic_messages import MessagesEncoder
from turnscope.proxy.encoders.base import ReplyEncoder
from turnscope.proxy.encoders.chat_completions import ChatCompletionsEncoder
from turnscope.proxy.encoders.ollama_chat import OllamaEncoder
from turnscope.proxy.encoders.responses import ResponsesEncoder
from turnscope.request_parsing.parsed_request import ApiName

ENCODERS: dict[ApiName, type[ReplyEncoder]] = {
    "chat_completions": ChatCompletionsEncoder,
    "responses": ResponsesEncoder,
    "messages": MessagesEncoder,
    "ollama": OllamaEncoder,
}
