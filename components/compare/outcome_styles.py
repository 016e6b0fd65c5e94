"""The badge of each cell outcome, and of each change against a baseline."""

from collections import Counter

from components.badges import BadgeStyle
from turnscope.comparison.baseline import Change
from turnscope.comparison.job_data import Outcome
from turnscope.comparison.result_index import CellEntry

OUTCOME_STYLES: dict[Outcome, BadgeStyle] = {
    "passed": BadgeStyle("Passed", ":material/check:", "green"),
    "failed": BadgeStyle("Failed", ":material/close:", "red"),
    "unjudged": BadgeStyle("No verdict", ":material/question_mark:", "violet"),
    "answered": BadgeStyle("Answered", ":material/check:", "gray"),
    "bad ending": BadgeStyle("Bad ending", ":material/warning:", "orange"),
    "provider error": BadgeStyle("Provider error", ":material/cloud_off:", "orange"),
    "unfinished": BadgeStyle("Not run", ":material/schedule:", "gray"),
}
CHANGE_STYLES: dict[Change, BadgeStyle] = {
    "regressed": BadgeStyle("Regressed", ":material/trending_down:", "red"),
    "fixed": BadgeStyle("Fixed", ":material/trending_up:", "green"),
}


def format_outcome_count(outcome: Outcome, count: int) -> str:
    suffix = "s" if count > 1 and outcome in ("provider error", "bad ending") else ""
    return f"{count:,} {OUTCOME_STYLES[outcome].name.lower()}{suffix}"


def describe_repeats(entries: list[CellEntry], repeat_count: int) -> list[str]:
    """Return the pass count among the repeats with a verdict, and the count of each other outcome."""
    outcome_counts = Counter(entry.outcome for entry in entries)
    outcome_counts["unfinished"] += repeat_count - len(entries)
    passed_count, failed_count = outcome_counts.pop("passed", 0), outcome_counts.pop("failed", 0)
    notes = [f"{passed_count} of {passed_count + failed_count} passed"] if passed_count or failed_count else []
    return notes + [format_outcome_count(outcome, count) for outcome, count in outcome_counts.items() if count]
