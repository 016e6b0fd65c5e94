"""The popovers that edit the system message and show and configure the chain."""

from typing import Any

import streamlit as st

from components import error_display
from components.chat import page_state
from components.chat.page_state import ChatState, RejectedTemplate
from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_code_block
from components.widget_state import bind_widget_value
from turnscope.chat import conversations
from turnscope.chat.chain_config import DEFAULT_TEMPLATE, ChainConfig, ParserName
from turnscope.chat.job_data import TurnData
from turnscope.chat.turn import Question
from turnscope.errors import UserError
from turnscope.models import factory
from turnscope.models.spec import ModelSpec
lazy from turnscope.chat.chain import build_chain, get_type_names

POPOVER_WIDTH = 600
PARSER_EXPRESSIONS: dict[ParserName, str] = {
    "message": "",
    "string": " | StrOutputParser()",
    "sentences": " | StrOutputParser() | sentences",
    "structured": ".with_structured_output(schema)",
}


def format_chain_expression(config: ChainConfig | TurnData) -> str:
    parts = f"prompt | {'llm' if config.is_completion else 'model'}{PARSER_EXPRESSIONS[config.parser]}"
    return f"({parts}).{'stream' if config.streamed else 'invoke'}(…)"


def format_config_summary(chain_config: ChainConfig) -> str:
    """Return Markdown that lists the non-default values in `chain_config`, or "" if there are none."""
    parts = []
    if chain_config.system:
        parts.append(f":material/assignment: {escape_markdown(conversations.format_title(chain_config.system))}")
    if chain_config.template != DEFAULT_TEMPLATE:
        parts.append(f":material/data_object: {escape_markdown(conversations.format_title(chain_config.template))}")
    if chain_config.is_completion:
        parts.append(":material/text_fields: Text completion")
    if chain_config.parser != "message" or not chain_config.streamed:
        parts.append(f":material/link: {escape_markdown(format_chain_expression(chain_config))}")
    return " &emsp; ".join(parts)


def show_system_popover(chain_config: ChainConfig) -> None:
    popover = st.popover("System", icon=":material/assignment:", key="chat-system-open", on_change="rerun")
    if popover.open:
        with popover.container(width=POPOVER_WIDTH):
            placeholder_text = "You are a patient tutor. Answer in two sentences."
            st.text_area(
                "System message",
                height=160,
                placeholder=placeholder_text,
                **_bind_widget("system", chain_config.system),
            )
            st.caption("It goes first in every request from the next message on, exactly as written.")


def show_chain_popover(chain_config: ChainConfig, spec: ModelSpec | None) -> None:
    popover = st.popover("Chain", icon=":material/link:", key="chat-chain-open", on_change="rerun")
    if not popover.open:
        return
    with popover.container(width=POPOVER_WIDTH):
        st.code(format_chain_expression(chain_config), wrap_lines=True)
        parts_tab, graph_tab, types_tab = st.tabs(["Parts", "Graph", "Types"], key="chat-chain-tab", on_change="rerun")
        if parts_tab.open:
            with parts_tab:
                _show_parts_tab(chain_config)
        elif not spec:
            st.caption("A chain needs a model. Pick one first.")
        else:
            get_model = factory.get_completion_model if chain_config.is_completion else factory.get_chat_model
            try:
                chain = build_chain(chain_config, get_model(spec), Question(""))
            except UserError as error:
                st.caption(escape_markdown(str(error)))
                return
            if graph_tab.open:
                with graph_tab:
                    _show_graph_tab(chain)
            else:
                with types_tab:
                    _show_types_tab(chain)


def _show_parts_tab(chain_config: ChainConfig) -> None:
    with st.container(horizontal=True):
        st.segmented_control(
            "Model",
            [False, True],
            format_func=lambda is_completion: "Completion" if is_completion else "Chat",
            required=True,
            help="A chat model answers messages. A completion model continues one string, with no chat template.",
            **_bind_widget("is_completion", chain_config.is_completion),
        )
        st.segmented_control(
            "Parser",
            list(PARSER_EXPRESSIONS),
            format_func=str.capitalize,
            required=True,
            **_bind_widget("parser", chain_config.parser),
        )
        st.segmented_control(
            "Call",
            [True, False],
            format_func=lambda streamed: "Stream" if streamed else "Invoke",
            required=True,
            **_bind_widget("streamed", chain_config.streamed),
        )
    if chain_config.parser == "structured":
        _show_schema_editor(chain_config)
    # A rejected template stays in the text area, so that the user can correct it.
    rejected_template, error_message = ChatState.load().rejected_template or (None, None)
    st.text_area(
        "Prompt template",
        height=68,
        help="`{input}` is what you type. Any other `{name}` is a variable. Write `{{` and `}}` for braces.",
        on_change=_update_template,
        **bind_widget_value("chat-template", rejected_template or chain_config.template),
    )
    error_placeholder = st.empty()
    if error_message:
        error_placeholder.error(escape_markdown(error_message), icon=":material/error:")
    with st.grid(2):
        for name, value in chain_config.variables.items():
            binding = bind_widget_value(f"chat-value:{name}", value)
            st.text_input(escape_markdown(name), on_change=_update_variable, args=[name], **binding)


def _show_schema_editor(chain_config: ChainConfig) -> None:
    st.text_area(
        "Output schema",
        height=110,
        placeholder="class Joke(BaseModel):\n    setup: str\n    punchline: str",
        help="A Pydantic class, TypedDict, dataclass or JSON Schema. It is parsed, not run.",
        **_bind_widget("output_schema", chain_config.output_schema),
    )
    try:
        if chain_config.output_schema:
            chain_config.parse_output_schema()
    except UserError as error:
        st.error(escape_markdown(str(error)), icon=":material/error:")


def _show_graph_tab(chain: Any) -> None:
    mermaid_source = chain.get_graph().draw_mermaid(with_styles=False)
    front_matter = "---\nconfig:\n  flowchart: {padding: 6, wrappingWidth: 400}\n---\n"
    with st.container(key="chat-graph"):
        st.mermaid_chart(front_matter + mermaid_source, alt="The chain's parts, from its input to its output")


def _show_types_tab(chain: Any) -> None:
    rows = [
        f"| {step.get_name()} | {_format_type(step.InputType)} | {_format_type(step.OutputType)} |"
        for step in chain.steps
    ]
    st.markdown("\n".join(["| Part | Takes | Gives |", "|---|---|---|", *rows]))
    schema = chain.get_input_jsonschema()
    field_types = {name: field.get("type") for name, field in schema["properties"].items()}
    st.caption("The keys of the input, from `chain.get_input_jsonschema()`")
    show_code_block(format_json(field_types, compact=True), "json")


def _format_type(annotation: Any) -> str:
    return " or ".join(f"`{name}`" for name in get_type_names(annotation))


def _bind_widget(name: str, value: object) -> dict[str, Any]:
    return bind_widget_value(f"chat-{name}", value) | {"on_change": _update_field, "args": [name]}


@error_display.capture_callback_errors
def _update_field(name: str) -> None:
    page_state.update_chain_config(**{name: st.session_state[f"chat-{name}"]})


def _update_template() -> None:
    template = st.session_state["chat-template"] or DEFAULT_TEMPLATE
    ChatState.load().rejected_template = None
    try:
        page_state.update_chain_config(template=template)
    except UserError as error:
        ChatState.load().rejected_template = RejectedTemplate(template, str(error))


@error_display.capture_callback_errors
def _update_variable(name: str) -> None:
    values = conversations.get_chain_config(page_state.get_current_job()).values
    page_state.update_chain_config(values=values | {name: st.session_state[f"chat-value:{name}"]})
