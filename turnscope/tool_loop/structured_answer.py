"""The optional structured answer that ends a loop: one more model call, without tools, validated against a schema."""

import json
import time
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from turnscope.errors import UserError
from turnscope.json_schema.validation import get_validation_errors
from turnscope.json_values import JsonSchema
from turnscope.models import structured_output
from turnscope.python_source.schema_parser import parse_schema
from turnscope.storage.records import ChainStep, Run
from turnscope.tool_loop.message_state import has_final_answer

_SCHEMA_METADATA_KEY = "answer_schema"


def parse_answer_schema(text: str) -> JsonSchema:
    schema = parse_schema(text)
    if schema.get("type") != "object":
        raise UserError("A structured answer must be one object. Put this type in a field of a class.")
    return schema


def build_answer_request(schema: JsonSchema) -> HumanMessage:
    """Build the message that requests the answer. Its metadata holds the schema that the reply is validated against."""
    text = f"Now give that answer as JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
    return HumanMessage(text, response_metadata={_SCHEMA_METADATA_KEY: schema})


def get_requested_schema(message: BaseMessage) -> JsonSchema | None:
    return message.response_metadata.get(_SCHEMA_METADATA_KEY)


def needs_structured_answer(history: Sequence[BaseMessage], has_schema: bool) -> bool:
    """Return whether a structured answer was just requested, or `has_schema` and a plain answer was just given."""
    if history and get_requested_schema(history[-1]):
        return True
    return has_schema and has_final_answer(history) and not (len(history) > 1 and get_requested_schema(history[-2]))


def parse_answer(reply: BaseMessage, schema: JsonSchema) -> Any:
    """Return the validated value in `reply`, or raise SchemaMismatchError."""
    value = structured_output.parse_reply(reply if isinstance(reply, AIMessage) else AIMessage(reply.text))
    if validation_errors := get_validation_errors(value, schema):
        raise structured_output.SchemaMismatchError(
            f"The answer does not fit the schema. {' '.join(validation_errors[:5])}"
        )
    return value


def record_answer(run: Run, reply: AIMessage, schema: JsonSchema) -> None:
    """Validate the reply to the request at the end of `run.messages`, and append it only if it is valid."""
    run.steps.append(validation_step := ChainStep(name="Check the answer", input=schema))
    try:
        validation_step.output, validation_step.status = parse_answer(reply, schema), "ok"
    except structured_output.SchemaMismatchError as error:
        validation_step.status, validation_step.error = "error", str(error)
        raise
    finally:
        validation_step.finished = time.time()
    # An answer delivered as a tool call would look like a call without a result in every later turn.
    answer_message = AIMessage(json.dumps(validation_step.output, ensure_ascii=False)) if reply.tool_calls else reply
    run.messages = [*run.messages, answer_message.model_copy(update={"id": None})]
