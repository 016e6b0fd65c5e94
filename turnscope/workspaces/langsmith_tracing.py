"""LangSmith tracing, enabled by its standard environment variables or by the saved preference."""

import atexit
import functools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

lazy from langsmith import Client, RunTree
lazy from langsmith.run_helpers import trace, tracing_context

from turnscope.lazy_packages import import_with_deferred_models
from turnscope.models import http_client
from turnscope.storage.records import Run, ToolStep

VARIABLE_PREFIXES = ("LANGSMITH_", "LANGCHAIN_")
TRACING_VARIABLES = ("TRACING_V2", "TRACING")
FLUSH_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class TracingConfig:
    endpoint: str
    project: str
    api_key: str = field(repr=False)


_failing_configs: set[TracingConfig] = set()
_secrets: set[str] = set()


def _get_environment_variable(*names: str) -> str:
    values = (os.environ.get(prefix + name, "").strip() for name in names for prefix in VARIABLE_PREFIXES)
    return next(filter(None, values), "")


def disable_global_tracing() -> None:
    """Rename the variables that enable tracing, because LangChain would also apply them outside any run."""
    if default_value := _get_environment_variable(*TRACING_VARIABLES):
        os.environ["LANGSMITH_TRACING_BY_DEFAULT"] = default_value
        for name in (prefix + suffix for prefix in VARIABLE_PREFIXES for suffix in TRACING_VARIABLES):
            os.environ.pop(name, None)


def get_environment_config() -> TracingConfig | None:
    """Return the trace destination, or None. An API key is required unless a custom endpoint is set."""
    disable_global_tracing()
    api_key, endpoint = _get_environment_variable("API_KEY"), _get_environment_variable("ENDPOINT")
    if not api_key and not endpoint:
        return None
    return TracingConfig(
        endpoint or "https://api.smith.langchain.com", _get_environment_variable("PROJECT") or "turnscope", api_key
    )


def is_enabled_by_default() -> bool:
    return _get_environment_variable(*TRACING_VARIABLES, "TRACING_BY_DEFAULT").lower() == "true"


def is_failing(config: TracingConfig) -> bool:
    """Return whether sending a trace has failed since the latest run started."""
    return config in _failing_configs


@functools.cache
def get_client(config: TracingConfig) -> Client:
    """Return the cached client. Creating one contacts the endpoint, so call this only when tracing is enabled."""
    client = Client(
        api_url=config.endpoint,
        api_key=config.api_key or None,
        omit_traced_runtime_info=True,  # the runtime info would include every LANGSMITH_* variable
        anonymizer=_redact_secrets,
        tracing_error_callback=lambda error: _failing_configs.add(config),
    )
    atexit.register(client.flush, FLUSH_TIMEOUT_SECONDS)
    return client


def _redact_secrets(value: Any) -> Any:
    """Redact API keys, which a prompt, a tool result or an error may contain."""
    if isinstance(value, dict):
        return {name: _redact_secrets(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redact_secrets(item) for item in value]
    return functools.reduce(http_client.mask_key, tuple(_secrets), value) if isinstance(value, str) else value


@contextmanager
def trace_run(run: Run, config: TracingConfig | None, get_secrets: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Record the LangChain calls in the block as one trace with secrets redacted, or none if `config` is None."""
    if config is None:
        import_with_deferred_models("langsmith.run_helpers")  # LangChain needs it for every call
        with tracing_context(enabled=False, parent=False):  # looking for a parent imports most of LangSmith
            yield
        return
    _failing_configs.discard(config)
    _secrets.update(get_secrets(), [config.api_key])
    metadata = {"turnscope_run": run.id, "turnscope_job": run.job}
    start_time = time.time()
    with (
        tracing_context(enabled=True, client=get_client(config), project_name=config.project, metadata=metadata),
        trace(f"Turnscope {run.kind}", inputs={"title": run.title}) as root_span,
    ):
        try:
            yield
        finally:
            _add_tool_spans(
                root_span, [step for step in run.steps if isinstance(step, ToolStep) and step.started >= start_time]
            )
        root_span.add_outputs({"text": run.model_steps[-1].text if run.model_steps else ""})


def _add_tool_spans(root_span: RunTree, steps: list[ToolStep]) -> None:
    """Add spans for the manual tool loop, whose tool calls bypass LangChain's tracing."""
    traced_names = _get_tool_span_names(root_span)
    for step in (step for step in steps if step.name not in traced_names):
        root_span.create_child(
            step.name,
            "tool",
            inputs={"args": step.args},
            outputs={"content": step.content},
            error=step.error,
            start_time=datetime.fromtimestamp(step.started, UTC),
            end_time=datetime.fromtimestamp(step.finished or time.time(), UTC),
        ).post()


def _get_tool_span_names(span: RunTree) -> set[str]:
    return {span.name} if span.run_type == "tool" else set[str]().union(*map(_get_tool_span_names, span.child_runs))
