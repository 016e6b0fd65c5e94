"""Converts between LangChain's messages and the `contents` of Gemini's API."""

import mimetypes
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models.protocols.reply_layout import restore_layout
from turnscope.models.protocols.snippet import CallExpression

# Google's documented value for a tool call that Gemini did not generate.
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"
# The key of `additional_kwargs` from which ChatGoogleGenerativeAI reads the signature of each tool call.
LANGCHAIN_SIGNATURES_KEY = "__gemini_function_call_thought_signatures__"


def build_contents(messages: Sequence[BaseMessage], model_name: str) -> list[JsonObject]:
    """Return one content for each run of consecutive messages of the same type. System messages are skipped."""
    contents: list[JsonObject] = []
    calls_by_id: dict[str, JsonObject] = {}  # of the latest model turn
    for _, group in groupby(messages, lambda message: message.type.removesuffix("MessageChunk").lower()):
        message_group: list[Any] = list(group)
        if isinstance(message_group[0], AIMessage):
            calls_by_id = {}
            contents.append({"role": "model", "parts": _build_model_parts(message_group, model_name, calls_by_id)})
        elif isinstance(message_group[0], ToolMessage):
            contents.append({"role": "user", "parts": _build_result_parts(message_group, calls_by_id)})
        elif not isinstance(message_group[0], SystemMessage):
            contents.append(
                {"role": "user", "parts": [part for message in message_group for part in build_parts(message)]}
            )
    return contents


def build_parts(message: BaseMessage) -> list[JsonObject]:
    """Return the text and media of `message`. A URL is passed on to Gemini, and never fetched here."""
    parts: list[JsonObject] = []
    blocks: list[Any] = HumanMessage(message.content).content_blocks
    for block in blocks:
        if "text" in block:
            parts += [{"text": block["text"]}] if block["text"] else []
        elif "base64" in block:
            parts.append({"inlineData": {"mimeType": block.get("mime_type"), "data": block["base64"]}})
        elif uri := block.get("url") or block.get("file_id"):
            mime_type = block.get("mime_type") or mimetypes.guess_type(uri)[0]
            parts.append({"fileData": {"fileUri": uri} | ({"mimeType": mime_type} if mime_type else {})})
        else:
            raise UserError(f"Gemini takes no content block of type {block['type']}. Remove it from the message.")
    return parts


def _build_model_parts(
    replies: list[AIMessage], model_name: str, calls_by_id: dict[str, JsonObject]
) -> list[JsonObject]:
    """Return the parts of one model turn, and add each of its function calls to `calls_by_id`."""
    parts: list[JsonObject] = []
    for reply in replies:
        reply_calls_by_id = {call["id"]: call for call in reply.tool_calls}
        for entry in restore_layout(reply, model_name):
            part = dict(entry.get("fields", {}))
            if entry["type"] == "text":
                part["text"] = entry["text"]
            elif entry["type"] == "call":
                if not calls_by_id:  # Gemini validates the signature of the first call only
                    part.setdefault("thoughtSignature", PLACEHOLDER_SIGNATURE)
                call = reply_calls_by_id[entry["id"]]
                part["functionCall"] = part.get("functionCall", {}) | {"name": call["name"], "args": call["args"]}
                calls_by_id[entry["id"]] = part["functionCall"]
            parts.append(part)
    return parts


def _build_result_parts(results: list[ToolMessage], calls_by_id: dict[str, JsonObject]) -> list[JsonObject]:
    """Return the results in the order of their calls, which is how Gemini matches those that have no id."""
    results_by_id = {result.tool_call_id: result for result in results}
    if unknown_ids := results_by_id.keys() - calls_by_id.keys():
        raise UserError(f"The tool result for {min(unknown_ids)} follows no call with that id. Remove the result.")
    response_parts, media_parts = list[JsonObject](), list[JsonObject]()
    for call_id, call in calls_by_id.items():
        if result := results_by_id.get(call_id):
            response = {"error" if result.status == "error" else "output": str(result.text)}
            call_fields = {name: call[name] for name in ("id", "name") if name in call}
            response_parts.append({"functionResponse": call_fields | {"response": response}})
            media_parts += [part for part in build_parts(result) if "text" not in part]
    return response_parts + media_parts


def build_message_expressions(contents: Sequence[JsonObject]) -> list[CallExpression]:
    """Return `contents` as calls of LangChain's message classes, which need an id for every tool call."""
    message_expressions: list[CallExpression] = []
    pending_ids = iter(list[str]())
    for content_index, content in enumerate(contents):
        blocks, tool_calls, signatures = list[JsonObject](), list[JsonObject](), dict[str, str]()
        for part in content["parts"]:
            if call := part.get("functionCall"):
                call_id = call.get("id") or f"call_{content_index}_{len(tool_calls)}"
                tool_calls.append({"name": call["name"], "args": call.get("args", {}), "id": call_id})
                if (signature := part.get("thoughtSignature", PLACEHOLDER_SIGNATURE)) != PLACEHOLDER_SIGNATURE:
                    signatures[call_id] = signature
            elif result := part.get("functionResponse"):
                output = next(iter(result["response"].values()), "")
                message_expressions.append(
                    CallExpression("ToolMessage", (output,), {"tool_call_id": next(pending_ids, "")})
                )
            else:
                blocks.append(_build_content_block(part))
        is_plain_text = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
        message_content = blocks[0]["text"] if is_plain_text else blocks or ""
        if content.get("role") == "model":
            pending_ids = iter([call["id"] for call in tool_calls])
            keywords: JsonObject = {"tool_calls": tool_calls} if tool_calls else {}
            if signatures:
                keywords["additional_kwargs"] = {LANGCHAIN_SIGNATURES_KEY: signatures}
            message_expressions.append(CallExpression("AIMessage", (message_content,), keywords))
        elif blocks:
            message_expressions.append(CallExpression("HumanMessage", (message_content,)))
    return message_expressions


def _build_content_block(part: JsonObject) -> JsonObject:
    if media := part.get("inlineData"):
        return {"type": "file", "base64": media["data"], "mime_type": media["mimeType"]}
    if media := part.get("fileData"):
        return {"type": "file", "file_id": media["fileUri"], "mime_type": media.get("mimeType")}
    block_type = "thinking" if part.get("thought") else "text"
    signature_field = {"signature": part["thoughtSignature"]} if "thoughtSignature" in part else {}
    return {"type": block_type, block_type: part.get("text", "")} | signature_field
