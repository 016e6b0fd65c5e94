"""Starting a session from a question, an example, or messages transferred from another page."""

from collections.abc import Hashable, Sequence

import streamlit as st
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from components import model_settings
from components.error_display import capture_user_error
from components.examples import Example, apply_output_limit, show_example_launcher
from components.markdown.escaping import escape_markdown
from components.messages import show_messages
from components.model_picker import NO_MODEL_MESSAGE
from components.run_transfer import TransferredRun
from components.tools import loop_settings, pasted_request, tool_selection
from components.tools.examples import EXAMPLES, ExampleSession
from components.tools.page_state import ToolsQuery, ToolsState, create_render_id
from turnscope.errors import UserError
from turnscope.models.spec import ModelSpec
from turnscope.tool_loop import session_actions
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.job_data import SessionData
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tools.registry import Toolset
from turnscope.workspaces.workspace import Workspace

MAX_PREVIEW_MESSAGES = 6


def show_start_screen(workspace: Workspace, spec: ModelSpec | None) -> None:
    if pasted_session := ToolsState.load().pasted_session:
        _show_history_preview(workspace, spec, *pasted_session)
        return
    render_id = create_render_id()

    def run_example(example: Example[ExampleSession]) -> None:
        example_session = example.config
        with capture_user_error():
            session_data = SessionData(toolset=example_session.toolset, example=example.name)
            limited_spec = apply_output_limit(spec) if spec else None
            idempotency_key = (render_id, example.name)
            _start_session(
                workspace,
                limited_spec,
                session_data,
                example_session.history,
                idempotency_key,
                example_session.loop_configs,
            )
            if limited_spec:  # the later steps use the toolbar's settings
                model_settings.set_settings("tools", limited_spec.settings)

    def submit_question() -> None:
        question, system_prompt = st.session_state["question"], st.session_state.get("tools-system", "")
        system_messages = [SystemMessage(system_prompt)] if system_prompt.strip() else []
        history = [*system_messages, HumanMessage(question)]
        with capture_user_error(chat_input_key="question"):
            session_data = SessionData(toolset=tool_selection.build_selected_toolset(workspace))
            _start_session(workspace, spec, session_data, history, (render_id, question), [_get_new_loop_config()])

    st.markdown(":gray[See what a model is sent and what it asks for, one move at a time. Change any step, and go on.]")
    badges = loop_settings.format_config_badges(_get_new_loop_config())
    with st.grid(2, min_column_width=320):
        with st.card("Start from an example", icon=":material/school:"):
            show_example_launcher("tools", EXAMPLES, run_example, spec is not None, pasted_request.open_pasted_request)
        with st.card(f"Or ask your own question {badges}", icon=":material/chat:"):
            st.chat_input(
                "Ask something that needs a tool", key="question", disabled=not spec, on_submit=submit_question
            )
            tool_selection.show_tool_selector(workspace, "Tools that the model may call")
            with st.expander("System message", icon=":material/tune:", type="compact"):
                st.text_area(
                    "System message", key="tools-system", label_visibility="collapsed", persist_state="session"
                )


def show_transfer_screen(
    workspace: Workspace, spec: ModelSpec | None, transferred_run: TransferredRun, toolset: Toolset | None
) -> None:
    pasted_request.discard_pasted_request()
    _show_history_preview(workspace, spec, transferred_run.messages, toolset)


def _show_history_preview(
    workspace: Workspace, spec: ModelSpec | None, history: list[BaseMessage], toolset: Toolset | None
) -> None:
    render_id = create_render_id()

    def submit_messages(single_step: bool) -> None:
        with capture_user_error():
            session_data = SessionData(toolset=toolset or tool_selection.build_selected_toolset(workspace))
            _start_session(workspace, spec, session_data, history, render_id, [_get_new_loop_config()], single_step)
            pasted_request.discard_pasted_request()

    # Not a plain container: the session that replaces it would inherit its children while streaming.
    with st.grid(1, width=820), st.container():
        st.subheader("Go on from these messages", anchor=False)
        if toolset:
            st.markdown(escape_markdown(f"With their tools: {', '.join(toolset.names) or 'none'}"))
        else:
            tool_selection.show_tool_selector(workspace, "With these tools")
        with st.container(horizontal=True):
            st.button(
                "Step",
                icon=":material/step_over:",
                type="primary",
                disabled=not spec,
                on_click=submit_messages,
                args=[True],
            )
            st.button("Run", icon=":material/play_arrow:", disabled=not spec, on_click=submit_messages, args=[False])
            if ToolsState.load().pasted_session:
                st.button("Cancel", on_click=pasted_request.discard_pasted_request)
        if len(history) > MAX_PREVIEW_MESSAGES:
            st.caption(f"The last {MAX_PREVIEW_MESSAGES} of {len(history):,} messages")
        show_messages(history[-MAX_PREVIEW_MESSAGES:])


def _get_new_loop_config() -> LoopConfig:
    return loop_settings.get_loop_config(loop_settings.NEW_SESSION_KEY, LoopConfig())


def _start_session(
    workspace: Workspace,
    spec: ModelSpec | None,
    session_data: SessionData,
    history: Sequence[BaseMessage],
    idempotency_key: Hashable,
    loop_configs: Sequence[LoopConfig],
    single_step: bool = True,
) -> None:
    if not spec:
        raise UserError(NO_MODEL_MESSAGE)
    run_requests = [RunRequest(spec, loop_config, single_step) for loop_config in loop_configs]
    run = session_actions.start_session(workspace, session_data, history, run_requests, idempotency_key=idempotency_key)
    last_run_id = workspace.store.list_runs(run.job or "")[-1].id
    ToolsQuery(
        job_id=run.job, run_id=last_run_id, compared_run_id=run.id if last_run_id != run.id else None
    ).update_navigation_parameters()
