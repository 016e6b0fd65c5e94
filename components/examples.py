"""One-click examples. Each demonstrates one technique, has a notice that explains it, and may have a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import streamlit as st

from components import presenter_mode, recordings
from components.markdown.escaping import escape_markdown
from components.request_paste import PasteHandler
from components.shared_state import SharedQuery, SharedState
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import JobKind

BUILTIN_MAX_TOKENS = 512
DEFAULT_MAX_TOKENS = 2048  # includes the tokens of a reasoning model's reasoning


@dataclass(frozen=True)
class Example[T]:
    """`config` is the page-specific data needed to run the example. `?example=NAME` links to it."""

    name: str
    title: str
    notice: str
    config: T


def apply_output_limit(spec: ModelSpec) -> ModelSpec:
    """Return `spec` with the examples' `max_tokens`, unless the user has set one."""
    default_limit = BUILTIN_MAX_TOKENS if spec.provider.kind == "builtin" else DEFAULT_MAX_TOKENS
    return spec.with_settings(max_tokens=spec.settings.max_tokens or default_limit)


def show_linked_example[T](
    kind: JobKind, examples: Sequence[Example[T]], run_example: Callable[[Example[T]], None], has_model: bool
) -> bool:
    """Show the example in the URL, and return whether there is one. A link never runs it, since that can cost money."""
    linked_name = SharedQuery.from_url().example
    if not (example := next((example for example in examples if example.name == linked_name), None)):
        return False
    has_recording = recordings.get_bundled_path(kind, example.name).exists()
    prefers_recording = has_recording and not has_model
    with st.card(escape_markdown(example.title), icon=":material/school:", height="content"):
        st.markdown(escape_markdown(example.notice))
        with st.container(horizontal=True):
            st.button(
                "Run this example",
                type="secondary" if prefers_recording else "primary",
                on_click=run_example,
                args=[example],
            )
            if has_recording and st.button(
                "Watch", icon=":material/movie:", type="primary" if prefers_recording else "secondary"
            ):
                recordings.play_bundled_recording(kind, example.name)
    return True


def show_example_pills[T](
    kind: JobKind, examples: Sequence[Example[T]], run_example: Callable[[Example[T]], None], has_model: bool
) -> None:
    """Draw the examples. A click calls `run_example`, or plays the example's recording if no model is to be called."""
    examples_by_name = {example.name: example for example in examples}
    recorded_names = {name for name in examples_by_name if recordings.get_bundled_path(kind, name).exists()}
    state = SharedState.load()

    def should_play_recording(name: str) -> bool:
        return name in recorded_names and (not has_model or bool(st.session_state.get("example-watch")))

    def run_selected_example() -> None:
        name, st.session_state["example-pills"] = st.session_state["example-pills"], None
        # While the example's page is still streaming, the browser resends the selection with each click.
        if name and state.accepts_example_selection:
            state.accepts_example_selection = False
            SharedQuery(example=None).update_url()
            if should_play_recording(name):
                state.pending_recording_name = name
            else:
                run_example(examples_by_name[name])

    pending_name, state.pending_recording_name = state.pending_recording_name, None
    if pending_name:
        recordings.play_bundled_recording(kind, pending_name)
    state.accepts_example_selection = True
    st.pills(
        "Examples",
        list(examples_by_name),
        format_func=lambda name: examples_by_name[name].title,
        key="example-pills",
        on_change=run_selected_example,
        wrap=True,
    )
    if has_model:
        st.toggle("Watch the example's recording, and call no model", key="example-watch", persist_state="session")
    else:
        st.caption("No model is ready, so an example plays its recording of a real run.")


def show_example_launcher[T](
    kind: JobKind,
    examples: Sequence[Example[T]],
    run_example: Callable[[Example[T]], None],
    has_model: bool,
    on_paste: PasteHandler | None = None,
) -> None:
    """Show one primary action, which runs the first example, and the other examples in an expander.

    Without a model, the primary action is the model picker's download button.
    """
    is_linked = show_linked_example(kind, examples, run_example, has_model)
    with st.container(horizontal=True, vertical_alignment="center"):
        if has_model and not is_linked:
            st.button(
                "Try an example", icon=":material/play_arrow:", type="primary", on_click=run_example, args=[examples[0]]
            )
        recordings.show_import_buttons(kind, on_paste)
    with st.expander(f"All {len(examples)} examples", icon=":material/school:", type="compact", key="examples"):
        show_example_pills(kind, examples, run_example, has_model)


def show_example_notice[T](examples: Sequence[Example[T]], example_name: str | None) -> None:
    """Show the notice of the example called `example_name` in an expander, which starts collapsed in presenter mode."""
    for example in examples:
        if example.name == example_name:
            with st.expander(
                f"About: **{escape_markdown(example.title)}**",
                expanded=not presenter_mode.is_enabled(),
                icon=":material/school:",
                type="compact",
                key=f"example-notice-{presenter_mode.is_enabled()}",  # a new key applies `expanded` again
            ):
                st.info(escape_markdown(example.notice))
