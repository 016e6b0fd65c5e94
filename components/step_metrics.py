"""The status and metrics shown under a reply. There are no widgets."""

from html import escape

import streamlit as st

from components.badges import STATUS_STYLES
from components.markdown.escaping import escape_markdown
from turnscope import formatting
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import ModelStep
from turnscope.storage.records import RunSummary, Step

MAX_ERROR_CHARACTERS = 2_000
STATUS_DESCRIPTIONS = {
    "cut_off": "The reply ended before the model had finished.",
    "empty": "The model answered with nothing.",
    "refused": "The model or its provider declined to answer.",
    "step_limit": "The model was still calling tools when it reached the step limit.",
    "stopped": "What had arrived is kept.",
    "interrupted": "Turnscope was closed while this was running.",
    "error": "No reason was given.",
}


def show_terminal_status(record: Step | RunSummary) -> None:
    """Show the terminal status of a step or run, unless it succeeded or is still active."""
    if record.status not in STATUS_DESCRIPTIONS:
        return
    style = STATUS_STYLES[record.status]
    if record.status == "stopped":
        error_prefix = f"{escape_markdown(record.error)} " if isinstance(record, ModelStep) and record.error else ""
        st.markdown(f"{style.badge} :small[:gray[{error_prefix}{STATUS_DESCRIPTIONS['stopped']}]]")
    else:
        reason = record.error or STATUS_DESCRIPTIONS[record.status]
        show_alert = st.error if record.status == "error" else st.warning
        show_alert(f"**{style.name}.** {escape_markdown(reason[:MAX_ERROR_CHARACTERS])}", icon=style.icon)


def show_step_metrics(step: ModelStep, metrics: dict[str, str] | None = None) -> None:
    """Show `metrics`, by default all of the step's, and a line for each ignored or adjusted option."""
    show_metrics(format_step_metrics(step) if metrics is None else metrics)
    lines = [
        f":orange[:material/warning:] {escape_markdown(f'{name} was ignored: {reason}')}"
        for name, reason in step.ignored_options.items()
    ]
    lines += [f":material/info: {escape_markdown(adjustment.message)}" for adjustment in step.adjustments]
    if lines:
        st.caption("  \n".join(lines))


def show_metrics(metrics: dict[str, str]) -> None:
    """Show each plain-text value under its label, in a row that wraps."""
    items_html = "".join(
        f"<div><dt>{escape(label)}</dt><dd>{escape(value)}</dd></div>" for label, value in metrics.items()
    )
    st.html(replace_surrogates(f'<dl class="metric-row">{items_html}</dl>'))


def format_step_metrics(step: ModelStep, with_speed_and_cost: bool = True) -> dict[str, str]:
    """Return the metrics of one model call by label, as plain text."""
    metrics = {}
    if with_speed_and_cost and step.first_token_seconds is not None:
        metrics["First token"] = formatting.format_duration(step.first_token_seconds)
    if with_speed_and_cost and step.tokens_per_second:
        metrics["Tokens/s"] = formatting.format_count(step.tokens_per_second)
    if step.attempts and step.attempts[-1].http_status == 200 and step.finished:
        metrics["Tokens"] = format_token_usage(step)
        if with_speed_and_cost:
            metrics["Cost"] = formatting.format_cost(step.cost)
    if step.context_size and step.usage.input_tokens is not None:
        used_tokens = step.usage.input_tokens + (step.usage.output_tokens or 0)
        percentage = "<1%" if used_tokens < step.context_size / 100 else f"{used_tokens / step.context_size:.0%}"
        metrics["Context"] = f"{percentage} of {formatting.format_count(step.context_size)}"
    if (retry_count := len(step.attempts) - 1) > 0:
        metrics["Retries"] = str(retry_count)
    return metrics | {"Model": format_model_name(step)}


def format_model_name(step: ModelStep) -> str:
    """Return the requested model name, with the name that the server reported if it differs."""
    served_model = step.served_model
    return (
        f"{step.model} (served as {served_model[:100]})"
        if served_model and served_model != step.model.partition(":")[2]
        else step.model
    )


def format_token_usage(step: ModelStep) -> str:
    usage = step.usage
    if usage.input_tokens is None and usage.output_tokens is None:
        return formatting.UNKNOWN
    cache_counts = {"cached": usage.cached_tokens, "written to cache": usage.cache_write_tokens}
    cache_texts = [f"{formatting.format_count(count)} {label}" for label, count in cache_counts.items() if count]
    cache_suffix = f" ({', '.join(cache_texts)})" if cache_texts else ""
    reasoning_suffix = (
        f" ({formatting.format_count(usage.reasoning_tokens)} reasoning)" if usage.reasoning_tokens else ""
    )
    input_count_text, output_count_text = map(formatting.format_count, (usage.input_tokens, usage.output_tokens))
    return f"{input_count_text} in{cache_suffix}, {output_count_text} out{reasoning_suffix}"


def format_waiting_status(step: ModelStep | None, is_recorded: bool = False) -> str:
    """Return Markdown that explains the wait for the first token, or "" after that token or the end of the call."""
    if step is None:
        return "The recording waits for the next step." if is_recorded else "Getting the model ready…"
    if step.chunks or step.finished:
        return ""
    if step.status == "queued":
        return "Waiting for its turn with this provider…"
    if not step.attempts:
        return "Getting the model ready…"
    attempt = step.attempts[-1]
    if attempt.retry_delay_seconds is not None:
        error_message = escape_markdown((attempt.error or "The request failed.")[:300])
        return f"{error_message} Trying again after {formatting.format_duration(attempt.retry_delay_seconds)}…"
    attempt_suffix = f" (attempt {len(step.attempts)})" if len(step.attempts) > 1 else ""
    return f"Waiting for the first token{attempt_suffix}…"
