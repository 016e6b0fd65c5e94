"""The catalog of built-in models, with their download sources and local paths."""

import re
from dataclasses import dataclass
from pathlib import Path

from turnscope import paths
from turnscope.errors import UserError

CUSTOM_MODEL_CONTEXT_SIZE = 8192
_HUB_FILE_PATTERN = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf)", re.ASCII)
# Overrides the template in the GGUF file, which is the upstream one and ignores tools.
SMOLLM2_TEMPLATE = Path(__file__).with_name("smollm2.jinja")
_SAFETENSORS_FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class BuiltinModel:
    name: str
    description: str
    download_bytes: int | None
    context_size: int
    repo: str | None = None
    """None for a local file."""
    files: tuple[str, ...] = ()
    """The files to download from `repo`, weights first."""
    gguf_tensor_type: str | None = None
    """The GGUF tensor type to convert the weights to. None if they are GGUF already."""
    template: Path | None = None
    """A chat template to use instead of the one in the file."""
    sampling_defaults: tuple[float, float] | None = None
    """The temperature and top-p that the model's authors recommend, for requests that set none."""
    supports_images: bool = False

    @property
    def path(self) -> Path:
        """The path of the GGUF file, which exists once the model is downloaded."""
        if self.repo is None:
            return Path(self.name).expanduser().absolute()
        return _get_model_directory() / f"{self.name.removesuffix('.gguf')}.gguf"

    @property
    def projector_path(self) -> Path | None:
        """The path of the GGUF file with the image encoder, if the model supports images."""
        return self.path.with_suffix(".mmproj") if self.supports_images else None


def _build_smollm2_model(
    parameter_size: str, description: str, download_bytes: int, gguf_tensor_type: str
) -> BuiltinModel:
    repo = f"HuggingFaceTB/SmolLM2-{parameter_size}-Instruct"
    name = f"smollm2-{parameter_size.lower()}"
    return BuiltinModel(
        name,
        description,
        download_bytes,
        8192,
        repo,
        _SAFETENSORS_FILES,
        gguf_tensor_type,
        SMOLLM2_TEMPLATE,
        (0.2, 0.9),
    )


CATALOG = (
    BuiltinModel(
        "qwen2.5-1.5b",
        "Calls tools and speaks many languages.",
        1_117_000_000,
        16384,
        "Qwen/Qwen2.5-1.5B-Instruct-GGUF",
        ("qwen2.5-1.5b-instruct-q4_k_m.gguf",),
    ),
    _build_smollm2_model("1.7B", "Calls tools, in English. Takes 1 GB once converted.", 3_425_000_000, "Q4_0"),
    _build_smollm2_model("360M", "A quick start for chat. Too small to rely on for tools.", 726_000_000, "Q8_0"),
    _build_smollm2_model("135M", "Tiny, fast and often wrong. Good for trying the pages.", 271_000_000, "Q8_0"),
    BuiltinModel(
        "smolvlm-500m",
        "Describes pictures, in English. It cannot call tools.",
        1_020_000_000,
        8192,
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        _SAFETENSORS_FILES,
        "Q8_0",
        sampling_defaults=(0.2, 0.9),
        supports_images=True,
    ),
)
EMBEDDING_MODEL = BuiltinModel(
    "minilm",
    "Measures how close two English texts are in meaning. It cannot chat.",
    91_000_000,
    512,
    "sentence-transformers/all-MiniLM-L6-v2",
    ("model.safetensors", "config.json", "vocab.txt"),
    "F16",
)


def get_model(name: str) -> BuiltinModel:
    """Look up a name from the catalog, the path of a .gguf file, or owner/repo/file.gguf on the hub."""
    for model in (*CATALOG, EMBEDDING_MODEL):
        if model.name == name.lower():
            return model
    if not name.lower().endswith(".gguf"):
        model_names = ", ".join(model.name for model in CATALOG)
        raise UserError(
            f"There is no built-in model called {name!r}. Choose one of {model_names}, "
            "or give the path of a .gguf file, or owner/repo/file.gguf from Hugging Face."
        )
    local_model = BuiltinModel(name, "A file on this computer.", 0, CUSTOM_MODEL_CONTEXT_SIZE)
    if _has_model_file(local_model):
        return local_model
    if match := _HUB_FILE_PATTERN.fullmatch(name):
        return BuiltinModel(name, "A file from Hugging Face.", None, CUSTOM_MODEL_CONTEXT_SIZE, match[1], (match[2],))
    raise UserError(f"There is no model file at {name}. Check the path.")


def is_downloaded(name: str) -> bool:
    """Return whether the model can start without a download."""
    try:
        return _has_model_file(get_model(name))
    except UserError:
        return False


def list_downloaded_models() -> list[str]:
    """Return the names of the downloaded chat models, catalog models first."""
    model_directory = _get_model_directory()
    hub_model_names = sorted(
        path.relative_to(model_directory).as_posix() for path in model_directory.glob("*/*/**/*.gguf")
    )
    return [model.name for model in CATALOG if _has_model_file(model)] + hub_model_names


def delete_model(name: str) -> None:
    """Delete a downloaded model's file."""
    model = get_model(name)
    if model.repo is None:
        raise UserError(f"{name} is your own file, so Turnscope does not delete it.")
    try:
        for path in filter(None, [model.path, model.projector_path]):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Could not delete {model.path}: {error.strerror}. Close Turnscope and delete it.") from error


def _has_model_file(model: BuiltinModel) -> bool:
    try:
        return model.path.is_file()
    except OSError, RuntimeError:  # A name that is too long, an unreadable directory, or ~ with an unknown user.
        return False


def _get_model_directory() -> Path:
    return paths.get_cache_directory() / "models"
