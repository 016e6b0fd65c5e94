"""The button that adds a model call to the suite on the Compare page."""

from typing import Literal

import streamlit as st

from components.current_workspace import get_current_workspace
from components.markdown.escaping import escape_markdown
from turnscope.errors import UserError
from turnscope.formatting import format_count_with_noun

# Other pages need the Compare page's modules only after a click.
lazy from components.compare import suite_draft
lazy from turnscope.comparison import case_capture


def show_add_to_suite_button(
    run_id: str,
    step_index: int | None = None,
    key_suffix: str = "",
    button_type: Literal["secondary", "tertiary"] = "tertiary",
) -> None:
    """Show the button for the last model call at or before `step_index`, by default the run's last."""
    st.button(
        "Add to suite",
        key=f"add-to-suite:{run_id}:{step_index}:{key_suffix}",
        icon=":material/playlist_add:",
        type=button_type,
        size="small",
        on_click=_add_case,
        args=[run_id, step_index],
    )


def _add_case(run_id: str, step_index: int | None) -> None:
    try:
        st.toast(_append_to_draft(run_id, step_index), icon=":material/playlist_add_check:", duration="long")
    except UserError as error:
        st.toast(escape_markdown(f"No case was added. {error}"), icon=":material/error:", duration="long")


def _append_to_draft(run_id: str, step_index: int | None) -> str:
    """Append the case, and return a confirmation in Markdown."""
    run = get_current_workspace().worker.get_run(run_id)
    if not run or not (step := run.find_last_model_step(step_index)):
        raise UserError("This run was deleted or has no model call.")
    draft = suite_draft.get_draft()
    updated_draft = case_capture.append_model_call(None if draft == suite_draft.DEFAULT_SUITE else draft, run, step)
    suite_draft.replace_draft(updated_draft)
    suite_name = f"**{escape_markdown(str(updated_draft.get('name') or 'Suite')[:60])}**"
    action_text = "Already in" if updated_draft is draft else "Added to"
    case_count_text = format_count_with_noun(len(updated_draft["cases"]), "case")
    return f"{action_text} {suite_name} ({case_count_text}). Edit its checks under **Suite** on the Compare page."
