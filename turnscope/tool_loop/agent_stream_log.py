"""A log of an agent's stream events, as truncated lines that can be stored and displayed."""

import json
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage

from turnscope.storage.records import ChainStep, Run
from turnscope.tool_loop.message_state import get_tool_calls

STREAM_MODES = {"updates": "Updates", "messages": "Tokens", "tools": "Tool events"}
MAX_LOGGED_CHUNKS = 2_000
MAX_LINE_CHARACTERS = 300


class StreamLog:
    """Collects one (mode, source, text) tuple in `events` for each stream part."""

    def __init__(self) -> None:
        self.events: list[tuple[str, str, str]] = []
        self._chunk_count = 0

    def add_part(self, mode: str, data: Any) -> None:
        if mode == "updates":
            for node_name, update in data.items():
                if node_name == "__interrupt__":
                    self._append_event(mode, node_name, "; ".join(interrupt.value for interrupt in update))
                elif "messages" in update:
                    self._append_event(mode, node_name, "; ".join(map(_format_message, update["messages"])))
                    if (value := update.get("structured_response")) is not None:
                        self._append_event(mode, node_name, f"structured_response: {value!r}")
        elif mode == "tools":
            detail = (
                _format_message(data["output"]) if "output" in data else f"{data.get('tool_name')} {data.get('input')}"
            )
            self._append_event(mode, data["event"], data.get("message") or detail)
        elif isinstance(chunk := data[0], AIMessageChunk):  # the messages stream also yields tool results
            self._chunk_count += 1
            if self._chunk_count <= MAX_LOGGED_CHUNKS and (text := chunk.text or _format_tool_calls(chunk)):
                self._append_event(mode, data[1]["langgraph_node"], text)
            elif self._chunk_count == MAX_LOGGED_CHUNKS + 1:
                self._append_event(mode, "…", f"Only the first {MAX_LOGGED_CHUNKS:,} chunks are listed.")

    def _append_event(self, mode: str, source: str, text: str) -> None:
        self.events.append((mode, source, text[:MAX_LINE_CHARACTERS]))


def _format_tool_calls(message: BaseMessage) -> str:
    return ", ".join(f"{call.name}({json.dumps(call.args, ensure_ascii=False)})" for call in get_tool_calls(message))


def _format_message(message: BaseMessage) -> str:
    return f"{type(message).__name__}: {_format_tool_calls(message) or message.text}"


def get_stream_steps(run: Run) -> list[ChainStep]:
    """Return one step for each time that the run's agent was started or resumed."""
    return [step for step in run.steps if isinstance(step, ChainStep) and step.role == "agent_stream"]


def format_stream_log(stream_step: ChainStep, mode: str) -> str:
    """Format the events of one stream mode in `stream_step`, one per line."""
    events = [(source, text) for event_mode, source, text in list(stream_step.output or ()) if event_mode == mode]
    lines = [f"{source:<14}{text!r}" if mode == "messages" else f"{source:<14}{text}" for source, text in events]
    return "\n".join([f"# {stream_step.input}", *lines])
