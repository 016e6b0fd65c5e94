"""The criteria that decide whether a comparison passes as a whole, for the exit status and CI reports."""

from collections import Counter
from dataclasses import dataclass

from turnscope.comparison.baseline import BaselineComparison
from turnscope.comparison.job_data import Outcome
from turnscope.comparison.summary import ComparisonSummary
from turnscope.formatting import format_count_with_noun

# Absorbs floating-point error in a mean of pass rates.
RATE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class PassCriteria:
    """With neither a baseline nor a minimum, every cell must pass."""

    baseline: BaselineComparison | None = None
    min_pass_rate: float | None = None

    def list_violations(self, summary: ComparisonSummary) -> list[str]:
        """Return a sentence for each criterion that the finished cells violate."""
        outcome_counts = sum((column.outcomes for column in summary.columns), Counter[Outcome]())
        grading_error_count = sum(column.grading_error_count for column in summary.columns)
        counts_by_reason = {"a provider error": outcome_counts["provider error"] + grading_error_count}
        if self.baseline is None and self.min_pass_rate is None:
            counts_by_reason |= {
                "no verdict": outcome_counts["unjudged"] - grading_error_count,
                "a failed check": outcome_counts["failed"],
                "a bad ending": outcome_counts["bad ending"],
            }
        violations = [
            f"{format_count_with_noun(count, 'cell')} had {reason}."
            for reason, count in counts_by_reason.items()
            if count
        ]
        if self.baseline and (regressed_count := len(self.baseline.list_changed_cells("regressed"))):
            violations.append(f"{format_count_with_noun(regressed_count, 'regression')} against the baseline.")
        if self.min_pass_rate is not None:
            violations += [
                f"{column.label} passed {(column.pass_rate or 0) * 100:.4g}% of its cases, "
                f"which is under the minimum of {self.min_pass_rate * 100:g}%."
                for column in summary.columns
                if (column.pass_rate is not None or column.outcomes["unjudged"])
                and (column.pass_rate or 0) < self.min_pass_rate - RATE_TOLERANCE
            ]
        return violations
