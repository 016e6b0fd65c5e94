"""Changes that Turnscope makes to a request on the caller's behalf, recorded for the inspector."""

import re

from pydantic import BaseModel, ConfigDict

TOOL_OPTIONS = ("tools", "tool_choice", "strict", "parallel_tool_calls")

# Values of `RequestAdjustment.code`, which is stored. Each affects its RELATED_OPTIONS as well as its `option`.
TOOL_RENAMED = "tool_renamed"
TOOLS_FILTERED = "tools_filtered"
TOOLS_REMOVED = "tools_removed"
SCHEMA_METHOD_REPLACED = "schema_method_replaced"
RELATED_OPTIONS = {
    TOOL_RENAMED: ("tool_choice",),
    TOOLS_FILTERED: ("tool_choice",),
    TOOLS_REMOVED: TOOL_OPTIONS,
    SCHEMA_METHOD_REPLACED: ("tools", "tool_choice"),
}

# The notes that Turnscope 0.2.1 and earlier wrote, as (pattern, option, code). The first match wins.
LEGACY_NOTE_PATTERNS = (
    (r"^The tool .* was sent as", "tools", TOOL_RENAMED),
    (r"no tools were offered", "tools", TOOLS_REMOVED),
    (r"that tool alone was offered", "tools", TOOLS_FILTERED),
    (r"^Strict mode", "tools[].parameters", "strict_schema_applied"),
    (r"system message", "messages", "json_instruction_added"),
    (r"reply was begun", "messages", "reply_prefilled"),
    (r"output limit", "max_tokens", "max_tokens_raised"),
    (r"^(Reasoning|Thinking)", "reasoning", "reasoning_disabled"),
    (r"schema mode", "response_format", "json_mode_substituted"),
)


class RequestAdjustment(BaseModel):
    """One change to a request. Programs read `option` and `code`; `message` is only for display."""

    model_config = ConfigDict(frozen=True)

    option: str
    code: str
    message: str

    def affects_option(self, option: str) -> bool:
        return option == self.option or option in RELATED_OPTIONS.get(self.code, ())


def upgrade_legacy_note(stored_value: object) -> object:
    """Convert a plain string from the `notes` of a step stored by 0.2.1 or earlier. Return other values unchanged."""
    if not isinstance(stored_value, str):
        return stored_value
    for pattern, option, code in LEGACY_NOTE_PATTERNS:
        if re.search(pattern, stored_value, re.DOTALL):
            return RequestAdjustment(option=option, code=code, message=stored_value)
    return RequestAdjustment(option="", code="unknown", message=stored_value)
