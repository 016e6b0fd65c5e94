"""A run's steps as bars on a shared time axis. The labels beside the bars select a step."""

import time
from collections.abc import Iterator
from html import escape

import streamlit as st

from components.badges import ROLE_STYLES, STATUS_STYLES
from components.inspector.navigation import open_inspector
from components.inspector.page_state import InspectorState, RunVersion
from components.inspector.widgets import COLUMN_WEIGHTS
from components.markdown.escaping import escape_markdown
from components.markdown.streaming import render_until_done
from turnscope import formatting
from turnscope.jobs.worker import Worker
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run, Step, ToolStep

MAX_VISIBLE_ROWS = 4
ROW_HEIGHT_PIXELS = 20  # as in inspector.css
REFRESH_INTERVAL_SECONDS = 0.25
# Each has a class in inspector.css.
PHASE_LABELS = {
    "queued": "Queued or starting",
    "retry": "Failed attempts",
    "loading": "Loading the model",
    "waiting": "To first token",
    "generating": "Generating",
    "tool": "Tool",
    "chain": "Other work",
}
type PhaseInterval = tuple[str, float, float]


def get_run_version(run: Run) -> RunVersion:
    """Return a value that changes whenever a step starts or finishes."""
    return run.status, len(run.steps), sum(step.status in ACTIVE_STATUSES for step in run.steps)


def show_waterfall(worker: Worker, run: Run, selected_index: int, rendered_version: RunVersion) -> None:
    steps = list(run.steps)
    is_scrollable = len(steps) > MAX_VISIBLE_ROWS
    # Decided once, when the run is opened, because a change would scroll the rows under the pointer.
    if f"step:{run.id}" not in st.session_state:
        InspectorState.load().scroll_waterfall_to_end = selected_index >= MAX_VISIBLE_ROWS
    scroll_to_end = InspectorState.load().scroll_waterfall_to_end
    with st.container(key="waterfall", gap=None):
        height = ROW_HEIGHT_PIXELS * MAX_VISIBLE_ROWS + ROW_HEIGHT_PIXELS // 2
        rows_column, legend_column = st.columns(COLUMN_WEIGHTS, vertical_alignment="center")
        rows_container = rows_column.container(
            height=height if is_scrollable else "content", border=False, autoscroll=is_scrollable and scroll_to_end
        )
        label_column, bar_column = rows_container.columns([1, 3], gap="xsmall", wrap=False)
        if steps:
            radio_key = f"step:{run.id}"
            st.session_state[radio_key] = selected_index
            labels = [_format_step_label(step) for step in steps]
            label_column.radio(
                "Step",
                range(len(steps)),
                format_func=lambda index: f"{index + 1}\\. {labels[index]}",
                key=radio_key,
                label_visibility="collapsed",
                width="stretch",
                on_change=lambda: open_inspector(run.id, st.session_state[radio_key]),
            )
            used_phases = {phase for step in steps for phase, _, _ in iter_phase_intervals(step, time.time())}
            used_phases |= {"waiting", "generating"} if run.status in ACTIVE_STATUSES else set()
            legend_items = (
                f'<span><i class="{phase}"></i>{name}</span>'
                for phase, name in PHASE_LABELS.items()
                if phase in used_phases
            )
            idle_note_html = "<span>Idle time is shortened</span>" if len(steps) > 1 else ""
            legend_column.html(f'<div class="legend">{"".join(legend_items)}{idle_note_html}</div>')
        with bar_column:
            if any(active_run is run for active_run in worker.list_active_runs()):
                _show_live_bars(run, steps, selected_index, rendered_version)
            else:
                st.html(_format_bars_html(run, steps, selected_index))


@st.fragment(parallel=True)
def _show_live_bars(run: Run, steps: list[Step], selected_index: int, rendered_version: RunVersion) -> None:
    """Update the bars from a separate thread, in parallel with the page's streaming."""
    placeholder = st.empty()
    render_until_done(
        lambda: placeholder.html(_format_bars_html(run, steps, selected_index)),
        lambda: get_run_version(run) != rendered_version,
        lambda _: time.sleep(REFRESH_INTERVAL_SECONDS),
    )
    st.rerun()


def iter_phase_intervals(step: Step, now: float) -> Iterator[PhaseInterval]:
    """Yield the contiguous phases of `step`, each with its start and end time."""
    step_end_time = step.finished or now
    if not isinstance(step, ModelStep):
        yield step.kind, step.started, step_end_time
        return
    phase_starts = [("queued", step.started)]
    if attempts := step.attempts:
        request_time = attempts[-1].started
        phase_starts += [("retry", attempts[0].started)]
        if attempts[-1].error and attempts[-1].http_status != 200:
            phase_starts += [("retry", request_time)]
        else:
            phase_starts += [("loading", request_time), ("waiting", request_time + step.load_seconds)]
            phase_starts += [
                ("generating", request_time + max(chunk.elapsed_seconds, step.load_seconds))
                for chunk in step.chunks[:1]
            ]
    for (phase, start_time), (_, stop_time) in zip(phase_starts, [*phase_starts[1:], ("", step_end_time)], strict=True):
        if min(stop_time, step_end_time) > start_time:
            yield phase, start_time, min(stop_time, step_end_time)


def compute_time_axis(periods: list[tuple[float, float]]) -> tuple[list[float], float]:
    """Return, for each period, the timestamp at the left edge of the axis; and the axis length in seconds.

    A run in step mode is mostly idle, so each gap between periods is capped at 2% of the total active time.
    """
    max_gap_seconds = sum(end - start for start, end in periods) / 50
    origins = [0.0] * len(periods)
    origin = latest_end = min(periods)[0]
    for (start, end), index in sorted((period, index) for index, period in enumerate(periods)):
        origin += max(start - latest_end - max_gap_seconds, 0)
        origins[index], latest_end = origin, max(latest_end, end)
    return origins, max(latest_end - origin, 1e-6)


def _format_step_label(step: Step) -> str:
    name = step.model.partition(":")[2] if isinstance(step, ModelStep) else step.name
    style = ROLE_STYLES["ai" if isinstance(step, ModelStep) else "tool" if isinstance(step, ToolStep) else "system"]
    icon = ":material/link:" if step.kind == "chain" else style.icon
    return f":{style.color}[{icon}] {escape_markdown(' '.join(name.split())[:80])}"


def _format_bars_html(run: Run, steps: list[Step], selected_index: int) -> str:
    if not steps:
        return "<div></div>"
    last_event_time = max(max(step.started, step.finished or 0) for step in steps)
    now = time.time() if run.status in ACTIVE_STATUSES and not run.recorded else max(last_event_time, run.finished or 0)
    step_intervals = [list(iter_phase_intervals(step, now)) for step in steps]
    origins, axis_seconds = compute_time_axis([(step.started, step.finished or now) for step in steps])
    html_rows = []
    for index, (step, intervals, origin) in enumerate(zip(steps, step_intervals, origins, strict=True)):
        segments_html = "".join(
            f'<i class="{phase}" title="{PHASE_LABELS[phase]}: {formatting.format_duration(stop - start)}" '
            f'style="left:{(start - origin) / axis_seconds:.3%};width:{(stop - start) / axis_seconds:.3%}"></i>'
            for phase, start, stop in intervals
        )
        duration_text = formatting.format_duration(
            (step.finished or now) - step.started if step.status != "interrupted" else None
        )
        html_rows.append(
            f'<div class="row{" selected" if index == selected_index else ""}"><div class="track">{segments_html}</div>'
            f'<span class="time">{duration_text}</span><span class="metrics">{_format_step_metrics(step)}</span></div>'
        )
    return f"<div>{''.join(html_rows)}</div>"


def _format_step_metrics(step: Step) -> str:
    metric_texts = [] if step.status == "ok" else [f"<b>{STATUS_STYLES[step.status].name}</b>"]
    if isinstance(step, ModelStep):
        usage = step.usage
        if usage.output_tokens is not None:
            metric_texts.append(
                f"{formatting.format_count(usage.input_tokens)} in, {formatting.format_count(usage.output_tokens)} out"
            )
        elif step.status == "ok":
            metric_texts.append("tokens unknown")
        elif step.chunks:
            metric_texts.append(f"{len(step.chunks):,} chunks")
        if step.cost is not None:
            metric_texts.append(escape(formatting.format_cost(step.cost)))
    return " · ".join(metric_texts)
