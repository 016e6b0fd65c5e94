"""The child process that accesses the model hub, to recommend a model or to download one."""

import hashlib
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import filelock
from huggingface_hub import HfFileMetadata, constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import tqdm

from turnscope import paths
from turnscope.errors import UserError
from turnscope.models.builtin.catalog import CATALOG, EMBEDDING_MODEL, BuiltinModel, get_model
from turnscope.models.builtin.subprocess_ipc import ParentConnection
lazy from turnscope.models.builtin.gguf_conversion import convert_projector, convert_to_gguf

PROBE_TIMEOUT_SECONDS = 4
METADATA_TIMEOUT_SECONDS = 30
CONVERSION_DISK_FACTOR = 1.6  # the downloaded weights and the converted file exist at the same time


def report_recommended_model(parent: ParentConnection) -> None:
    executor = ThreadPoolExecutor(len(CATALOG))
    metadata_futures = [
        executor.submit(_fetch_file_metadata, model, model.files[0], PROBE_TIMEOUT_SECONDS) for model in CATALOG
    ]
    for model, metadata_future in zip(CATALOG, metadata_futures, strict=True):
        if not metadata_future.exception():
            return parent.send_message(recommended_model=model.name)
    return parent.send_message(error=str(metadata_futures[0].exception()))


def install_model(parent: ParentConnection, model: BuiltinModel) -> None:
    """Build the model in a temporary directory and move it atomically, so that an installed file is always complete."""
    temp_directory = paths.get_cache_directory() / "downloads" / hashlib.sha256(model.name.encode()).hexdigest()[:16]
    lock = filelock.FileLock(temp_directory.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        parent.send_message(phase="Waiting for another Turnscope to fetch it", completed_bytes=0, total_bytes=0)
        lock.acquire()
    parent.cleanup = partial(shutil.rmtree, temp_directory, ignore_errors=True)
    parent.cleanup()
    if not model.path.exists():
        _download_files(parent, model, temp_directory)
        gguf_path = _build_gguf(parent, model, temp_directory)
        with gguf_path.open("r+b") as file:
            if file.read(4) != b"GGUF":
                raise UserError(f"{model.name} is not a GGUF model file. Choose another model.")
            os.fsync(file.fileno())
        model.path.parent.mkdir(parents=True, exist_ok=True)
        if model.projector_path:  # first, because the weights file marks the model as installed
            convert_projector(temp_directory, projector_path := temp_directory / "projector.gguf")
            projector_path.replace(model.projector_path)
        gguf_path.replace(model.path)
    parent.exit_process()  # The lock is still held, so the cleanup cannot delete the next owner's files.


def _download_files(parent: ParentConnection, model: BuiltinModel, temp_directory: Path) -> None:
    metadata_by_name = {
        file_name: _fetch_file_metadata(model, file_name, METADATA_TIMEOUT_SECONDS) for file_name in model.files
    }
    total_bytes, completed_bytes = sum(metadata.size or 0 for metadata in metadata_by_name.values()), 0
    required_bytes = total_bytes * (CONVERSION_DISK_FACTOR if model.gguf_tensor_type else 1)
    free_bytes = shutil.disk_usage(temp_directory.parent).free
    if required_bytes > free_bytes:
        raise UserError(
            f"There is not enough disk space for {model.name}: it needs {required_bytes / 1e9:.1f} GB in "
            f"{paths.get_cache_directory()}, and {free_bytes / 1e9:.1f} GB is free. "
            "Free some space, or set TURNSCOPE_CACHE to another disk, and try again."
        )

    class ProgressReporter(tqdm):
        def update(self, n: float | None = 1) -> None:
            nonlocal completed_bytes
            completed_bytes += int(n or 0)
            parent.send_message(
                phase="Downloading", completed_bytes=min(completed_bytes, total_bytes), total_bytes=total_bytes
            )

    parent.send_message(phase="Downloading", completed_bytes=0, total_bytes=total_bytes)
    constants.DOWNLOAD_CHUNK_SIZE = 1 << 20  # The default 10 MB stalls the progress bar on a slow connection.
    for file_name in metadata_by_name:
        try:
            hf_hub_download(
                str(model.repo),
                file_name,
                local_dir=temp_directory,
                token=_get_token_option(model),
                tqdm_class=ProgressReporter,
            )
        except Exception as error:
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                raise
            raise UserError(
                f"The download of {model.name} was interrupted. Check your connection and try again."
            ) from error
    parent.send_message(phase="Checking", completed_bytes=total_bytes, total_bytes=total_bytes)
    if not all(
        _matches_etag(temp_directory / file_name, metadata.etag or "")
        for file_name, metadata in metadata_by_name.items()
    ):
        raise UserError(f"The download of {model.name} failed checksum verification, and has been deleted. Try again.")


def _build_gguf(parent: ParentConnection, model: BuiltinModel, temp_directory: Path) -> Path:
    if not model.gguf_tensor_type:
        return temp_directory / model.files[0]
    gguf_path = temp_directory / "model.gguf"
    for completed_bytes, total_bytes in convert_to_gguf(temp_directory, gguf_path, model.gguf_tensor_type):
        parent.send_message(phase="Converting", completed_bytes=completed_bytes, total_bytes=total_bytes)
    return gguf_path


def _fetch_file_metadata(model: BuiltinModel, file_name: str, timeout_seconds: float) -> HfFileMetadata:
    try:
        return get_hf_file_metadata(
            hf_hub_url(str(model.repo), file_name), token=_get_token_option(model), timeout=timeout_seconds
        )
    except HfHubHTTPError as error:
        http_status = error.response.status_code
        advice = "Try again later" if http_status == 429 or http_status >= 500 else "Choose another model"
        if http_status in (401, 403) and _get_token_option(model) is None:
            advice = (
                "If it is gated or private, request access on its hub page and set HF_TOKEN. If not, check its name"
            )
        raise UserError(f"The model hub does not serve {model.name} (HTTP {http_status}). {advice}.") from error
    except OfflineModeIsEnabled as error:
        raise UserError("HF_HUB_OFFLINE is set, so no model can be fetched. Unset it and try again.") from error
    except Exception as error:
        cause = re.sub(r"\[Errno -?\d+\] ", "", str(error))
        raise UserError(f"Could not reach the model hub ({cause}). Check your connection and try again.") from error


def _get_token_option(model: BuiltinModel) -> bool | None:
    """Send no token for catalog models, which are public. Other models may need the user's saved token."""
    return False if model in (*CATALOG, EMBEDDING_MODEL) else None


def _matches_etag(path: Path, etag: str) -> bool:
    """Verify `path` against the hub's ETag: a SHA-256 or a Git blob id. A mirror's ETag of another form is accepted."""
    digest: Any = {64: hashlib.sha256(), 40: hashlib.sha1(b"blob %d\0" % path.stat().st_size)}.get(len(etag))
    with path.open("rb") as file:
        return digest is None or hashlib.file_digest(file, lambda: digest).hexdigest() == etag


def main() -> None:
    parent = ParentConnection()
    constants.HF_HUB_ETAG_TIMEOUT = METADATA_TIMEOUT_SECONDS
    try:
        if "model_name" in parent.arguments:
            install_model(parent, get_model(parent.arguments["model_name"]))
        else:
            report_recommended_model(parent)
    except UserError as error:
        parent.send_message(error=str(error))
    except OSError as error:
        parent.send_message(
            error=f"Could not write the model to disk ({error.strerror or error}). "
            "Free some space, or set TURNSCOPE_CACHE to another directory, and try again."
        )
    except Exception as error:
        parent.send_message(error=f"The downloaded model could not be converted ({error!r}). Try again.")
    parent.exit_process()


if __name__ == "__main__":
    main()
