"""Blind voting between two answers to one case, shown in a pseudorandom order."""

import hashlib
from collections import defaultdict
from itertools import combinations

from turnscope.comparison.job_data import COMPARE_JOB, Cell, ComparisonJobData, Vote
from turnscope.comparison.result_index import CellEntry, ResultIndex
from turnscope.comparison.summary import PairwiseComparison, compare_pairs
from turnscope.errors import UserError
from turnscope.status import ACTIVE_STATUSES


def get_next_ballot(result_index: ResultIndex) -> tuple[int, CellEntry, CellEntry] | None:
    """Return a case index and two of its answers. Every case gets one vote before any gets a second."""
    voted_pairs = {frozenset(vote.runs) for vote in result_index.job_data.votes}
    vote_counts: defaultdict[int, int] = defaultdict(int)
    for vote in result_index.job_data.votes:
        if cells := _get_voted_cells(result_index, vote):
            vote_counts[cells[0].case_index] += 1

    def get_shuffle_key(*parts: object) -> bytes:
        return hashlib.sha256(repr((result_index.job_id, parts)).encode()).digest()

    column_indexes = range(len(result_index.job_data.columns))
    for case_index in sorted(
        range(result_index.job_data.case_count),
        key=lambda case_index: (vote_counts[case_index], get_shuffle_key(case_index)),
    ):
        answers = (
            next(
                (entry for entry in result_index.iter_repeats(case_index, column_index) if entry.run.status == "ok"),
                None,
            )
            for column_index in column_indexes
        )
        pairs = [
            pair
            for pair in combinations(filter(None, answers), 2)
            if {entry.run.id for entry in pair} not in voted_pairs
        ]
        if orderings := [*pairs, *((second_entry, first_entry) for first_entry, second_entry in pairs)]:
            return case_index, *min(orderings, key=lambda pair: get_shuffle_key(pair[0].run.id, pair[1].run.id))
    return None


def cast_vote(result_index: ResultIndex, vote: Vote) -> None:
    """Store `vote` in the job. A second vote on the same two runs replaces the first."""
    job = result_index.store.get_job(result_index.job_id, with_data=False)
    if not job or job.status in ACTIVE_STATUSES:
        raise UserError("The comparison is still running or was deleted. Vote after it has stopped.")

    def add_vote(job_data: ComparisonJobData) -> ComparisonJobData:
        other_votes = [other_vote for other_vote in job_data.votes if set(other_vote.runs) != set(vote.runs)]
        return job_data.model_copy(update={"votes": [*other_votes, vote]})

    result_index.job_data.votes = COMPARE_JOB.update_job_data(result_index.store, job.id, add_vote).votes


def tally_votes(result_index: ResultIndex) -> list[PairwiseComparison]:
    """Apply the sign test to the votes. Each pair of columns has at most one vote per case, so they are paired."""
    differences_by_pair: dict[tuple[int, int], list[float]] = {
        pair: [] for pair in combinations(range(len(result_index.job_data.columns)), 2)
    }
    for vote in result_index.job_data.votes:
        if cells := _get_voted_cells(result_index, vote):
            (first_index, first_run_id), (second_index, _) = sorted(
                zip((cell.column_index for cell in cells), vote.runs, strict=True)
            )
            differences_by_pair[first_index, second_index].append(
                0 if vote.winner is None else 1 if vote.winner == first_run_id else -1
            )
    return compare_pairs(differences_by_pair)


def _get_voted_cells(result_index: ResultIndex, vote: Vote) -> list[Cell]:
    cells = [
        cell
        for run_id in vote.runs
        if run_id in result_index.runs and (cell := Cell.from_key(result_index.runs[run_id].key))
    ]
    return cells if len({cell.column_index for cell in cells}) == 2 else []
