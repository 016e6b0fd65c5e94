"""The Tokens tab: the reply coloured by token probability."""

import streamlit as st

from components.inspector.widgets import show_download_button
from components.markdown.escaping import escape_markdown
from components.messages import format_json
from components.token_probabilities import describe_missing_tokens, show_token_probabilities
from turnscope.models.model_step import ModelStep


def show_tokens_tab(step: ModelStep) -> None:
    if not step.tokens:
        st.caption(escape_markdown(describe_missing_tokens(step)))
        return
    show_token_probabilities(step, key="inspect-tokens")
    show_download_button("Download all", "tokens.json", lambda: _format_tokens_json(step))


def _format_tokens_json(step: ModelStep) -> str:
    return format_json(
        [
            token._asdict() | {"alternatives": [alternative._asdict() for alternative in token.alternatives]}
            for token in step.tokens
        ]
    )
