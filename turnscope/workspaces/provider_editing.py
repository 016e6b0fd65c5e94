"""Adds, updates and deletes the providers in a workspace's config.toml."""

from typing import Any, Literal

from turnscope.errors import UserError
from turnscope.models import api_keys, config
from turnscope.models.custom_headers import PUBLIC_TEMPLATE_PATTERN
from turnscope.models.http_client import KEY_MASK
from turnscope.models.spec import Provider
from turnscope.workspaces.workspace import Workspace

type Credential = Literal["key", "headers"]


def add_provider(
    workspace: Workspace, name: str, fields: dict[str, Any], api_key: str = "", *, save_key: bool = False
) -> None:
    """Write `fields` as the table `[providers.NAME]`. `api_key` stays in memory unless `save_key` is set."""
    if not name:
        raise UserError("Give the provider a name. Its models will be called name:model.")
    if name in workspace.config.configured_names or name == "builtin":
        raise UserError(f"There is already a provider called {name}. Edit it, or choose another name.")
    if api_key:
        api_keys.validate_key(api_key)
    _write_fields(workspace, name, fields)
    if api_key:
        workspace.keys.set_key(workspace.config.providers[name], api_key, save_key)


def list_affected_credentials(workspace: Workspace, provider: Provider, fields: dict[str, Any]) -> list[Credential]:
    """Return the credentials that were set for the provider's base URL, if `fields` changes that URL."""
    base_url = _parse_new_base_url(provider, fields)
    credentials: list[Credential] = []
    _, key_source = workspace.keys.find_key(provider) or (None, None)
    if base_url != provider.base_url and key_source in ("memory", "saved"):
        credentials.append("key")
    if config.get_origin(base_url) != config.get_origin(provider.base_url) and _get_unchanged_header_names(
        provider, fields
    ):
        credentials.append("headers")
    return credentials


def update_provider(
    workspace: Workspace, provider: Provider, fields: dict[str, Any], *, keep_credentials: bool | None = None
) -> None:
    """Write `fields` to the provider's table. An empty value removes its field.

    If there are affected credentials, `keep_credentials` must say whether they move to the new URL or are deleted.
    If the origin of `base_url` changes and `api_key_env` does not, `api_key_env` is removed: the key in that variable
    was meant for the old origin, and must not be sent to the new one.
    """
    credentials = list_affected_credentials(workspace, provider, fields)
    if credentials and keep_credentials is None:
        raise UserError(f"Choose whether {provider.name} keeps its {' and '.join(credentials)} at the new base URL.")
    origin_changed = config.get_origin(_parse_new_base_url(provider, fields)) != config.get_origin(provider.base_url)
    if origin_changed and fields.get("api_key_env", provider.api_key_env) == provider.api_key_env:
        fields = fields | {"api_key_env": None}
    if "headers" in credentials and not keep_credentials:
        unchanged_names = _get_unchanged_header_names(provider, fields)
        headers = {name: value for name, value in fields.get("headers", {}).items() if name not in unchanged_names}
        fields = fields | {"headers": headers}
    _write_fields(workspace, provider.name, fields)
    if "key" in credentials and keep_credentials:
        workspace.keys.move_key(provider, workspace.config.providers[provider.name])
    elif "key" in credentials:
        workspace.keys.delete_key(provider)


def delete_provider(workspace: Workspace, provider: Provider) -> None:
    """Remove the provider's table and its API keys, including those saved for its earlier base URLs."""
    with workspace.edit_providers() as providers:
        del providers[provider.name]
    workspace.keys.delete_key(provider)
    for key_scope in workspace.list_unused_keys():
        if key_scope.name == provider.name:
            workspace.keys.delete_key(key_scope)


def format_header_lines(provider: Provider) -> str:
    """Return one `Name: value` line for each custom header. A value that may hold a secret is masked."""
    return "\n".join(
        f"{name}: {value if PUBLIC_TEMPLATE_PATTERN.fullmatch(value) else KEY_MASK}" for name, value in provider.headers
    )


def parse_header_lines(text: str, provider: Provider) -> dict[str, str]:
    """Invert `format_header_lines`. A value that is still masked keeps the one that `provider` has."""
    headers = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        name, _, value = (part.strip() for part in line.partition(":"))
        headers[name] = dict(provider.headers).get(name, "") if value == KEY_MASK else value
        if not headers[name]:
            raise UserError(f"Line {line_number} of Headers has no value. Write it as Name: value.")
    return headers


def _parse_new_base_url(provider: Provider, fields: dict[str, Any]) -> str:
    """Return the base URL that `provider` would have after the update, in its normalized form."""
    values = {"kind": provider.kind, "preset": provider.preset, "base_url": fields.get("base_url", provider.base_url)}
    return config.parse_provider(provider.name, {name: value for name, value in values.items() if value}).base_url


def _get_unchanged_header_names(provider: Provider, fields: dict[str, Any]) -> set[str]:
    headers = dict(fields.get("headers", provider.headers))
    return {name for name, value in provider.headers if headers.get(name) == value}


def _write_fields(workspace: Workspace, name: str, fields: dict[str, Any]) -> None:
    with workspace.edit_providers() as providers:
        table = providers.setdefault(name, {})
        for field_name, value in fields.items():
            if value:
                table[field_name] = value
            else:
                table.pop(field_name, None)
