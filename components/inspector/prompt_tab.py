"""The Prompt tab: the request rendered as one string by the model's chat template."""

import streamlit as st

from components.current_workspace import get_current_workspace
from components.inspector.page_state import InspectorState
from components.inspector.widgets import show_download_button, show_text
from components.markdown.escaping import escape_markdown
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import Run
from turnscope.workspaces import prompt_rendering


def show_prompt_tab(run: Run, step_index: int) -> None:
    step = run.steps[step_index]
    assert isinstance(step, ModelStep)
    if step.is_completion and isinstance(prompt := step.body.get("prompt"), str):
        _show_prompt(prompt, "Text completion applies no chat template: this is the string that was sent.")
        return
    try:
        if (prompt := _fetch_prompt_on_click(run, step_index, step)) is not None:
            _show_prompt(prompt, "The messages and tools as one string, by the chat template that the server has now.")
    except UserError as error:
        st.info(escape_markdown(str(error)), icon=":material/info:")


def _fetch_prompt_on_click(run: Run, step_index: int, step: ModelStep) -> str | None:
    """Return the rendered prompt, or None until a click. Opening a link must not send a request that loads a model."""
    workspace, state = get_current_workspace(), InspectorState.load()
    if state.fetched_prompt and state.fetched_prompt[:2] == (run.id, step_index):
        return state.fetched_prompt[2]
    provider_name = prompt_rendering.resolve_step_model(workspace, run, step).provider.name
    placeholder = st.empty()
    with placeholder.container(horizontal=True, vertical_alignment="center"):
        is_clicked = st.button("Fetch the prompt", icon=":material/article:", type="primary")
        st.caption(
            f"Asks {escape_markdown(provider_name)} to apply the model's chat template to this request.",
            width="stretch",
        )
    if not is_clicked:
        return None
    with st.spinner("Waiting for the server…"):
        prompt = prompt_rendering.fetch_rendered_prompt(workspace, run, step)
    state.fetched_prompt = run.id, step_index, prompt
    placeholder.empty()
    return prompt


def _show_prompt(prompt: str, description: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(description, width="stretch")
        show_download_button("Download", "prompt.txt", lambda: prompt)
    show_text(prompt, None)
