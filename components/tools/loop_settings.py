"""The loop settings popover. A setting that the model does not support is disabled, with the reason."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from components import current_workspace
from components.markdown.escaping import escape_markdown
from components.tools.page_state import ToolsState
from components.widget_state import bind_widget_value
from turnscope import model_check
from turnscope.errors import UserError
from turnscope.models.spec import ModelSpec
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tool_loop.structured_answer import parse_answer_schema

NEW_SESSION_KEY = "new"
MAX_STEP_LIMIT = 100
ENGINE_LABELS = {"hand": "Loop by hand", "agent": "create_agent"}
TOOL_CHOICE_LABELS = {
    "auto": "auto: the model decides",
    "none": "none: no calls",
    "any": "any: some tool must be called",
}


def get_loop_config(config_key: str, default_config: LoopConfig) -> LoopConfig:
    """Return the edited settings for `config_key` (a run id or NEW_SESSION_KEY), or else `default_config`."""
    return ToolsState.load().loop_configs.get(config_key, default_config)


def format_config_badges(loop_config: LoopConfig) -> str:
    """Return Markdown badges for the settings that differ from their defaults."""
    labels_by_field = {
        "engine": ENGINE_LABELS[loop_config.engine],
        "tool_choice": f"tool choice: {loop_config.tool_choice[:40]}",
        "strict": "strict",
        "parallel": "one call a turn",
        "max_steps": f"step limit {loop_config.max_steps}",
        "answer_schema": "structured answer",
        "answer_as_tool": "ToolStrategy",
        "runtime_context": "runtime context",
    }
    return " ".join(
        f":gray-badge[{escape_markdown(labels_by_field[name])}]"
        for name in loop_config.model_dump(exclude_defaults=True)
    )


def discard_loop_config(config_key: str) -> None:
    ToolsState.load().loop_configs.pop(config_key, None)


def show_loop_settings_button(
    config_key: str, default_config: LoopConfig, spec: ModelSpec | None, tool_names: Sequence[str]
) -> None:
    loop_config = get_loop_config(config_key, default_config)
    popover = st.popover("Loop", icon=":material/cycle:", key="loop-open", on_change="rerun")
    if popover.open:
        with popover, st.container(width=400):
            _show_loop_settings(config_key, loop_config, spec, tool_names)


def _show_loop_settings(
    config_key: str, loop_config: LoopConfig, spec: ModelSpec | None, tool_names: Sequence[str]
) -> None:
    probed_options = {"tool_choice": "required", "strict": True, "parallel_tool_calls": False}
    unsupported_options = (
        model_check.get_unsupported_options(current_workspace.get_current_workspace(), spec, **probed_options)
        if spec
        else {}
    )

    def update_field(field_name: str) -> None:
        changed_fields = {field_name: st.session_state[f"loop:{field_name}"]}
        ToolsState.load().loop_configs[config_key] = get_loop_config(config_key, loop_config).model_copy(
            update=changed_fields
        )

    def bind_field(field_name: str) -> dict[str, Any]:
        return bind_widget_value(f"loop:{field_name}", getattr(loop_config, field_name)) | {
            "on_change": update_field,
            "args": (field_name,),
        }

    def show_unsupported_reason(option: str) -> None:
        if option in unsupported_options:
            st.caption(escape_markdown(unsupported_options[option]))

    st.segmented_control(
        "Engine", list(ENGINE_LABELS), format_func=ENGINE_LABELS.__getitem__, required=True, **bind_field("engine")
    )
    tool_choices = ["auto", "none"] if "tool_choice" in unsupported_options else [*TOOL_CHOICE_LABELS, *tool_names]
    with st.container(horizontal=True):
        st.selectbox(
            "Tool choice",
            list(dict.fromkeys([*tool_choices, loop_config.tool_choice])),
            format_func=lambda choice: TOOL_CHOICE_LABELS.get(choice, choice),
            help="A forced call binds the first turn only, so that the loop can end.",
            **bind_field("tool_choice"),
        )
        max_step_limit = max(MAX_STEP_LIMIT, loop_config.max_steps)
        st.number_input(
            "Step limit", 1, max_step_limit, help="Model calls for one question.", width=130, **bind_field("max_steps")
        )
    show_unsupported_reason("tool_choice")
    st.toggle(
        "Strict arguments",
        help="The server holds the arguments to the schema. Optional ones are sent as required, but may be null.",
        disabled="strict" in unsupported_options,
        **bind_field("strict"),
    )
    show_unsupported_reason("strict")
    st.toggle("Parallel calls", disabled="parallel_tool_calls" in unsupported_options, **bind_field("parallel"))
    show_unsupported_reason("parallel_tool_calls")
    st.text_input(
        "Runtime context",
        placeholder='{"user_id": "u1"}',
        help="JSON that a tool in real Python reads as `runtime.context`. The model never sees it.",
        **bind_field("runtime_context"),
    )
    st.text_area(
        "End in a structured answer",
        placeholder="class Answer(BaseModel):\n    total: int",
        help="A Pydantic class, TypedDict, dataclass or JSON Schema. It takes one more model call.",
        **bind_field("answer_schema"),
    )
    if loop_config.answer_schema:
        st.toggle("As a tool call (ToolStrategy)", **bind_field("answer_as_tool"))
        try:
            parse_answer_schema(loop_config.answer_schema)
        except UserError as error:
            st.error(escape_markdown(str(error)), icon=":material/error:")
