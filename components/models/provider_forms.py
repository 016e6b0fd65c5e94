"""The dialogs that add or change a provider, and set its key."""

from typing import Any

import streamlit as st

from components import presenter_mode
from components.markdown.escaping import escape_markdown
from turnscope.models.providers import PRESET_ADAPTERS, PROVIDER_ADAPTERS
from turnscope.models.spec import Provider
from turnscope.workspaces import provider_editing
from turnscope.workspaces.workspace import Workspace

SAVE_KEY_HELP = "In the data directory, readable by you alone. Otherwise it stays in memory until Turnscope stops."
HEADERS_HELP = "One on each line. Values are stored in config.toml, so write a secret as `${VARIABLE}`."
REMOVE_HELP = "Its key is deleted too."
PRICE_COLUMNS = ("model", "input", "output", "cached")


def _show_key_fields(workspace: Workspace) -> tuple[str, bool]:
    api_key = st.text_input("Key", type="password", autocomplete="off", help="It is sent only to this base URL.")
    return api_key.strip(), workspace.is_owner and st.checkbox("Save the key on this computer", help=SAVE_KEY_HELP)


@st.dialog("Key")
def show_key_dialog(workspace: Workspace, provider: Provider) -> None:
    if not presenter_mode.hide_if_presenting():
        st.caption(escape_markdown(f"For {provider.name}, at {provider.base_url}"))
    with st.form("key", border=False):
        api_key, save_key = _show_key_fields(workspace)
        with st.container(horizontal=True):
            if st.form_submit_button("Use this key", type="primary"):
                workspace.keys.set_key(provider, api_key, save_key)
                st.rerun()
            if (
                (key_and_source := workspace.keys.find_key(provider))
                and key_and_source[1] != "environment"
                and st.form_submit_button("Forget key")
            ):
                workspace.keys.delete_key(provider)
                st.rerun()


@st.dialog("Provider", width="medium")
def show_provider_dialog(workspace: Workspace, existing_provider: Provider | None) -> None:
    """Show the form that adds a provider, or edits `existing_provider`."""
    kind_or_preset = (existing_provider.preset or existing_provider.kind) if existing_provider else _show_kind_picker()
    kind_fields = (
        {"kind": "compatible", "preset": kind_or_preset}
        if kind_or_preset in PRESET_ADAPTERS
        else {"kind": kind_or_preset}
    )
    adapter = PRESET_ADAPTERS.get(kind_or_preset) or PROVIDER_ADAPTERS[kind_or_preset]
    initial_provider = existing_provider or Provider.model_validate(
        kind_fields | {"name": kind_or_preset, "base_url": adapter.base_url}
    )
    with st.form(f"provider:{kind_or_preset}", border=False):
        name_column, url_column = st.columns([1, 2])
        initial_name = initial_provider.name if existing_provider or initial_provider.preset else ""
        name = name_column.text_input("Name", initial_name, placeholder="lab", disabled=bool(existing_provider)).strip()
        example_url = "https://NAME.openai.azure.com" if kind_or_preset == "azure" else "http://127.0.0.1:8080/v1"
        input_options: dict[str, Any] = (
            {"type": "password", "autocomplete": "off"} if presenter_mode.is_enabled() else {}
        )
        base_url = url_column.text_input(
            "Base URL", initial_provider.base_url, placeholder=example_url, **input_options
        )
        api_key, save_key = ("", False) if existing_provider else _show_key_fields(workspace)
        with st.expander("More"):
            fields: dict[str, Any] = kind_fields | {"base_url": base_url} | _show_advanced_fields(initial_provider)
            header_lines = st.text_area(
                "Headers",
                provider_editing.format_header_lines(initial_provider),
                placeholder="X-Team: ${TEAM_ID}",
                help=HEADERS_HELP,
            )
        confirmation_container, button_row = st.container(), st.container(horizontal=True)
        is_submitted = button_row.form_submit_button("Save", type="primary")
        is_removable = existing_provider and existing_provider.name in workspace.config.configured_names
        if existing_provider and is_removable and button_row.form_submit_button("Remove provider", help=REMOVE_HELP):
            provider_editing.delete_provider(workspace, existing_provider)
            st.rerun()
        fields["headers"] = provider_editing.parse_header_lines(header_lines, initial_provider)
        if existing_provider:
            with confirmation_container:
                _save_changes(workspace, existing_provider, fields, is_submitted)
        elif is_submitted:
            provider_editing.add_provider(workspace, name, fields, api_key, save_key=save_key)
            st.rerun()


def _show_kind_picker() -> str:
    adapters = {"compatible": PROVIDER_ADAPTERS["compatible"]} | PROVIDER_ADAPTERS | PRESET_ADAPTERS
    del adapters["builtin"]
    return st.pills(
        "Kind", list(adapters), default="compatible", format_func=lambda name: adapters[name].title, required=True
    )


def _save_changes(workspace: Workspace, provider: Provider, fields: dict[str, Any], is_submitted: bool) -> None:
    """Save the submitted `fields`. If the base URL changes, first ask whether to keep the credentials."""
    keep_credentials = None
    if credential_names := provider_editing.list_affected_credentials(workspace, provider, fields):
        credentials_text = " and ".join(credential_names)
        st.warning(
            f"Not saved yet. Send this provider's {credentials_text} to the new base URL too?", icon=":material/key:"
        )
        with st.container(horizontal=True):
            keep_credentials = st.form_submit_button(f"Keep the {credentials_text}")
            is_submitted = st.form_submit_button(f"Delete the {credentials_text}") or keep_credentials
    if is_submitted:
        provider_editing.update_provider(workspace, provider, fields, keep_credentials=keep_credentials)
        st.rerun()


def _show_advanced_fields(initial_provider: Provider) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    with st.grid(2):
        fields["api_key_env"] = st.text_input("API key variable", initial_provider.api_key_env or "")
        fields["concurrency"] = st.number_input(
            "Concurrent calls", 1, 512, initial_provider.concurrency, placeholder="Default"
        )
        fields["context"] = st.number_input(
            "Context size", 256, None, initial_provider.context, placeholder="As the server says"
        )
        if initial_provider.kind == "azure":
            fields["api_version"] = st.text_input(
                "API version",
                initial_provider.api_version or "",
                placeholder="v1",
                help="A dated version uses Chat Completions instead of the Responses API.",
            )
        if initial_provider.kind == "openai":
            fields["organization"] = st.text_input("Organisation", initial_provider.organization or "")
        if initial_provider.kind == "anthropic":
            fields["organization"] = st.text_input(
                "Workspace ID", initial_provider.organization or "", help="Needed only for a key that spans workspaces."
            )
    st.caption("Prices, in US dollars for a million tokens")
    price_rows = st.data_editor(
        [price.model_dump() for price in initial_provider.prices] or [dict.fromkeys(PRICE_COLUMNS)],
        num_rows="dynamic",
        column_config={"model": st.column_config.TextColumn()}
        | {name: st.column_config.NumberColumn(min_value=0, format="plain") for name in PRICE_COLUMNS[1:]},
    )
    fields["prices"] = {
        row["model"]: {name: row[name] for name in PRICE_COLUMNS[1:] if row[name] is not None and row[name] >= 0}
        for row in price_rows
        if isinstance(row["model"], str) and row["model"]
    }
    return fields
