"""Typed access to `job.data` and `run.data`. Each feature declares one JobType."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.storage.records import Job, JobKind, RunSummary
from turnscope.storage.store import Store


@dataclass(frozen=True)
class JobType[JobData: BaseModel, RunData: BaseModel]:
    """The Pydantic models of the data that one kind of job, and each of its runs, stores."""

    kind: JobKind
    job_model: type[JobData]
    run_model: type[RunData]
    error_prefix: str = "The stored data cannot be read"  # starts the UserError for data that fails validation
    exclude_run_defaults: bool = False  # whether run data omits the fields that have their default value

    def create_job(self, data: JobData, *, title: str = "", key: str = "") -> Job:
        """Return a new job, which is not stored yet."""
        return Job(kind=self.kind, title=title, key=key, data=data.model_dump(mode="json"))

    def read_job_data(self, job: Job) -> JobData:
        return self._validate_data(self.job_model, job.data)

    def write_job_data(self, job: Job, data: JobData) -> None:
        """Set `job.data` in memory. `Store.save_job` stores it."""
        job.data = data.model_dump(mode="json")

    def update_job_data(self, store: Store, job_id: str, update: Callable[[JobData], JobData]) -> JobData:
        """Store and return `update(data)`, in one transaction. See `Store.update_job_data`."""
        updated_data: JobData

        def update_json(stored_data: JsonObject) -> JsonObject:
            nonlocal updated_data
            updated_data = update(self._validate_data(self.job_model, stored_data))
            return updated_data.model_dump(mode="json")

        store.update_job_data(job_id, update_json)
        return updated_data

    def read_run_data(self, run: RunSummary) -> RunData:
        return self._validate_data(self.run_model, run.data)

    def write_run_data(self, run: RunSummary, data: RunData) -> None:
        """Set `run.data` in memory. The worker, or `Store.save_run`, stores it."""
        run.data = self.dump_run_data(data)

    def dump_run_data(self, data: RunData) -> JsonObject:
        return data.model_dump(mode="json", exclude_defaults=self.exclude_run_defaults)

    def validate_records(self, job: Job, runs: Iterable[RunSummary]) -> None:
        """Raise UserError unless the data of `job` and of all `runs` is valid."""
        self.read_job_data(job)
        for run in runs:
            self.read_run_data(run)

    def _validate_data[Data: BaseModel](self, model: type[Data], data: JsonObject) -> Data:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            first_error = error.errors()[0]
            reason = ": ".join([*map(str, first_error["loc"]), first_error["msg"]])
            raise UserError(f"{self.error_prefix}: {reason}.") from None
