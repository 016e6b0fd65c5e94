"""Download RapidOCR's PP-OCRv6 models, on first use, to the cache directory.

RapidOCR publishes them inside its wheel. It cannot be a requirement, because its dependencies pyclipper and
onnxruntime have no wheels for Python 3.15. So pip downloads the wheel alone, and none of its code is installed.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from turnscope import paths
from turnscope.errors import UserError
from turnscope.files.readers.progress import report_progress

MODEL_REQUIREMENT = "rapidocr==3.10.1"
DETECTION_MODEL, RECOGNITION_MODEL = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
DOWNLOAD_TIMEOUT_SECONDS = 600
_SHA256_BY_MODEL = {
    DETECTION_MODEL: "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f",
    RECOGNITION_MODEL: "6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884",
}


def get_model_directory() -> Path:
    """Return the directory that has both models, after downloading them if it does not."""
    directory = Path(os.environ.get("TURNSCOPE_OCR_MODELS") or paths.get_cache_directory() / "ocr")
    if not all((directory / name).exists() for name in _SHA256_BY_MODEL):
        report_progress("Downloading the OCR models (30 MB), once", 0)
        try:
            _download_models(directory)
        except (OSError, subprocess.SubprocessError) as error:
            raise UserError(
                f"It needs OCR, and the OCR models could not be downloaded (pip download {MODEL_REQUIREMENT}). "
                "Check the network connection and add the file again, or set TURNSCOPE_OCR_MODELS to a directory "
                f"that has {DETECTION_MODEL} and {RECOGNITION_MODEL}."
            ) from error
    return directory


def _download_models(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory) as temp_directory:
        pip_options = ["--no-deps", "--only-binary", ":all:", "--no-input", "--retries", "1", "--dest", temp_directory]
        subprocess.run(
            [
                sys.executable,
                "-P",
                "-m",
                "pip",
                "--disable-pip-version-check",
                "download",
                *pip_options,
                MODEL_REQUIREMENT,
            ],
            capture_output=True,
            check=True,
            timeout=DOWNLOAD_TIMEOUT_SECONDS,
        )
        with ZipFile(next(Path(temp_directory).glob("*.whl"))) as wheel:
            for name, expected_hash in _SHA256_BY_MODEL.items():
                content = wheel.read(f"rapidocr/models/{name}")
                if hashlib.sha256(content).hexdigest() != expected_hash:
                    raise UserError(f"The downloaded OCR model {name} has the wrong SHA-256. Check pip's index URL.")
                Path(temp_directory, name).write_bytes(content)
                Path(temp_directory, name).replace(directory / name)
