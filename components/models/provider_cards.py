"""A card for each provider: its connection status, its models and its actions."""

import time

import streamlit as st

from components import presenter_mode
from components.markdown.escaping import escape_markdown
from components.model_downloads import format_download_size, show_download_control
from components.models import provider_forms
from components.password_form import show_password_form
from turnscope.models.builtin import catalog
from turnscope.models.model_list import ModelList, get_model_list, invalidate_model_list
from turnscope.models.providers import get_adapter
from turnscope.models.spec import Provider
from turnscope.workspaces.visitor_workspace import VisitorWorkspace
from turnscope.workspaces.workspace import Workspace, is_missing_api_key

MAX_LISTED_MODELS = 12
MODEL_LIST_TIMEOUT_SECONDS = 11


def show_provider_cards(workspace: Workspace) -> None:
    if isinstance(workspace, VisitorWorkspace):
        st.caption("This app is shared. Your work and your keys are yours alone, and keys are kept in memory only.")
        show_password_form(workspace)
    else:
        _show_unused_keys(workspace)
        _show_builtin_card()
    grid, pending_providers = st.grid(2, min_column_width=380), []
    providers = [
        provider
        for provider in workspace.get_providers().values()
        if provider.kind != "builtin" or not workspace.is_owner
    ]
    for provider in sorted(providers, key=is_missing_api_key):
        with grid.card(escape_markdown(provider.name), icon=":material/dns:", caption=get_adapter(provider).title):
            if workspace.is_owner and not presenter_mode.hide_if_presenting():
                st.text(provider.base_url)
            placeholder = st.empty()
            _show_provider_actions(workspace, provider)
        if is_missing_api_key(provider):
            variable_hint = f", or in `{provider.api_key_env}`" if workspace.is_owner else ""
            placeholder.markdown(f":gray-badge[:material/key_off: No key] Set one here{variable_hint}.")
        else:
            get_model_list(provider)
            placeholder.markdown(":gray-badge[:material/schedule: Connecting…]")
            pending_providers.append((provider, placeholder))

    # Poll last, so that a slow provider does not delay the rest of the page.
    deadline = time.monotonic() + MODEL_LIST_TIMEOUT_SECONDS
    while pending_providers and time.monotonic() < deadline:
        provider, placeholder = pending_providers.pop(0)
        if model_list := get_model_list(provider, timeout=0.05):
            placeholder.markdown(_format_provider_status(provider, model_list))
        else:
            pending_providers.append((provider, placeholder))
            placeholder.markdown(":gray-badge[:material/schedule: Connecting…]")


def _show_unused_keys(workspace: Workspace) -> None:
    """Offer to move or delete each saved API key whose base URL no provider uses."""
    workspace.delete_keys_of_removed_providers()
    for index, key_scope in enumerate(workspace.list_unused_keys()):
        base_url_text = "another base URL" if presenter_mode.is_enabled() else key_scope.base_url
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            message = f"A key is saved for {key_scope.name} at {base_url_text}, which is not in use."
            st.markdown(f":material/key: {escape_markdown(message)}", width="stretch")
            provider = workspace.get_providers().get(key_scope.name)
            if provider and not provider.key:
                st.button(
                    "Use it at the current URL",
                    key=f"move-key:{index}",
                    size="small",
                    on_click=workspace.keys.move_key,
                    args=[key_scope, provider],
                )
            st.button(
                "Delete it",
                key=f"delete-key:{index}",
                size="small",
                on_click=workspace.keys.delete_key,
                args=[key_scope],
            )


def _format_provider_status(provider: Provider, model_list: ModelList) -> str:
    if model_list.error:
        return f":orange-badge[:material/cloud_off: Not connected] {escape_markdown(model_list.error)}"
    model_names = list(model_list.context_sizes)
    if not model_names:
        hint = f"It lists no chat models. Type a name in any model picker, as {provider.name}:name."
        return f":green-badge[:material/check: Connected] {escape_markdown(hint)}"
    overflow_suffix = (
        f" and {len(model_names) - MAX_LISTED_MODELS} more" if len(model_names) > MAX_LISTED_MODELS else ""
    )
    listed_names = escape_markdown(", ".join(model_names[:MAX_LISTED_MODELS]))
    return f":green-badge[:material/check: Connected] {listed_names}{overflow_suffix}"


def _show_provider_actions(workspace: Workspace, provider: Provider) -> None:
    provider_name = provider.name
    if isinstance(workspace, VisitorWorkspace):  # visitors can change only their own keys, for the vendors' public URLs
        if provider_name not in workspace.get_visitor_providers():
            return
        provider = workspace.get_visitor_providers()[provider_name]
    with st.container(horizontal=True, gap="xsmall"):
        key_and_source = workspace.keys.find_key(provider)
        key_source_labels = {"memory": "Key in memory", "saved": "Key saved", "environment": "Key from environment"}
        if st.button(
            key_source_labels[key_and_source[1]] if key_and_source else "Set key",
            key=f"key:{provider_name}",
            icon=":material/key:",
            size="small",
        ):
            provider_forms.show_key_dialog(workspace, provider)
        if not is_missing_api_key(provider):
            st.button(
                "Refresh",
                key=f"refresh:{provider_name}",
                icon=":material/refresh:",
                size="small",
                on_click=invalidate_model_list,
                args=[provider],
            )
        if workspace.is_owner and st.button("Edit", key=f"edit:{provider_name}", icon=":material/edit:", size="small"):
            provider_forms.show_provider_dialog(workspace, provider)


def _show_builtin_card() -> None:
    caption = "Runs on this computer, with no key. For a model of your own, type builtin:path/to/file.gguf in a picker."
    with st.card("builtin", icon=":material/computer:", caption=escape_markdown(caption), height="content"):
        downloaded_models = [catalog.get_model(name) for name in catalog.list_downloaded_models()]
        for model in dict.fromkeys([*catalog.CATALOG, *downloaded_models]):
            description_column, action_column = st.columns([3, 2], vertical_alignment="center")
            description_column.markdown(
                f"**{escape_markdown(model.name)}** &ensp;:gray[{escape_markdown(model.description)}]"
            )
            with (
                action_column,
                st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"),
            ):
                if not catalog.is_downloaded(model.name):
                    show_download_control(model)
                    continue
                st.badge("Ready", icon=":material/check:", color="green")
                with st.popover("Remove", size="small", key=f"remove-open:{model.name}"):
                    st.caption(f"Fetching it again means a download ({format_download_size(model)}).")
                    st.button(
                        "Delete the file", key=f"remove:{model.name}", on_click=catalog.delete_model, args=[model.name]
                    )
