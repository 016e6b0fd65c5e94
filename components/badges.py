"""Badge styles for message roles and statuses. Each has a name and an icon, so colour is never the only indicator."""

from dataclasses import dataclass
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator


@dataclass(frozen=True)
class BadgeStyle:
    name: str
    icon: str
    color: Literal["red", "orange", "yellow", "green", "blue", "violet", "gray"]

    @property
    def badge(self) -> str:
        """Markdown for a badge, to put in any label, caption or st.markdown."""
        return f":{self.color}-badge[{self.icon} {self.name}]"


# Keyed by the `type` of a LangChain message.
ROLE_STYLES = {
    "system": BadgeStyle("System", ":material/tune:", "gray"),
    "human": BadgeStyle("Human", ":material/person:", "blue"),
    "ai": BadgeStyle("AI", ":material/smart_toy:", "violet"),
    "tool": BadgeStyle("Tool", ":material/build:", "orange"),
}

STATUS_STYLES = {
    "queued": BadgeStyle("Queued", ":material/schedule:", "gray"),
    "running": BadgeStyle("Running", ":material/play_arrow:", "blue"),
    "paused": BadgeStyle("Paused", ":material/pause:", "violet"),
    "interrupted": BadgeStyle("Interrupted", ":material/power_off:", "orange"),
    "ok": BadgeStyle("OK", ":material/check:", "green"),
    "cut_off": BadgeStyle("Cut off", ":material/content_cut:", "orange"),
    "empty": BadgeStyle("Empty", ":material/check_box_outline_blank:", "orange"),
    "refused": BadgeStyle("Refused", ":material/block:", "orange"),
    "step_limit": BadgeStyle("Step limit", ":material/repeat:", "orange"),
    "stopped": BadgeStyle("Stopped", ":material/stop:", "gray"),
    "error": BadgeStyle("Error", ":material/error:", "red"),
}


def create_message_container(role: str) -> DeltaGenerator:
    """Create a chat message container with the role's icon. frame.css sets the icon's colour."""
    return st.chat_message(ROLE_STYLES[role].name, avatar=ROLE_STYLES[role].icon)
