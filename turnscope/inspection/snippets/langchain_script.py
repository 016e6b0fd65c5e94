"""Formats a recorded call as a short script that uses only LangChain."""

from turnscope.errors import UserError
from turnscope.inspection.snippets.endpoint import get_endpoint
from turnscope.inspection.snippets.source_formatter import format_assignment
from turnscope.inspection.step_protocol import get_step_protocol
from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, RawCode, Snippet

STREAM_CODE = """reply = None
for chunk in model.stream(messages):
    print(chunk.text, end="", flush=True)
    reply = chunk if reply is None else reply + chunk
print()"""
INVOKE_CODE = "reply = model.invoke(messages)\nprint(reply.text)"
COMPLETION_STREAM_CODE = 'for text in model.stream(prompt):\n    print(text, end="", flush=True)\nprint()'
COMPLETION_INVOKE_CODE = "print(model.invoke(prompt))"


def build_snippet(step: ModelStep, body: JsonObject) -> Snippet:
    """Describe a script that sends `body` to the endpoint of `step`."""
    try:
        return get_step_protocol(step).build_snippet(body, get_endpoint(step))
    except LookupError, TypeError, AttributeError, ValueError:  # another program or an extra body can send any JSON
        raise UserError("This request has no equivalent in LangChain's classes. Use the curl command.") from None


def build_script(step: ModelStep) -> str:
    endpoint, snippet = get_endpoint(step), build_snippet(step, step.body)
    if snippet.prompt is None:
        input_code = format_assignment("messages", snippet.message_expressions or snippet.history)
        call_code = STREAM_CODE if snippet.is_streaming else INVOKE_CODE
        call_code += "\nprint(reply.tool_calls)" if step.body.get("tools") else ""
    else:
        input_code = format_assignment("prompt", snippet.prompt)
        call_code = COMPLETION_STREAM_CODE if snippet.is_streaming else COMPLETION_INVOKE_CODE
    sections = [
        "import os" if endpoint.key_variable or endpoint.custom_headers else "",
        _format_imports(snippet),
        input_code,
        _format_model_setup(snippet),
        call_code,
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _format_imports(snippet: Snippet) -> str:
    module_name, _, class_name = snippet.client_class_path.rpartition(".")
    client_import = f"from {module_name} import {class_name}"
    if not snippet.message_expressions:
        return client_import
    message_classes = ", ".join(sorted({expression.name for expression in snippet.message_expressions}))
    return f"from langchain_core.messages import {message_classes}\n{client_import}"


def _format_model_setup(snippet: Snippet) -> str:
    lines = [f"# {comment}" for comment in snippet.comments]
    lines.append(format_assignment("model", CallExpression(snippet.client_class_name, (), snippet.client_arguments)))
    if snippet.tools:
        keywords = snippet.tool_options | snippet.bound_arguments
        lines.append(format_assignment("tools", snippet.tools))
        lines.append(format_assignment("model", CallExpression("model.bind_tools", (RawCode("tools"),), keywords)))
    elif snippet.bound_arguments:
        lines.append(format_assignment("model", CallExpression("model.bind", (), snippet.bound_arguments)))
    return "\n".join(lines)
