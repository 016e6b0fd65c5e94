"""One user's store, worker, API keys and providers."""

import functools
import os
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from turnscope import paths
from turnscope.errors import UserError
from turnscope.jobs.worker import Worker
from turnscope.models import api_keys, config
from turnscope.models.http_client import is_distinctive_secret
from turnscope.models.model_step import ModelStep
from turnscope.models.providers import PROVIDER_ADAPTERS, get_adapter
from turnscope.models.spec import ModelSpec, Provider, Settings
from turnscope.storage.records import Run
from turnscope.storage.store import Store
from turnscope.workspaces import langsmith_tracing

# Redacting a shorter value, such as a placeholder API key, would also remove ordinary text.
MIN_SECRET_LENGTH = 8


class Workspace:
    """The owner's workspace. In shared mode, visitors get the restricted VisitorWorkspace."""

    is_owner = True

    def __init__(self, data_directory: Path) -> None:
        langsmith_tracing.disable_global_tracing()
        self.data_directory = data_directory
        self.store = Store(data_directory)
        self.keys = api_keys.ApiKeyStore(data_directory / "keys.json")
        self.worker = Worker(self.store, self)

    @property
    def config(self) -> config.Config:
        return config.load_config(self.data_directory)

    def get_providers(self) -> dict[str, Provider]:
        """Return every provider, with its API key if it has one."""
        return {name: self.keys.attach_key(provider) for name, provider in self.config.providers.items()}

    def resolve_model(self, name: str, settings: Settings | None = None, concurrency: int | None = None) -> ModelSpec:
        """Resolve `provider:model` to a callable model spec. All access checks on model names happen here."""
        provider_name, _, model = (part.strip() for part in name.partition(":"))
        providers = self.get_providers()
        if not model:
            raise UserError(f"Invalid model name {name!r}. Use provider:model, such as builtin:smollm2-360m.")
        if not (provider := providers.get(provider_name)):
            raise UserError(f"There is no provider {provider_name!r}. Use {', '.join(providers)}, or add it first.")
        if is_missing_api_key(provider):
            raise UserError(
                f"{provider.name} has no API key. Set {provider.api_key_env}, or enter one on the Models page."
            )
        if provider.key:
            api_keys.validate_key(provider.key)
        if concurrency:
            provider = Provider.validate_user_input(dict(provider) | {"concurrency": concurrency}, "Concurrency")
        return ModelSpec(provider=provider, model=model, settings=settings or Settings())

    def edit_providers(self) -> AbstractContextManager[Any]:
        if not self.is_owner:
            raise UserError("Only the host can change the providers.")
        return config.edit_providers(self.data_directory)

    def list_unused_keys(self) -> list[api_keys.KeyScope]:
        """Return the name and base URL of each saved key that no current provider has."""
        current_owners = {(provider.name, provider.base_url) for provider in self.config.providers.values()}
        return [key_scope for key_scope in self.keys.list_saved_key_scopes() if key_scope not in current_owners]

    def delete_keys_of_removed_providers(self) -> None:
        """Delete each saved key whose provider was removed. The Models page asks about the other unused keys.

        A key is kept if its provider may only be commented out or renamed, or config.toml moved. It is also kept if
        the provider has an adapter's name, since environment variables that are unset now can define that provider.
        """
        for key_scope in self.list_unused_keys():
            if key_scope.name not in PROVIDER_ADAPTERS and config.is_provider_removed(self.data_directory, *key_scope):
                self.keys.delete_key(key_scope)

    def get_secrets(self) -> list[str]:
        """Return every secret that a text could contain, for redaction from exports and traces."""
        environment_secrets = [
            value for name, value in os.environ.items() if name.endswith(("_API_KEY", "TURNSCOPE_PASSWORD"))
        ]
        provider_keys = [
            secret
            for provider in self.get_providers().values()
            for secret in provider.secrets
            if secret == provider.key or is_distinctive_secret(secret)
        ]
        return [secret for secret in [*provider_keys, *environment_secrets] if len(secret) >= MIN_SECRET_LENGTH]

    def get_mcp_servers(self) -> dict[str, Any]:
        """Return the `[mcp.NAME]` tables that this workspace may use."""
        return self.config.mcp

    def get_tavily_key(self) -> str | None:
        return os.environ.get("TAVILY_API_KEY", "").strip() or None

    def get_tracing_config(self) -> langsmith_tracing.TracingConfig | None:
        """Return the trace destination, or None if tracing is disabled."""
        if not (tracing_config := langsmith_tracing.get_environment_config()):
            return None
        is_enabled = self.store.load_items("preference").get("tracing", langsmith_tracing.is_enabled_by_default())
        return tracing_config if is_enabled else None

    def set_tracing_enabled(self, is_enabled: bool) -> None:
        """Save the tracing preference, which overrides the environment variables."""
        self.store.save_item("preference", "tracing", is_enabled)

    # ExecutionPolicy methods, called by the worker

    def check_quota(self) -> None:
        """Raise UserError if no further run or job may start. The owner has no quota."""

    def trace_run(self, run: Run) -> AbstractContextManager[None]:
        return langsmith_tracing.trace_run(run, None if run.recorded else self.get_tracing_config(), self.get_secrets)

    def acquire_call_slot(self, run: Run, spec: ModelSpec, step: ModelStep | None) -> AbstractAsyncContextManager[None]:
        """Return the context that encloses each model call. `step` is None for an embeddings call."""
        return nullcontext()

    def record_call_cost(self, spec: ModelSpec, step: ModelStep) -> None:
        """Record the cost of a finished model call. The owner's spending is not tracked."""


def is_missing_api_key(provider: Provider) -> bool:
    """Return whether `provider` is a hosted service that requires an API key and has none."""
    default_variable = get_adapter(provider).key_env
    return not provider.key and bool(default_variable) and provider.api_key_env == default_variable


def get_owner_workspace() -> Workspace:
    """Return the owner's workspace in the configured data directory."""
    return _open_workspace(paths.get_data_directory())


@functools.cache
def _open_workspace(data_directory: Path) -> Workspace:
    workspace = Workspace(data_directory)
    with suppress(UserError, OSError):  # an unreadable file is reported when a provider is first used
        workspace.delete_keys_of_removed_providers()
    return workspace
