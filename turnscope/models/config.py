"""Reads and edits config.toml, and supplies the default providers that need no entry in it."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field
lazy import tomlkit
lazy from filelock import FileLock

from turnscope.base_model import FrozenModel
from turnscope.errors import UserError
from turnscope.models.providers import PRESET_ADAPTERS, PROVIDER_ADAPTERS
from turnscope.models.spec import Provider
from turnscope.paths import write_private_file

TOP_LEVEL_TYPES = {"providers": dict, "shared": bool, "mcp": dict, "python": dict, "limits": dict}


class VisitorLimits(FrozenModel):
    """Quotas for each visitor to a shared app. `visitors` and `spending_usd` apply to all visitors together."""

    calls_per_minute: int = Field(default=120, ge=1)
    concurrency: int = Field(default=4, ge=1)
    upload_mb: int = Field(default=20, ge=1)
    storage_mb: int = Field(default=500, ge=1)
    visitors: int = Field(default=200, ge=1)
    spending_usd: float | None = Field(default=None, ge=0)


@dataclass(frozen=True)
class Config:
    """`providers` has the configured providers, then the default ones. None of them has its API key attached."""

    providers: dict[str, Provider]
    configured_names: frozenset[str] = frozenset()
    shared: bool = False
    mcp: dict[str, Any] = field(default_factory=dict)
    python: dict[str, Any] = field(default_factory=dict)
    limits: VisitorLimits = field(default_factory=VisitorLimits)


def load_config(data_directory: Path) -> Config:
    path = data_directory / "config.toml"
    try:
        document = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (ValueError, OSError) as error:
        raise UserError(f"{path} cannot be read: {error}. Correct it and try again.") from None
    for name, value in document.items():
        if not isinstance(value, TOP_LEVEL_TYPES.get(name, ())):
            raise UserError(
                f"{path}: `{name}` is unknown or of the wrong type. The keys are: {', '.join(TOP_LEVEL_TYPES)}."
            )
    configured_providers = {name: parse_provider(name, table) for name, table in document.pop("providers", {}).items()}
    default_providers = {
        kind: provider
        for kind in PROVIDER_ADAPTERS
        if kind not in configured_providers and (provider := _build_default_provider(kind))
    }
    limits = VisitorLimits.validate_user_input(document.pop("limits", {}), f"{path}, [limits]")
    return Config(configured_providers | default_providers, frozenset(configured_providers), limits=limits, **document)


def parse_provider(name: str, table: Any) -> Provider:
    """Validate one `[providers.NAME]` table, and apply the defaults of its `preset` or `kind`."""
    error_prefix = f"Provider {name}"
    if not isinstance(table, dict):
        raise UserError(f"{error_prefix}: write it as a table, [providers.{name}].")
    if "api_key" in table:
        raise UserError(f"{error_prefix}: config.toml cannot hold api_key. Name a variable with api_key_env.")
    kind = str(table.get("kind", "compatible" if "preset" in table else name)).lower()
    if not (adapter := PROVIDER_ADAPTERS.get(kind)):
        raise UserError(f"{error_prefix}: kind must be one of {', '.join(PROVIDER_ADAPTERS)}.")
    default_url = _get_default_url(kind)
    if "preset" in table:
        table = table | {"preset": re.sub(r"[\W_]", "", str(table["preset"]).lower())}  # "llama.cpp" is "llamacpp"
        if kind != "compatible" or not (adapter := PRESET_ADAPTERS.get(table["preset"])):
            raise UserError(
                f'{error_prefix}: preset must be one of {", ".join(PRESET_ADAPTERS)}, with kind = "compatible".'
            )
        default_url = adapter.base_url
    values = {"base_url": adapter.base_url} | table | {"name": name, "kind": kind}
    if isinstance(prices := table.get("prices"), dict) and all(isinstance(price, dict) for price in prices.values()):
        values["prices"] = [{"model": model, **price} for model, price in prices.items()]
    provider = Provider.validate_user_input(values, error_prefix)
    if not provider.base_url and not adapter.list_local_models:
        raise UserError(f"{error_prefix}: base_url is missing.")
    # The API key in the vendor's default environment variable is sent only to the vendor's default origin.
    if not provider.api_key_env and adapter.key_env and get_origin(provider.base_url) == get_origin(default_url):
        key_variable_names = filter(None, (adapter.key_env, adapter.alternative_key_env))
        key_env = next((name for name in key_variable_names if os.environ.get(name, "").strip()), adapter.key_env)
        return provider.model_copy(update={"api_key_env": key_env})
    return provider


def is_provider_removed(data_directory: Path, name: str, base_url: str) -> bool:
    """Return whether config.toml exists and has neither `name` nor `base_url`, even in a comment."""
    path = data_directory / "config.toml"
    if not path.exists():
        return False
    text = path.read_text("utf-8-sig")
    providers = load_config(data_directory).providers.values()
    is_url_in_use = base_url in text or any(provider.base_url == base_url for provider in providers)
    return not is_url_in_use and not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)


def get_origin(url: str) -> tuple[str, str]:
    url_parts = urlsplit(url)
    return url_parts.scheme, url_parts.netloc.lower()


def _get_default_url(kind: str) -> str:
    return normalize_base_url(kind, os.environ.get(PROVIDER_ADAPTERS[kind].url_env or "", "").strip())


def normalize_base_url(kind: str, url: str) -> str:
    """Convert the value of a base URL variable to a complete URL. An empty value means the vendor's."""
    adapter = PROVIDER_ADAPTERS[kind]
    if url and "://" not in url:  # OLLAMA_HOST is usually a bare host, with or without a port
        default_url_parts = urlsplit(adapter.base_url)
        url = f"{default_url_parts.scheme or 'https'}://{url}" + (
            f":{default_url_parts.port}" if default_url_parts.port and ":" not in url else ""
        )
    return url.replace("//0.0.0.0", "//127.0.0.1") or adapter.base_url


def _build_default_provider(kind: str) -> Provider | None:
    base_url = _get_default_url(kind)
    try:
        return parse_provider(kind, {"base_url": base_url})
    except UserError:
        return None  # this kind has no default base URL


@contextmanager
def edit_providers(data_directory: Path) -> Iterator[Any]:
    """Yield the `providers` table to edit in place, then validate and save it, preserving comments and layout."""
    path = data_directory / "config.toml"
    with FileLock(data_directory / "config.lock"):
        load_config(data_directory)
        document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
        providers = document.setdefault("providers", tomlkit.table(is_super_table=True))
        yield providers
        for name, table in providers.unwrap().items():
            parse_provider(name, table)
        write_private_file(path, tomlkit.dumps(document))
