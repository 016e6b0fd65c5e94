"""Uploaded files, and the quota on their total size in one extraction."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from turnscope.errors import UserError
from turnscope.files.read_options import AUTO_DETECT, ReadOptionError, ReadOptions
from turnscope.files.readers import TABLE_TYPES, get_file_type, read_tables, resolve_encoding, validate_email_encoding
lazy from turnscope.workspaces.workspace import Workspace

OWNER_UPLOAD_QUOTA_MB = 500


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    options: ReadOptions = AUTO_DETECT

    @property
    def columns(self) -> list[str]:
        """The column names of the file's tables. Empty if it has no table or cannot be read."""
        return self._read_summary[0]

    @property
    def option_error(self) -> str | None:
        """The error message if the file cannot be read until the user sets or corrects one of its `options`."""
        return self._read_summary[1]

    def get_resolved_options(self) -> tuple[ReadOptions, list[str]]:
        """Return the result of `resolve_encoding`, or raise its error. The encoding is detected only once."""
        if isinstance(resolution := self._encoding_resolution, ReadOptionError):
            raise ReadOptionError(str(resolution), resolution.option_name)
        return resolution

    @cached_property
    def _encoding_resolution(self) -> tuple[ReadOptions, list[str]] | ReadOptionError:
        try:
            return resolve_encoding(self.name, self.data, self.options)
        except ReadOptionError as error:
            return error

    @cached_property
    def _read_summary(self) -> tuple[list[str], str | None]:
        try:
            options, _ = self.get_resolved_options()
            if get_file_type(self.name) == "eml":
                validate_email_encoding(self.name, self.data, options.encoding)
            tables = read_tables(self.name, self.data, options) if get_file_type(self.name) in TABLE_TYPES else []
        except UserError as error:  # the error is reported when the file's documents are read
            return [], str(error) if isinstance(error, ReadOptionError) else None
        return [column for table in tables for column in table.columns], None


def get_upload_quota_mb(workspace: Workspace) -> int:
    return OWNER_UPLOAD_QUOTA_MB if workspace.is_owner else workspace.config.limits.upload_mb


def add_uploads(uploads: list[Upload], new_uploads: Iterable[Upload], quota_mb: int) -> None:
    """Append to `uploads` each of `new_uploads` that it lacks and that fits in `quota_mb`.

    Raises UserError if any file exceeds the quota, after appending those that fit.
    """
    remaining_bytes = quota_mb * 2**20 - sum(len(upload.data) for upload in uploads)
    existing_uploads = {(upload.name, upload.data) for upload in uploads}
    rejected_names = []
    for upload in new_uploads:
        if (upload.name, upload.data) in existing_uploads:
            continue
        if len(upload.data) > remaining_bytes:
            rejected_names.append(upload.name)
        else:
            uploads.append(upload)
            existing_uploads.add((upload.name, upload.data))
            remaining_bytes -= len(upload.data)
    if rejected_names:
        raise UserError(
            f"The upload quota of {quota_mb} MB per extraction is exceeded, so {rejected_names[0]} was not added "
            f"({len(rejected_names)} rejected in total). Extract the added files first, then upload the rest."
        )
