"""The model picker shared by all pages. The selection is stored in the URL and persists across pages."""

import itertools
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import current_workspace
from components.markdown.escaping import escape_markdown
from components.model_downloads import show_builtin_offer, show_download_card
from components.model_settings import show_page_settings_popover
from components.password_form import show_password_form
from components.shared_state import SharedQuery, SharedState
from turnscope.errors import UserError
from turnscope.models.model_list import get_model_list
from turnscope.models.spec import ModelSpec, Settings
from turnscope.storage.errors import StoreError
from turnscope.workspaces.visitor_workspace import VisitorWorkspace
from turnscope.workspaces.workspace import Workspace, is_missing_api_key

# How long a first visit waits for the providers' model lists. Slower lists appear on the next rerun.
FIRST_LIST_TIMEOUT_SECONDS = 0.3
MAX_SELECTED_MODELS = 12
MAX_RECENT_MODELS = 5
RECENT_MODELS_KEY = "recent_models"
# A provider's name has no space or quote, so it cannot equal these labels and needs no escaping in CSS.
RECENT_GROUP_LABEL, UNKNOWN_GROUP_LABEL = "Recently used", "Unknown provider"
NO_MODEL_MESSAGE = "This action needs a model. Select one, or choose Watch a recording, which needs none."


def list_available_models(workspace: Workspace) -> list[str]:
    """Return the `provider:model` name of every model that a provider lists."""
    providers = [provider for provider in workspace.get_providers().values() if not is_missing_api_key(provider)]
    for provider in providers:
        get_model_list(provider)
    state = SharedState.load()
    deadline = time.monotonic() + (0 if state.has_waited_for_model_lists else FIRST_LIST_TIMEOUT_SECONDS)
    state.has_waited_for_model_lists = True
    model_lists = {
        provider.name: get_model_list(provider, max(0, deadline - time.monotonic())) for provider in providers
    }
    return [
        f"{name}:{model}"
        for name, model_list in model_lists.items()
        if model_list
        for model in model_list.context_sizes
    ]


def _group_models(workspace: Workspace, available_models: list[str], selected_names: list[str]) -> dict[str, list[str]]:
    """Return the recent models, then the others by provider, starting with the most recently used provider."""
    providers = workspace.get_providers()
    recent_names = [name for name in _load_recent_models(workspace) if name.partition(":")[0] in providers]
    groups: dict[str, list[str]] = {RECENT_GROUP_LABEL: recent_names} | {
        name.partition(":")[0]: [] for name in recent_names
    }
    for name in dict.fromkeys([*available_models, *selected_names]):
        if name not in recent_names:
            provider_name = name.partition(":")[0]
            groups.setdefault(provider_name if provider_name in providers else UNKNOWN_GROUP_LABEL, []).append(name)
    return {label: names for label, names in groups.items() if names}


def _add_group_labels(widget_label: str, model_groups: dict[str, list[str]]) -> None:
    """Label the first option of each group with CSS, because Streamlit's lists have no group headings."""
    start_indexes = itertools.accumulate(map(len, model_groups.values()), initial=0)
    css_rules = "".join(
        f'[aria-label="{widget_label}"] [role="option"][data-key="{index}"] {{ --group-label: "{label}"; }}'
        for label, index in zip(model_groups, start_indexes, strict=False)
    )
    st.html(f"<style>{css_rules}</style>")


def complete_model_name(user_input: str, available_models: list[str], provider_names: Collection[str]) -> str:
    """Return the only model name containing `user_input`. Input with a provider prefix or no unique match is kept."""
    provider_name, separator, _ = user_input.partition(":")
    if not user_input or (separator and provider_name in provider_names):
        return user_input
    matching_names = [name for name in available_models if user_input.casefold() in name.casefold()]
    return matching_names[0] if len(matching_names) == 1 else user_input


def _load_recent_models(workspace: Workspace) -> list[str]:
    return list(workspace.store.load_items("preference").get(RECENT_MODELS_KEY, ()))


def _save_recent_models(model_names: list[str]) -> None:
    workspace = current_workspace.get_current_workspace()
    recent_names = list(dict.fromkeys([*model_names, *_load_recent_models(workspace)]))[:MAX_RECENT_MODELS]
    with suppress(StoreError):
        workspace.store.save_item("preference", RECENT_MODELS_KEY, recent_names)


def show_model_picker(
    container: DeltaGenerator, settings_key: str, initial_settings: Settings | None = None
) -> ModelSpec | None:
    """Draw the picker and its settings in `container`. With no usable model, draw setup steps and return None."""
    workspace = current_workspace.get_current_workspace()
    available_models = list_available_models(workspace)
    model_name = SharedQuery.from_url().model or _get_last_used_model(workspace) or next(iter(available_models), None)
    st.session_state["model-box"] = model_name
    model_groups = _group_models(workspace, available_models, [model_name] if model_name else [])
    _add_group_labels("Model", model_groups)
    container.selectbox(
        "Model",
        list(itertools.chain(*model_groups.values())),
        index=None,
        key="model-box",
        on_change=lambda: select_model(
            complete_model_name(st.session_state["model-box"] or "", available_models, workspace.get_providers())
        ),
        accept_new_options=True,
        required=True,
        placeholder="provider:model",
        icon=":material/memory:",
        label_visibility="collapsed",
        width=300,
    )
    if not model_name:
        _show_model_setup(workspace, select_model)
        return None
    SharedQuery(models=[model_name]).update_url()
    SharedState.load().selected_model = model_name
    if not (spec := resolve_usable_model(model_name, initial_settings)):
        if isinstance(workspace, VisitorWorkspace):
            show_password_form(workspace)
        return None
    with container:
        return show_page_settings_popover(spec, settings_key)


def show_multi_model_picker(container: DeltaGenerator) -> list[str]:
    """Draw a multi-model picker in `container`, and return the selected names. Pass each to `resolve_usable_model`."""
    workspace = current_workspace.get_current_workspace()
    available_models = list_available_models(workspace)
    default_names = SharedState.load().selected_models
    if default_names is None:
        last_used_model = _get_last_used_model(workspace)
        default_names = [last_used_model] if last_used_model else available_models[:1]
    model_names = list(dict.fromkeys(SharedQuery.from_url().models or default_names))[:MAX_SELECTED_MODELS]
    st.session_state["models-box"] = model_names
    model_groups = _group_models(workspace, available_models, model_names)
    _add_group_labels("Models", model_groups)
    container.multiselect(
        "Models",
        list(itertools.chain(*model_groups.values())),
        key="models-box",
        on_change=lambda: _on_models_change(available_models, workspace.get_providers()),
        max_selections=MAX_SELECTED_MODELS,
        accept_new_options=True,
        select_all=False,
        placeholder="Pick models, or type provider:model",
        label_visibility="collapsed",
    )
    if model_names:
        select_models(model_names)
        if isinstance(workspace, VisitorWorkspace) and not available_models:
            show_password_form(workspace)
    elif not available_models:
        _show_model_setup(workspace, lambda name: select_models([name]))
    return model_names


def resolve_usable_model(model_name: str, settings: Settings | None = None) -> ModelSpec | None:
    """Return the spec of the model called `model_name`, or draw its error or download card and return None."""
    try:
        spec = current_workspace.get_current_workspace().resolve_model(model_name, settings)
        if not spec.needs_download:
            return spec
        show_download_card(spec.model)
    except UserError as error:
        st.warning(escape_markdown(str(error)), icon=":material/warning:")
    return None


def select_model(model_name: str | None) -> None:
    """Select the model called `model_name`, for this session and later ones."""
    if model_name:
        SharedQuery(models=[model_name]).update_url()
        SharedState.load().selected_model = model_name
        with suppress(StoreError):  # if the disk is full, the selection still applies to this session
            current_workspace.get_current_workspace().store.save_item("preference", "model", model_name)
        _save_recent_models([model_name])


def select_models(model_names: list[str]) -> None:
    SharedQuery(models=model_names).update_url()
    SharedState.load().selected_models = model_names


def _on_models_change(available_models: list[str], provider_names: Collection[str]) -> None:
    model_names = list(
        dict.fromkeys(
            complete_model_name(text, available_models, provider_names) for text in st.session_state["models-box"]
        )
    )
    select_models(model_names)
    _save_recent_models(model_names[::-1])


def _show_model_setup(workspace: Workspace, on_select: Callable[[str], None]) -> None:
    if not isinstance(workspace, VisitorWorkspace):
        show_builtin_offer(on_select)
        return
    with st.card("Choose how to reach a model", icon=":material/key:", height="content"):
        show_password_form(workspace)
        st.page_link(
            "pages/models.py",
            label="Use a key of your own for OpenAI, Claude, Gemini or DeepSeek",
            icon=":material/key:",
        )


def _get_last_used_model(workspace: Workspace) -> str | None:
    model_name: str | None = SharedState.load().selected_model or workspace.store.load_items("preference").get("model")
    return model_name if model_name and model_name.partition(":")[0] in workspace.get_providers() else None
