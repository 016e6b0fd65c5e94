"""The data of the step that precedes each call's model steps. Replay reads it."""

from pydantic import BaseModel

from turnscope.json_values import JsonObject

REQUEST_STEP_NAME = "Program request"
MANUAL_MODEL_NAME = "typed by hand"  # the model of a step whose response was written at a breakpoint


class RequestData(BaseModel):
    """The step's input."""

    path: str
    fingerprint: str
    parameters: JsonObject
    original_request: JsonObject | None = None  # set if a breakpoint edited it


class ResponseData(BaseModel):
    """The step's output, if the program received a complete response."""

    status: int
    content_type: str
    body: str | None = None  # None if it is the raw response of the call's last model step
