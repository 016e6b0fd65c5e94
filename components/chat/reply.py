"""A model's reply, both streaming and complete."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from components.chat.chain_config_panels import format_chain_expression
from components.markdown.rendering import show_markdown
from components.markdown.streaming import StreamingText
from components.messages import format_json, show_code_block, show_tool_call
from components.step_metrics import format_waiting_status, show_step_metrics, show_terminal_status
from components.token_probabilities import describe_missing_tokens, show_token_probabilities
from turnscope.chat.turn import Turn
from turnscope.models.model_step import ModelStep

REASONING_EXPANDER_OPTIONS: dict[str, Any] = {"icon": ":material/psychology:", "type": "compact"}


class StreamingReply:
    """Uses the same element positions as `show_reply`, so that the layout does not shift on the next rerun."""

    def __init__(self, turn: Turn, show_footer: Callable[[], None]) -> None:
        self.turn, self._show_footer = turn, show_footer
        self._reasoning_placeholder, self._reply_text = st.empty(), StreamingText(st.container())
        self._end_container = st.container(gap="xsmall")
        self._status_placeholder = self._end_container.empty()
        self._reasoning_text: StreamingText | None = None
        self._is_reasoning, self._rendered_status = False, ""
        self.is_finished = False

    def has_started(self) -> bool:
        return not self.turn.is_active or bool(self.turn.model_step and self.turn.model_step.chunks)

    def has_final_chunk(self) -> bool:
        return bool(self.turn.model_step and self.turn.model_step.finish_reason)

    def render(self) -> None:
        if self.is_finished:
            return
        turn = self.turn
        self.is_finished = not turn.is_active
        text = _get_display_text(turn)
        self._render_reasoning(has_answer=bool(text) or self.is_finished)
        (self._reply_text.finish if self.is_finished else self._reply_text.update)(text)
        status_text = "" if self.is_finished else _get_status_text(turn)
        if status_text != self._rendered_status:
            self._rendered_status = status_text
            if status_text:
                self._status_placeholder.caption(f":material/hourglass_top: {status_text}")
            else:
                self._status_placeholder.empty()
        if self.is_finished:
            with self._end_container:
                _show_reply_end(turn, self._show_footer)

    def _render_reasoning(self, has_answer: bool) -> None:
        step = self.turn.model_step
        if not step or not (reasoning := step.reasoning):
            return
        if not self._reasoning_text or (has_answer and self._is_reasoning):
            # An expander that replaces another in the same placeholder inherits its children.
            expander = self._reasoning_placeholder.expander(
                _get_reasoning_label(has_answer), expanded=not has_answer, **REASONING_EXPANDER_OPTIONS
            )
            self._reasoning_text, self._is_reasoning = self._reasoning_text or StreamingText(expander), not has_answer
        (self._reasoning_text.finish if has_answer else self._reasoning_text.update)(reasoning)


def show_reply(turn: Turn, show_footer: Callable[[], None]) -> None:
    placeholder = st.empty()
    if turn.model_step and (reasoning := turn.model_step.reasoning):
        expander = placeholder.expander(
            _get_reasoning_label(True),
            key=f"chat-reasoning:{turn.run.id}",
            on_change="rerun",
            **REASONING_EXPANDER_OPTIONS,
        )
        if expander.open:
            with expander:
                show_markdown(reasoning)
    with st.container():
        show_markdown(_get_display_text(turn))
    with st.container(gap="xsmall"):
        st.empty()
        _show_reply_end(turn, show_footer)


def _get_reasoning_label(has_answer: bool) -> str:
    return "Reasoning" if has_answer else "Reasoning…"


def _get_display_text(turn: Turn) -> str:
    if turn.data.parser == "sentences" and turn.data.streamed:
        return "".join(f"{number}. {' '.join(text.split())}\n" for number, text in enumerate(turn.sentences, 1))
    text = turn.model_step.text if turn.model_step else ""
    if turn.data.parser == "structured" and text.lstrip().startswith("{"):
        return f"```json\n{text if turn.parsed_output is None else format_json(turn.parsed_output)}\n```"
    return text


def _get_status_text(turn: Turn) -> str:
    step = turn.model_step
    if turn.data.is_queued:
        return "Queued until the reply above has ended…"
    if step and step.attempts and step.attempts[-1].retry_delay_seconds is None and not turn.data.streamed:
        return "Waiting for the whole reply, since the chain was invoked…"
    return format_waiting_status(step, turn.run.recorded)


def _show_reply_end(turn: Turn, show_footer: Callable[[], None]) -> None:
    if step := turn.model_step:
        for call in step.calls:
            show_tool_call(call.id, call.name, call.raw_arguments if call.args is None else call.args, call.error)
        _show_tokens(turn.run.id, step)
    show_terminal_status(turn.run)
    if not turn.is_in_history:
        st.caption(":material/visibility_off: This exchange is left out of later requests.")
    if step:
        show_step_metrics(step)
    show_footer()


def _show_tokens(turn_id: str, step: ModelStep) -> None:
    if step.tokens:
        key = f"chat-tokens:{turn_id}"
        expander = st.expander("Token probabilities", expanded=True, key=key, on_change="rerun", type="compact")
        if expander.open:
            with expander:
                show_token_probabilities(step, key)
    elif step.settings.logprobs and step.status == "ok" and "logprobs" not in step.ignored_options:
        st.caption(f":material/info: {describe_missing_tokens(step)}")


def show_chain_output(turn: Turn) -> None:
    """Show the chain's return value in an expander."""
    if not turn.model_step or turn.run.status != "ok":
        return
    parser, streamed = turn.data.parser, turn.data.streamed
    model_output_type = "str" if turn.data.is_completion else "AIMessage"
    output_type = {
        "message": model_output_type,
        "string": "str",
        "structured": "dict",
        "sentences": "sentences" if streamed else "str",
    }[parser]
    label = f"`{format_chain_expression(turn.data)}` gave {output_type}"
    expander = st.expander(label, key=f"chat-output:{turn.run.id}", on_change="rerun", type="compact")
    if expander.open:
        outputs = {
            "AIMessage": turn.model_step.reply.model_dump(),
            "str": turn.model_step.text,
            "sentences": turn.sentences,
            "dict": turn.parsed_output,
        }
        with expander:
            show_code_block(format_json(outputs[output_type]), "json")
