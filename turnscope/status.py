"""Statuses of jobs, runs and steps. The values are stored, and appear in command output."""

from typing import Literal

TerminalStatus = Literal["ok", "cut_off", "empty", "refused", "step_limit", "stopped", "error"]
Status = Literal["queued", "running", "paused", "interrupted"] | TerminalStatus
ACTIVE_STATUSES: tuple[Status, ...] = ("queued", "running")
