"""The cards of answers that are still streaming, and the loop that updates them."""

import functools
import time
from collections.abc import Callable, Sequence

import streamlit as st

from components.badges import STATUS_STYLES
from components.compare.answer_content import (
    format_answer_markdown,
    format_card_heading,
    format_card_metrics,
    has_column_templates,
    show_answer_footer,
    show_intermediate_steps,
)
from components.compare.answer_metrics import format_metrics_html
from components.compare.answer_setup import show_answer_setup
from components.compare.page_state import OpenComparison
from components.markdown.escaping import escape_markdown
from components.markdown.streaming import PAINT_DELAY_SECONDS, StreamingText, render_until_done
from components.step_metrics import format_waiting_status
from turnscope.comparison import runner
from turnscope.comparison.job_data import Cell
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run

FINAL_PAINT_DELAY_SECONDS = 0.1  # lets the browser paint the last tokens before the page reruns


def stream_answers(
    comparison: OpenComparison, live_answers: Sequence[LiveAnswer], is_outdated: Callable[[], bool]
) -> None:
    """Update `live_answers` until the job ends or `is_outdated()` is true, then rerun the page. Call it last."""
    worker, job, next_refresh_time = comparison.workspace.worker, comparison.job, 0.0

    def render_frame() -> None:
        nonlocal next_refresh_time
        active_runs_by_key = {run.key: run for run in worker.list_active_runs(job.id)}
        start_time = time.monotonic()
        if start_time >= next_refresh_time and any(
            answer.cell.key not in active_runs_by_key for answer in live_answers
        ):
            comparison.result_index.refresh()
            # Refreshing a large grid is slow, so the interval is proportional to its duration.
            next_refresh_time = start_time + 20 * (time.monotonic() - start_time)
        for answer in live_answers:
            answer.render_text(active_runs_by_key.get(answer.cell.key))
        if any(answer.needs_finalizing() for answer in live_answers):  # paint all columns' text before any footer
            time.sleep(2 * PAINT_DELAY_SECONDS)
        for answer in live_answers:
            answer.render_details()

    def is_text_complete() -> bool:
        return all(answer.is_text_complete() for answer in live_answers)

    # `create_change_waiter` gets no notification from a job that another process is running, so such a job is polled.
    if worker.get_job(job.id, with_data=False) is job or job.status not in ACTIVE_STATUSES:
        render_until_done(
            render_frame,
            lambda: job.status not in ACTIVE_STATUSES or is_outdated(),
            worker.create_change_waiter(),
            is_text_complete,
        )
        time.sleep(FINAL_PAINT_DELAY_SECONDS)
    else:
        render_frame()
        time.sleep(1)
    st.rerun()


class LiveAnswer:
    """The card of a streaming answer. It has a finished card's layout, so nothing shifts on the next rerun."""

    def __init__(self, comparison: OpenComparison, cell: Cell, label: str) -> None:
        self.comparison, self.cell, self._label = comparison, cell, label
        self._run: Run | None = None
        self._heading_placeholder = st.empty()
        self._steps_placeholder = st.empty()
        self._live_text = StreamingText(st.container())
        self._footer_placeholder = st.empty()
        self._rendered_state: object = None
        self._is_finished, self._answer_text = False, ""
        self._finalized_run_ids: set[str] = set()
        self._stop_placeholder, stopped_targets = st.empty(), runner.get_stopped_targets(comparison.job.id)
        self._metrics_placeholder = st.html(format_metrics_html(label, None))
        is_stopped = bool(stopped_targets and {cell, cell.column_index} & stopped_targets)
        self._heading_placeholder.markdown(
            f"**{escape_markdown(label)}** {STATUS_STYLES['stopped' if is_stopped else 'queued'].badge}"
        )
        if stopped_targets is not None and not is_stopped:
            stop_cell = functools.partial(runner.stop_target, comparison.workspace, comparison.job.id, cell)
            self._stop_placeholder.button(
                "Stop", key=f"stop:{cell.key}", icon=":material/stop:", type="tertiary", on_click=stop_cell
            )

    def is_text_complete(self) -> bool:
        steps = self._run.model_steps if self._run else []
        return bool(steps and steps[-1].finish_reason and not steps[-1].calls)

    def needs_finalizing(self) -> bool:
        return bool(self._run and self._is_finished and self._run.id not in self._finalized_run_ids)

    def render_text(self, live_run: Run | None) -> None:
        entry = self.comparison.result_index.cells.get(self.cell)
        if not live_run and entry and not (self._run and self._run.created >= entry.run.created):
            live_run = self.comparison.workspace.worker.get_run(entry.run.id)  # it started and finished between frames
        self._run = run = live_run or self._run
        if run and run.id not in self._finalized_run_ids:
            self._is_finished = run.status not in ACTIVE_STATUSES
            self._answer_text = format_answer_markdown(self.comparison, self.cell, run)
            self._live_text.update(self._answer_text)

    def render_details(self) -> None:
        if not (run := self._run) or run.id in self._finalized_run_ids:
            return
        is_finished, step = self._is_finished, next(reversed(run.model_steps), None)
        reasoning_tail = step.reasoning[-300:] if step and not self._answer_text and not is_finished else ""
        status_text = (
            "" if is_finished else escape_markdown(reasoning_tail) or format_waiting_status(step, run.recorded)
        )
        if (
            current_state := (run.id, is_finished, status_text, len(run.steps), bool(self._answer_text))
        ) != self._rendered_state:
            self._rendered_state = current_state
            self._heading_placeholder.markdown(format_card_heading(self.comparison, self.cell, self._label, run))
            with self._steps_placeholder.container(gap="xsmall"):
                show_answer_setup(run, has_column_templates(self.comparison))
                show_intermediate_steps(
                    self.comparison, self.cell, run, with_reasoning=is_finished or bool(self._answer_text)
                )
            if status_text:
                self._footer_placeholder.caption(
                    f":material/{'psychology' if reasoning_tail else 'hourglass_top'}: {status_text}"
                )
            else:
                self._footer_placeholder.empty()
        if is_finished:
            self._finalized_run_ids.add(run.id)
            self._live_text.finish(self._answer_text)
            self._metrics_placeholder.html(format_card_metrics(self.comparison, self.cell, self._label, run))
            self._stop_placeholder.empty()
            with self._footer_placeholder.container(gap="xsmall"):
                show_answer_footer(run)
