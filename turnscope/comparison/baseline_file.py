"""Reading of a baseline from the JSON Lines output of an earlier comparison."""

from pydantic import BaseModel, Field, ValidationError

from turnscope.comparison.job_data import Outcome
from turnscope.comparison.score_grid import CaseIdentity, ColumnIdentity, ScoreGrid
from turnscope.errors import UserError
from turnscope.files import readers

BASELINE_HINT = "A baseline is the .jsonl that `turnscope compare` prints, or writes with --out."


class _BaselineRow(BaseModel):
    case: str
    model: str
    column: str
    outcome: Outcome
    repeat: int = Field(default=1, ge=1)
    input_hash: str | None = None
    checks_hash: str | None = None
    column_hash: str | None = None


def read_baseline_file(file_name: str, data: bytes) -> ScoreGrid:
    if readers.get_file_type(file_name) not in ("jsonl", "ndjson"):
        raise UserError(f"{file_name}: The file extension must be .jsonl. {BASELINE_HINT}")
    case_indexes: dict[CaseIdentity, int] = {}
    column_indexes: dict[ColumnIdentity, int] = {}
    outcomes: dict[tuple[int, int], dict[int, Outcome]] = {}
    for row_number, values in enumerate(readers.read_data(file_name, data), 1):
        try:
            row = _BaselineRow.model_validate(values)
        except ValidationError as error:
            reason = ": ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
            raise UserError(f"{file_name}, row {row_number}: {reason}. {BASELINE_HINT}") from None
        case_index = case_indexes.setdefault(CaseIdentity(row.case, row.input_hash, row.checks_hash), len(case_indexes))
        column_index = column_indexes.setdefault(
            ColumnIdentity(row.column, row.model, row.column_hash), len(column_indexes)
        )
        outcomes_by_repeat = outcomes.setdefault((case_index, column_index), {})
        if row.repeat - 1 in outcomes_by_repeat:
            raise UserError(
                f"{file_name}, row {row_number}: Case “{row.case[:60]}” of {row.column[:60]} appears twice. "
                "Keep the rows of one run."
            )
        outcomes_by_repeat[row.repeat - 1] = row.outcome
    return ScoreGrid(list(case_indexes), list(column_indexes), outcomes)
