"""Validation of a comparison and resolution of its models, before any model is called."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from turnscope.comparison.cell_execution import CellConfig, build_cell_configs
from turnscope.comparison.job_data import COMPARE_JOB, ComparisonJobData
from turnscope.comparison.model_graded_checks import GradingModels
from turnscope.comparison.suite import MAX_COLUMNS, Case, Suite, parse_suite
from turnscope.errors import UserError
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Job
from turnscope.tools.tool import validate_unique_names
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.tools import external_tools

MAX_CELLS = 500_000
MAX_TITLE_CHARACTERS = 80


@dataclass(frozen=True)
class PreparedComparison:
    job_data: ComparisonJobData
    suite: Suite
    column_specs: list[ModelSpec]
    grading_models: GradingModels
    column_cases: list[list[Case]]  # indexed by column, then by case
    cell_configs: list[list[CellConfig]]  # indexed by column, then by case
    python_checks: dict[str, Any]  # PythonCheck by name; annotating that would force its lazy import

    @property
    def all_specs(self) -> list[ModelSpec]:
        return [*self.column_specs, *self.grading_models.specs]

    def compute_job_key(self) -> str:
        """Hash the inputs, excluding concurrency and the spending cap.

        A command finds its unfinished job by this key, so the hashed bytes must not change between releases.
        """
        inputs = self.job_data.model_dump(
            include={"suite", "columns", "repeat", "conversation"}, exclude={"suite": {"repeat"}}
        )
        base_urls = [spec.provider.base_url for spec in self.column_specs]
        return hashlib.sha256(json.dumps([inputs, base_urls], sort_keys=True).encode()).hexdigest()

    def create_job(self) -> Job:
        """Return a new job, without storing it."""
        title = format_title(self.suite.cases[0].input_text) if self.job_data.conversation else self.suite.name
        return COMPARE_JOB.create_job(self.job_data, title=title, key=self.compute_job_key())


def prepare_comparison(
    workspace: Workspace, job_data: ComparisonJobData, concurrency: int | None = None, suite: Suite | None = None
) -> PreparedComparison:
    """Validate `job_data`, or raise UserError. Pass `suite` if `job_data.suite` is already parsed."""
    suite = suite or parse_suite(job_data.suite, job_data.columns)
    suite.reject_empty_checks()
    columns = job_data.columns
    if not 1 <= len(columns) <= MAX_COLUMNS:
        raise UserError(f"The comparison has {len(columns)} columns. Choose from 1 to {MAX_COLUMNS} models.")
    if job_data.cell_count > MAX_CELLS:
        raise UserError(
            f"The comparison has {job_data.cell_count:,} cells, and the limit is {MAX_CELLS:,}. Split the suite."
        )
    specs = [workspace.resolve_model(column.model, concurrency=concurrency) for column in columns]
    grading_models = GradingModels.from_suite(workspace, suite)
    column_cases = [[suite.get_column_case(index, column) for index in range(len(suite.cases))] for column in columns]
    column_cases = _attach_external_tools(workspace, column_cases)
    function_names = dict.fromkeys(name for case in suite.cases for name in case.checks.get("python", ()))
    python_checks = {name: external_tools.resolve_check(workspace, name) for name in function_names}
    cell_configs = [
        build_cell_configs(workspace, cases, column, spec)
        for cases, column, spec in zip(column_cases, columns, specs, strict=True)
    ]
    return PreparedComparison(job_data, suite, specs, grading_models, column_cases, cell_configs, python_checks)


def _attach_external_tools(workspace: Workspace, column_cases: list[list[Case]]) -> list[list[Case]]:
    if not (tool_names := [name for case in column_cases[0] for name in case.external_tool_names]):
        return column_cases
    tools_by_name = external_tools.resolve_tool_names(workspace, tool_names)

    def attach_tools(case: Case) -> Case:
        return replace(
            case, tools=validate_unique_names([*case.tools, *map(tools_by_name.__getitem__, case.external_tool_names)])
        )

    return [[*map(attach_tools, cases)] for cases in column_cases]


def format_title(text: str) -> str:
    return " ".join(text.split())[:MAX_TITLE_CHARACTERS]
