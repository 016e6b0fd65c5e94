"""A tool loop on each vendor's SDK. Each function returns the first reply's arguments and the final text."""

import json
from functools import partial

import anthropic
import httpx
import ollama
import openai

from tests.proxy.programs import PROGRAM_KEY

ADD_TOOL_DEFINITION = {
    "name": "add",
    "description": "Add.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
}
USER_MESSAGE = {"role": "user", "content": "Add them."}
# An endpoint's first call imports a vendor's SDK, which can take longer than httpx's default of 5 s.
TIMEOUT_SECONDS = 60

send_post_request = partial(httpx.post, timeout=TIMEOUT_SECONDS)


def create_openai_client(environment, **options):
    return openai.OpenAI(base_url=environment["OPENAI_BASE_URL"], api_key=PROGRAM_KEY, **{"max_retries": 0} | options)


def run_chat_completions(environment, is_streaming):
    completions, messages = create_openai_client(environment).chat.completions, [USER_MESSAGE]

    def get_reply():
        request = {
            "model": "gpt-4o-mini",
            "messages": messages,
            "tools": [{"type": "function", "function": ADD_TOOL_DEFINITION}],
        }
        if not is_streaming:
            return completions.create(**request).choices[0].message
        with completions.stream(**request) as stream:
            return stream.until_done().current_completion_snapshot.choices[0].message

    call = get_reply().tool_calls[0]
    function = {"name": call.function.name, "arguments": call.function.arguments}
    messages.append({"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "3"})
    return json.loads(call.function.arguments), get_reply().content


def run_responses(environment, is_streaming):
    responses = create_openai_client(environment).responses

    def get_response(**request):
        request |= {"model": "gpt-4o-mini", "tools": [{"type": "function"} | ADD_TOOL_DEFINITION]}
        if not is_streaming:
            return responses.create(**request)
        with responses.stream(**request) as stream:
            return stream.get_final_response()

    call = (response := get_response(input=USER_MESSAGE["content"])).output[-1]
    tool_output = {"type": "function_call_output", "call_id": call.call_id, "output": "3"}
    return json.loads(call.arguments), get_response(input=[tool_output], previous_response_id=response.id).output_text


def run_messages(environment, is_streaming):
    client = anthropic.Anthropic(base_url=environment["ANTHROPIC_BASE_URL"], api_key=PROGRAM_KEY, max_retries=0)
    messages, tools = (
        [USER_MESSAGE],
        [{"name": "add", "description": "Add.", "input_schema": ADD_TOOL_DEFINITION["parameters"]}],
    )

    def get_content():
        request = {"model": "claude", "max_tokens": 50, "messages": messages, "tools": tools}
        if not is_streaming:
            return client.messages.create(**request).content
        with client.messages.stream(**request) as stream:
            return stream.get_final_message().content

    call = (content := get_content())[-1]
    messages.append({"role": "assistant", "content": content})
    messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "3"}]})
    return call.input, get_content()[0].text


def run_ollama(environment, is_streaming):
    client, messages = ollama.Client(environment["OLLAMA_HOST"]), [USER_MESSAGE]

    def get_message_chunks():
        response = client.chat(
            "llama", messages, tools=[{"type": "function", "function": ADD_TOOL_DEFINITION}], stream=is_streaming
        )
        return [chunk.message for chunk in (response if is_streaming else [response])]

    reply = next(chunk for chunk in get_message_chunks() if chunk.tool_calls)
    messages += [reply, {"role": "tool", "tool_name": "add", "content": "3"}]
    return reply.tool_calls[0].function.arguments, "".join(chunk.content for chunk in get_message_chunks())


TOOL_LOOPS = [run_chat_completions, run_responses, run_messages, run_ollama]


def request_reply(client, *texts, **options):
    """Send alternating user and assistant messages, and return the reply's text."""
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages, **options).choices[0].message.content
