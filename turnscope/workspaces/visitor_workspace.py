"""Shared mode: a private workspace for each browser, with password-protected access to the host's providers."""

import asyncio
import hashlib
import hmac
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from turnscope.errors import UserError
from turnscope.models import api_keys, config
from turnscope.models.builtin import catalog
from turnscope.models.model_step import ModelStep
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.models.spec import ModelSpec, Provider, Settings
from turnscope.storage.records import Run
from turnscope.workspaces import spending_limit
from turnscope.workspaces.workspace import Workspace

MAX_VISITOR_FAILED_LOGINS_PER_MINUTE = 5
# A client can always request a new cookie, so there is also a limit across all visitors.
MAX_TOTAL_FAILED_LOGINS_PER_MINUTE = 30
MAX_ACTIVE_JOBS = 4
IDLE_TIMEOUT_SECONDS = 30 * 60
THROTTLED_KINDS = ("extract", "compare", "check")


class SlidingWindowCounter:
    """Counts the events of the last 60 seconds."""

    def __init__(self) -> None:
        self._timestamps: deque[float] = deque()

    def record_event(self) -> None:
        self._timestamps.append(time.monotonic())

    def get_wait_seconds(self, limit: int) -> float:
        """Return the seconds until one more event would be within `limit`."""
        while self._timestamps and self._timestamps[0] < time.monotonic() - 60:
            self._timestamps.popleft()
        return self._timestamps[-limit] + 60 - time.monotonic() if len(self._timestamps) >= limit else 0


_failed_logins = SlidingWindowCounter()
_login_lock = threading.Lock()


def get_host_password() -> bytes:
    return os.environ.get("TURNSCOPE_PASSWORD", "").encode(errors="replace")


class VisitorWorkspace(Workspace):
    is_owner = False

    def __init__(self, data_directory: Path, host: Workspace) -> None:
        super().__init__(data_directory)
        self.keys = api_keys.ApiKeyStore(None)
        self.last_access_time = time.monotonic()
        self._host_workspace = host
        self._entered_password = b""
        self._failed_logins, self._recent_calls = SlidingWindowCounter(), SlidingWindowCounter()
        self._call_semaphore = asyncio.Semaphore(self.config.limits.concurrency)

    @property
    def config(self) -> config.Config:
        return self._host_workspace.config

    @property
    def is_unlocked(self) -> bool:
        return bool(get_host_password()) and hmac.compare_digest(self._entered_password, get_host_password())

    def unlock(self, password: str) -> None:
        with _login_lock:
            if wait_seconds := max(
                self._failed_logins.get_wait_seconds(MAX_VISITOR_FAILED_LOGINS_PER_MINUTE),
                _failed_logins.get_wait_seconds(MAX_TOTAL_FAILED_LOGINS_PER_MINUTE),
            ):
                raise UserError(
                    f"Login is blocked after too many wrong passwords. Try again in {wait_seconds + 1:.0f} s."
                )
            self._entered_password = password.encode(errors="replace")
            if not self.is_unlocked:
                self._failed_logins.record_event()
                _failed_logins.record_event()
                raise UserError("Incorrect password. Ask the host for it.")

    def get_visitor_providers(self) -> dict[str, Provider]:
        """Return the hosted providers at their public base URLs, with the API keys that this visitor entered."""
        vendor_adapters = {
            name: adapter for name, adapter in PROVIDER_ADAPTERS.items() if adapter.key_env and adapter.base_url
        }
        return {
            name: self.keys.attach_key(
                Provider(name=name, kind=name, base_url=adapter.base_url, api_key_env=adapter.key_env)
            )
            for name, adapter in vendor_adapters.items()
        }

    def get_providers(self) -> dict[str, Provider]:
        visitor_providers = self.get_visitor_providers()
        return (
            visitor_providers
            | (self._host_workspace.get_providers() if self.is_unlocked else {})
            | {name: provider for name, provider in visitor_providers.items() if provider.key}
        )

    def resolve_model(self, name: str, settings: Settings | None = None, concurrency: int | None = None) -> ModelSpec:
        provider_name, _, model = (part.strip() for part in name.partition(":"))
        provider = self.get_providers().get(provider_name)
        if not self.is_unlocked and not (provider and provider.key):
            advice = "Enter the host's password, or set" if get_host_password() else "Set"
            raise UserError(f"Model {name} is locked. {advice} your own API key on the Models page.")
        if provider and provider.kind == "builtin" and model not in list_downloaded_builtin_models():
            raise UserError(f"{model} is not downloaded, and visitors cannot download models. Choose another model.")
        return super().resolve_model(name, settings)

    def get_secrets(self) -> list[str]:
        # Redacting the host's secrets for a locked visitor would let an export confirm a guessed secret.
        return [
            *(self._host_workspace.get_secrets() if self.is_unlocked else ()),
            *(provider.key for provider in self.get_visitor_providers().values() if provider.key),
        ]

    def get_mcp_servers(self) -> dict[str, Any]:
        return self._host_workspace.get_mcp_servers() if self.is_unlocked else {}

    def get_tavily_key(self) -> str | None:
        return self._host_workspace.get_tavily_key() if self.is_unlocked else None

    def get_tracing_config(self) -> None:
        """Return None: a visitor's messages are never sent to the host's LangSmith project."""

    def check_quota(self) -> None:
        limits = self.config.limits
        if self.worker.active_job_count >= MAX_ACTIVE_JOBS:
            raise UserError(f"Limit of {MAX_ACTIVE_JOBS} active jobs reached. Wait for one to finish, or stop one.")
        if self.store.database.get_size_bytes() > limits.storage_mb * 2**20:
            raise UserError(f"Storage limit of {limits.storage_mb} MB exceeded. Delete runs on the History page.")

    @asynccontextmanager
    async def acquire_call_slot(self, run: Run, spec: ModelSpec, step: ModelStep | None) -> AsyncIterator[None]:
        async with self._call_semaphore:
            limits = self.config.limits
            while wait_seconds := self._recent_calls.get_wait_seconds(limits.calls_per_minute):
                if run.kind not in THROTTLED_KINDS:  # a batch waits for the rate limit instead of failing
                    raise UserError(
                        f"Rate limit of {limits.calls_per_minute} calls per minute reached. "
                        f"Try again in {wait_seconds + 1:.0f} s."
                    )
                await asyncio.sleep(wait_seconds)
            max_cost = None
            if self._uses_host_provider(spec):
                if not self.is_unlocked:
                    raise UserError("The host's models need the host's password. Enter it on the Models page.")
                if spec.settings.extra_body:
                    raise UserError("An extra body cannot be sent to the host's providers. Clear it in Settings.")
                max_cost = limits.spending_usd
            self._recent_calls.record_event()
            async with spending_limit.reserve_budget(max_cost, self._host_workspace.store, spec, step):
                yield

    def record_call_cost(self, spec: ModelSpec, step: ModelStep) -> None:
        if self._uses_host_provider(spec):
            spending_limit.record_cost(self._host_workspace.store, spec, step)

    def _uses_host_provider(self, spec: ModelSpec) -> bool:
        return not spec.provider.key or spec.provider not in self.get_visitor_providers().values()


def list_downloaded_builtin_models() -> list[str]:
    return [*catalog.list_downloaded_models(), *filter(catalog.is_downloaded, [catalog.EMBEDDING_MODEL.name])]


_open_workspaces: dict[Path, VisitorWorkspace] = {}
_open_workspaces_lock = threading.Lock()


def get_visitor_workspace(host: Workspace, token: str) -> VisitorWorkspace:
    """Return the workspace of the session `token`. Each has a separate database, which isolates the visitors."""
    data_directory = host.data_directory / "visitors" / hashlib.sha256(token.encode()).hexdigest()[:32]
    with _open_workspaces_lock:
        if data_directory not in _open_workspaces:
            _evict_idle_workspace(host.config.limits.visitors)
            _open_workspaces[data_directory] = VisitorWorkspace(data_directory, host)
        _open_workspaces[data_directory].last_access_time = time.monotonic()
        return _open_workspaces[data_directory]


def _evict_idle_workspace(max_visitors: int) -> None:
    if len(_open_workspaces) < max_visitors:
        return
    idle_workspaces = [
        workspace
        for workspace in _open_workspaces.values()
        if time.monotonic() - workspace.last_access_time > IDLE_TIMEOUT_SECONDS
        and not workspace.worker.active_job_count
    ]
    if not idle_workspaces:
        raise UserError(f"Limit of {max_visitors} visitors reached. Try again later.")
    oldest_workspace = min(idle_workspaces, key=lambda workspace: workspace.last_access_time)
    del _open_workspaces[oldest_workspace.data_directory]
    oldest_workspace.store.database.close()
