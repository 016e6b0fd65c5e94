import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from turnscope.comparison.job_data import Cell, ComparisonJobData
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.statistics import (
    apply_holm_correction,
    compute_percentile,
    compute_sign_test_p_value,
    compute_wilson_interval,
)
from turnscope.comparison.suite import Column
from turnscope.comparison.summary import summarize_comparison
from turnscope.storage.records import Job, Run

COUNT_STRATEGY = st.integers(0, 3_000)


@given(COUNT_STRATEGY, COUNT_STRATEGY.map(lambda count: count + 1), st.booleans())
def test_intervals_and_the_sign_test_agree_with_scipy(first_count, second_count, should_swap):
    pass_count, trial_count = second_count if should_swap else first_count, first_count + second_count
    scipy_result = stats.binomtest(pass_count, trial_count)
    assert compute_wilson_interval(pass_count / trial_count, trial_count) == pytest.approx(
        tuple(scipy_result.proportion_ci(method="wilson")), abs=1e-9
    )
    assert compute_sign_test_p_value(pass_count, trial_count - pass_count) == pytest.approx(
        scipy_result.pvalue, rel=1e-6, abs=1e-300
    )


@given(st.lists(st.floats(0, 1e4), min_size=1), st.sampled_from([50, 95]))
def test_percentiles_agree_with_scipy(values, percent):
    assert compute_percentile(values, percent) == pytest.approx(stats.scoreatpercentile(values, percent))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closed_bonferroni_test(p_values):
    subsets = [
        [index for index in range(len(p_values)) if bitmask >> index & 1] for bitmask in range(1, 2 ** len(p_values))
    ]
    closed_test_p_values = [
        max(
            min(1, len(subset) * min(p_values[index] for index in subset))
            for subset in subsets
            if hypothesis_index in subset
        )
        for hypothesis_index in range(len(p_values))
    ]
    assert apply_holm_correction(p_values) == pytest.approx(closed_test_p_values)


@pytest.fixture
def build_summary(workspace):
    """A function that summarizes columns, each a string with one symbol per case.

    + is passed, - is failed, ! is a provider error, and a space is not run. In a list, a case has one symbol per
    repeat.
    """

    def build_summary(*column_outcomes, repeat=1):
        column_configs = [Column(model=f"lab:{name}") for name in "abcd"[: len(column_outcomes)]]
        job_data = ComparisonJobData(
            suite={"cases": ["q"] * len(column_outcomes[0])}, columns=column_configs, repeat=repeat
        )
        workspace.store.save_job(job := Job(kind="compare"))
        for cell in job_data.list_cells():
            if (symbol := (column_outcomes[cell.column_index][cell.case_index] * repeat)[cell.repeat_index]) != " ":
                run_data = (
                    {"provider_fault": True} if symbol == "!" else {"checks": {"equals": {"passed": symbol == "+"}}}
                )
                status = "error" if symbol == "!" else "ok"
                workspace.store.save_run(
                    Run(kind="compare", job=job.id, key=Cell(*cell).key, status=status, data=run_data)
                )
        return summarize_comparison(ResultIndex(workspace.store, job.id, job_data))

    return build_summary


def test_winner_requires_a_significant_paired_test(build_summary):
    assert build_summary("+++++", "-----").winner_index is None
    significant_summary = build_summary("------+", "+++++++")
    assert (significant_summary.winner_index, significant_summary.pairs[0].p_value) == (1, pytest.approx(2 / 64))
    assert significant_summary.conclusion.startswith(
        "lab:b wins. It did better than lab:a on 6 of 7 cases and worse on 0"
    )


def test_repeats_do_not_increase_sample_size(build_summary):
    single_summary, repeated_summary = build_summary("++", "--"), build_summary("++", "--", repeat=10)
    assert (repeated_summary.winner_index, repeated_summary.pairs, repeated_summary.columns[0].passed_all_repeats) == (
        None,
        single_summary.pairs,
        [True, True],
    )
    assert repeated_summary.columns[0].confidence_interval == single_summary.columns[0].confidence_interval


def test_more_columns_require_stronger_evidence(build_summary):
    assert build_summary("++++++", "------", "------").winner_index is None
    assert build_summary("++++++++", "--------", "--------").winner_index == 0
    assert build_summary("++++++++", "--------", "+++++++-").winner_index is None


def test_significantly_worse_column_is_reported_without_a_winner(build_summary):
    assert build_summary("++++++++", "--------", "+++++++-").conclusion.endswith(
        "Clearly behind another column: lab:b."
    )
    assert "Clearly" not in build_summary("+++++", "-----").conclusion
    assert "Clearly" not in build_summary("++++++++ ", "---------").conclusion


def test_provider_error_does_not_count_as_a_failure(build_summary):
    summary_with_errors = build_summary("++++++++", "+!!!!!!!")
    assert (
        summary_with_errors.winner_index,
        summary_with_errors.columns[1].pass_rate,
        summary_with_errors.columns[1].outcomes["provider error"],
    ) == (None, 1, 7)
    assert summary_with_errors.conclusion.endswith("7 of 8 cells of lab:b.")
    summary_with_failed_column = build_summary("++++++", "------", "!!!!!!")
    assert summary_with_failed_column.winner_index == 0 and summary_with_failed_column.conclusion.endswith(
        "Left out, having no verdicts: lab:c."
    )


def test_unfinished_comparison_has_no_winner(build_summary):
    assert build_summary("++++++++ ", "---------").winner_index is None


def test_repeats_lost_to_errors_do_not_bias_the_comparison(build_summary):
    # Both columns pass the first repeat in most cases, and only the column without errors can fail a later one.
    summary = build_summary(["++-"] * 12 + ["-++"], ["+!!"] * 12 + ["-!!"], repeat=3)
    assert (summary.winner_index, summary.pairs[0].ties) == (None, 13)
    assert [column_statistics.passed_all_repeats for column_statistics in summary.columns] == [[False] * 13, []]
