"""Statistical functions for the comparison summary."""

import math
from collections.abc import Sequence
from statistics import NormalDist

SIGNIFICANCE_LEVEL = 0.05


def compute_wilson_interval(rate: float, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval for a proportion `rate` of `trial_count` independent trials."""
    z_score = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2)
    center = rate + z_score * z_score / (2 * trial_count)
    half_width = z_score * math.sqrt(
        rate * (1 - rate) / trial_count + z_score * z_score / (4 * trial_count * trial_count)
    )
    denominator = 1 + z_score * z_score / trial_count
    lower_bound = 0 if rate == 0 else (center - half_width) / denominator
    upper_bound = 1 if rate == 1 else (center + half_width) / denominator
    return lower_bound, upper_bound


def compute_percentile(values: Sequence[float], percent: float) -> float | None:
    """Return the percentile by linear interpolation, or None if `values` is empty."""
    if not values:
        return None
    sorted_values = sorted(values)
    lower_index, fraction = divmod((len(sorted_values) - 1) * percent / 100, 1)
    lower_bound, upper_bound = (
        sorted_values[int(lower_index)],
        sorted_values[min(int(lower_index) + 1, len(sorted_values) - 1)],
    )
    return lower_bound + (upper_bound - lower_bound) * fraction


def compute_sign_test_p_value(win_count: int, loss_count: int) -> float:
    """Return the exact two-sided p-value of the sign test. On pass/fail pairs this is McNemar's exact test."""
    trial_count = win_count + loss_count
    log_scale = math.lgamma(trial_count + 1) - trial_count * math.log(2)
    tail_probabilities = (
        math.exp(log_scale - math.lgamma(success_count + 1) - math.lgamma(trial_count - success_count + 1))
        for success_count in range(min(win_count, loss_count) + 1)
    )
    return min(1.0, 2 * math.fsum(tail_probabilities))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return the Holm-Bonferroni adjusted p-values, in the input order."""
    corrected_p_values, running_max = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected_p_values[index] = running_max = max(running_max, min(1.0, p_values[index] * (len(p_values) - rank)))
    return corrected_p_values
