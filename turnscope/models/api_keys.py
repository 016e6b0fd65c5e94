"""API keys, each bound to the provider name and base URL that it was set for."""

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import SecretStr

from turnscope.errors import UserError
from turnscope.models.spec import Provider
from turnscope.paths import write_private_file

type KeySource = Literal["memory", "saved", "environment"]


class KeyScope(NamedTuple):
    """The provider name and base URL that a key was set for."""

    name: str
    base_url: str


class ApiKeyStore:
    """Finds a key in memory, then in the file at `path`, then in the environment. With no `path`, only in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._memory_keys: dict[str, str] = {}

    def find_key(self, provider: Provider) -> tuple[str, KeySource] | None:
        if key := self._memory_keys.get(_get_key_id(provider)):
            return key, "memory"
        if key := self._read_saved_keys().get(_get_key_id(provider)):
            return key, "saved"
        if self._path and (key := os.environ.get(provider.api_key_env or "", "").strip()):
            return key, "environment"
        return None

    def attach_key(self, provider: Provider) -> Provider:
        """Return `provider` with its `api_key` set, if there is a key for it."""
        key, _ = self.find_key(provider) or (None, None)
        return provider.model_copy(update={"api_key": SecretStr(key)}) if key else provider

    def set_key(self, provider: Provider, key: str, save: bool = False) -> None:
        validate_key(key := key.strip())
        if save:
            self._write_saved_keys(self._read_saved_keys() | {_get_key_id(provider): key})
            self._memory_keys.pop(_get_key_id(provider), None)
        else:
            self._memory_keys[_get_key_id(provider)] = key

    def list_saved_key_scopes(self) -> list[KeyScope]:
        return [KeyScope(*key_id.partition(" ")[::2]) for key_id in self._read_saved_keys()]

    def move_key(self, source: Provider | KeyScope, target: Provider) -> None:
        """Bind the typed and the saved key of `source` to `target` instead."""
        source_id, target_id, saved_keys = _get_key_id(source), _get_key_id(target), self._read_saved_keys()
        if source_id in saved_keys:
            saved_keys[target_id] = saved_keys.pop(source_id)
            self._write_saved_keys(saved_keys)
        if source_id in self._memory_keys:
            self._memory_keys[target_id] = self._memory_keys.pop(source_id)

    def delete_key(self, provider: Provider | KeyScope) -> None:
        self._memory_keys.pop(_get_key_id(provider), None)
        saved_keys = self._read_saved_keys()
        if saved_keys.pop(_get_key_id(provider), None) is not None:
            self._write_saved_keys(saved_keys)

    def _read_saved_keys(self) -> dict[str, str]:
        if not self._path or not self._path.exists():
            return {}
        try:
            return dict(json.loads(self._path.read_bytes()))
        except ValueError, TypeError, OSError:
            raise UserError(f"{self._path} cannot be read. Delete it and set the API keys again.") from None

    def _write_saved_keys(self, keys: dict[str, str]) -> None:
        if not self._path:
            raise UserError("API keys cannot be saved in this workspace. They are kept in memory, for you alone.")
        write_private_file(self._path, json.dumps(keys, indent=2))


def validate_key(key: str) -> None:
    if not key or not key.isascii() or not key.isprintable():
        raise UserError("The API key is empty, or has a line break or a non-ASCII character. Copy it again.")


def _get_key_id(provider: Provider | KeyScope) -> str:
    return f"{provider.name} {provider.base_url}"
