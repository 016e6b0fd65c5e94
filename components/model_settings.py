"""Controls for model settings. A setting that the model does not support is disabled, with the reason."""

import hashlib
import secrets
import threading
from typing import Any

import streamlit as st
from cachetools import LRUCache

from components import current_workspace
from components.markdown.escaping import escape_markdown
from components.shared_state import SharedQuery, SharedState
from components.widget_state import bind_widget_value
from turnscope import event_loop, model_check
from turnscope.errors import UserError
from turnscope.models import capabilities
from turnscope.models.spec import ModelSpec, Settings

DEFAULT_REASONING_EFFORTS = ("none", "low", "medium", "high")
NUMERIC_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "temperature": ("Temperature", {"min_value": 0.0, "max_value": 2.0, "step": 0.1}),
    "top_p": ("Top p", {"min_value": 0.01, "max_value": 1.0, "step": 0.05}),
    "max_tokens": ("Token limit", {"min_value": 1, "step": 64}),
    "seed": ("Seed", {"step": 1}),
    "logprobs": (
        "Logprobs",
        {"min_value": 1, "max_value": 20, "help": "Shows each token's probability, and this many alternatives."},
    ),
    "timeout": ("Timeout, s", {"min_value": 0.1, "max_value": 86_400.0, "step": 30.0, "format": "%g"}),
    "retries": ("Retries", {"min_value": 0, "max_value": 10}),
}
SETTING_LABELS = {name: label for name, (label, _) in NUMERIC_SETTINGS.items()} | {
    "reasoning": "Reasoning",
    "stop": "Stop at",
    "extra_body": "Extra body",
}

# The URL holds a token instead of the settings, so that a link can neither reveal nor set an extra body.
_settings_by_token: LRUCache[str, Settings] = LRUCache(maxsize=10_000)
_settings_lock = threading.Lock()
_TOKEN_HASH_KEY = secrets.token_bytes()


def get_settings(settings_key: str, initial_settings: Settings | None = None) -> Settings:
    """Return the settings stored under `settings_key`."""
    return SharedState.load().settings_by_key.setdefault(settings_key, initial_settings or Settings())


def set_settings(settings_key: str, settings: Settings) -> None:
    """Store `settings`, such as an example's, under `settings_key`. Call it before the controls are drawn."""
    SharedState.load().settings_by_key[settings_key] = settings


def find_url_settings() -> Settings | None:
    """Return the settings that this page showed before it was reloaded."""
    token = SharedQuery.from_url().settings_token
    with _settings_lock:
        return _settings_by_token.get(token) if token else None


def show_page_settings_popover(spec: ModelSpec, settings_key: str) -> ModelSpec:
    """Like `show_settings_popover`, for a page with one model. Changes appear in a badge and survive a reload."""
    settings, token = get_settings(settings_key, find_url_settings() or spec.settings), None
    if settings != spec.settings or SharedQuery.from_url().settings_token:
        token = hashlib.blake2b(repr(settings).encode(), key=_TOKEN_HASH_KEY, digest_size=8).hexdigest()
        with _settings_lock:
            _settings_by_token[token] = settings
    SharedQuery(settings_token=token).update_url()
    spec = show_settings_popover(spec, settings_key)
    # A separate element, because a popover closes when its label changes.
    badge_placeholder = st.empty()
    if changed_settings := format_changed_settings(spec.settings):
        summary = " · ".join(
            [changed_settings[0], f"+{len(changed_settings) - 1}"] if len(changed_settings) > 1 else changed_settings
        )
        badge_placeholder.badge(summary, color="violet", help=", ".join(changed_settings))
    return spec


def format_changed_settings(settings: Settings) -> list[str]:
    """Return a label and value for each setting that differs from its default."""
    values = settings.model_dump(exclude_defaults=True)
    return [
        label if name in ("stop", "extra_body") else f"{label} {values[name]}".removesuffix(".0")
        for name, label in SETTING_LABELS.items()
        if name in values
    ]


def show_settings_popover(spec: ModelSpec, settings_key: str) -> ModelSpec:
    """Draw the settings popover, and return `spec` with its values. `spec.settings` gives the initial values."""
    spec = spec.model_copy(update={"settings": get_settings(settings_key, spec.settings)})
    popover = st.popover("Settings", icon=":material/tune:", key=f"settings-open:{settings_key}", on_change="rerun")
    if popover.open:
        with popover:
            _show_controls(spec, settings_key)
    if error_message := SharedState.load().settings_errors_by_key.pop(settings_key, None):
        st.toast(escape_markdown(error_message), icon=":material/error:")
    return spec


def _show_controls(spec: ModelSpec, settings_key: str) -> None:
    unsupported_reasons = model_check.get_unsupported_options(current_workspace.get_current_workspace(), spec)
    reasoning_efforts = event_loop.run_blocking(capabilities.get_capabilities(spec)).reasoning_efforts
    reasoning_efforts = DEFAULT_REASONING_EFFORTS if reasoning_efforts is None else reasoning_efforts

    def bind_widget(name: str, value: Any) -> dict[str, Any]:
        is_disabled = name in unsupported_reasons and not (name == "reasoning" and reasoning_efforts)
        return bind_widget_value(f"{settings_key}:{name}", value) | {
            "on_change": _update_setting,
            "args": (settings_key, name),
            "disabled": is_disabled,
        }

    settings = spec.settings
    with st.grid(2, min_column_width=140, width=400):
        for name, (label, input_options) in NUMERIC_SETTINGS.items():
            st.number_input(
                label, value=None, placeholder="Default", **input_options, **bind_widget(name, getattr(settings, name))
            )
        selected_effort = settings.reasoning if settings.reasoning in reasoning_efforts else None
        st.selectbox(
            "Reasoning",
            reasoning_efforts,
            index=None,
            placeholder="Default",
            **bind_widget("reasoning", selected_effort),
        )
        stop_sequences = list(settings.stop or ())
        st.multiselect(
            "Stop at",
            stop_sequences,
            accept_new_options=True,
            placeholder="Any text",
            **bind_widget("stop", stop_sequences),
        )
    st.text_input("Extra body", placeholder='{"top_k": 20}', **bind_widget("extra_body", settings.extra_body or ""))

    for reason in dict.fromkeys(unsupported_reasons.values()):
        if setting_labels := [
            label for name, label in SETTING_LABELS.items() if unsupported_reasons.get(name) == reason
        ]:
            st.caption(f"**{', '.join(setting_labels)}:** {escape_markdown(reason)}", width=400)


def _update_setting(settings_key: str, name: str) -> None:
    values = dict(get_settings(settings_key)) | {name: st.session_state[f"{settings_key}:{name}"]}
    provided_values = {name: value for name, value in values.items() if value is not None}
    try:
        set_settings(settings_key, Settings.validate_user_input(provided_values, "Not changed"))
    except UserError as error:
        SharedState.load().settings_errors_by_key[settings_key] = str(error)
