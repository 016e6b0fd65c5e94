"""The files through which a page controls a running program, which may be in another process.

DATA/programs/JOB_ID/ holds `program.json`, an empty file for each enabled breakpoint, `ID.paused` for each paused
call, and `ID.decision` once the user has decided. The serving process holds `lock`, so a crash is detected.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.paths import write_private_file
from turnscope.proxy.encoders.base import Reply
from turnscope.request_parsing.parsed_request import ApiName
from turnscope.storage.records import generate_id

type Stage = Literal["request", "reply"]
STAGES: tuple[Stage, ...] = ("request", "reply")


class ProgramInfo(BaseModel):
    title: str
    is_app_endpoint: bool = False


class PausedCall(BaseModel):
    id: str = Field(default_factory=generate_id)
    stage: Stage
    api: ApiName
    body: JsonObject
    model: str  # the model that answers
    is_forwarded: bool  # whether a model name without a provider can be sent
    reply: Reply | None = None
    error: str | None = None  # why the model's call failed
    is_connected: bool = True  # False from the client's timeout until its retry


class Decision(BaseModel):
    """What to do with a paused call. With no field set, it proceeds unchanged."""

    body: JsonObject | None = None
    model: str | None = None  # `provider:model`
    reply: Reply | None = None
    error: tuple[int, str] | None = None  # the HTTP status and the message


class ControlDirectory:
    def __init__(self, path: Path, info: ProgramInfo) -> None:
        self.path, self.info, self.job_id = path, info, path.name
        self._lock = FileLock(path / "lock", thread_local=False, blocking=False)

    @classmethod
    def create(cls, data_directory: Path, job_id: str, info: ProgramInfo) -> Self:
        directory = cls(data_directory / "programs" / job_id, info)
        directory.path.mkdir(mode=0o700, parents=True)
        directory._lock.acquire()
        write_private_file(directory.path / "program.json", info.model_dump_json())
        return directory

    def remove(self) -> None:
        self._lock.release()
        shutil.rmtree(self.path, ignore_errors=True)

    def is_process_running(self) -> bool:
        try:
            with self._lock:
                return False
        except Timeout:
            return True

    def has_breakpoint(self, stage: Stage) -> bool:
        return os.access(f"{self.path}/{stage}", os.F_OK)  # runs twice in every call, and is faster than pathlib

    def set_breakpoint(self, stage: Stage, is_enabled: bool) -> None:
        """Enable or disable a breakpoint. Disabling it resumes the calls that are paused there."""
        with suppress(FileNotFoundError):  # the program has exited
            if is_enabled:
                (self.path / stage).touch()
            else:
                (self.path / stage).unlink()

    def get_paused_call_mtimes(self) -> dict[str, int]:
        """Return the modification time of each call that awaits a decision, by its ID, oldest first."""
        mtimes = {}
        for path in sorted(self.path.glob("*.paused")):
            with suppress(FileNotFoundError):
                if not path.with_suffix(".decision").exists():
                    mtimes[path.stem] = path.stat().st_mtime_ns
        return mtimes

    def read_paused_call(self, call_id: str) -> PausedCall | None:
        return self._read_model(PausedCall, f"{call_id}.paused")

    def write_paused_call(self, call: PausedCall) -> None:
        write_private_file(self.path / f"{call.id}.paused", call.model_dump_json())

    def read_decision(self, call_id: str) -> Decision | None:
        return self._read_model(Decision, f"{call_id}.decision")

    def write_decision(self, call_id: str, decision: Decision) -> None:
        """Resume a paused call. A second decision, as from a double click, has no effect."""
        if not self.path.exists():
            raise UserError("The program has exited, so this call cannot continue. Run it again.")
        if call_id in self.get_paused_call_mtimes():
            write_private_file(self.path / f"{call_id}.decision", decision.model_dump_json())

    def remove_paused_call(self, call_id: str) -> None:
        for suffix in ("paused", "decision"):
            (self.path / f"{call_id}.{suffix}").unlink(missing_ok=True)

    def _read_model[Model: BaseModel](self, model_class: type[Model], file_name: str) -> Model | None:
        try:
            return model_class.model_validate_json((self.path / file_name).read_bytes())
        except FileNotFoundError:
            return None


def list_running_programs(data_directory: Path) -> list[ControlDirectory]:
    """Return the directory of each running program, oldest first, and delete those of dead processes."""
    directories = []
    for info_path in sorted(data_directory.glob("programs/*/program.json")):
        with suppress(FileNotFoundError):
            directory = ControlDirectory(info_path.parent, ProgramInfo.model_validate_json(info_path.read_bytes()))
            if directory.is_process_running():
                directories.append(directory)
            else:
                directory.remove()
    return directories
