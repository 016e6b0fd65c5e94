import subprocess
import sys

import pytest

from turnscope.errors import UserError
from turnscope.models.builtin import catalog


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_CACHE", str(tmp_path / "cache"))


def create_model_file(name):
    path = catalog.get_model(name).path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"GGUF")


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UserError, match=r"qwen2\.5-1\.5b, smollm2-1\.7b"):
        catalog.get_model("gpt-5")


@pytest.mark.parametrize(
    "name", ["../a/b.gguf", "a/b/../../c.gguf", "/no/such/file.gguf", "a\0.gguf", "x" * 999 + ".gguf"]
)
def test_name_that_is_neither_a_local_nor_a_hub_file_is_rejected(name):
    assert not catalog.is_downloaded(name)
    with pytest.raises(UserError, match="no model file"):
        catalog.get_model(name)


def test_downloaded_chat_models_are_listed_in_catalog_order():
    for name in ["owner/repo/q4/model.gguf", "smollm2-135m", "minilm", "SmolLM2-1.7B"]:
        create_model_file(name)
    assert catalog.list_downloaded_models() == ["smollm2-1.7b", "smollm2-135m", "owner/repo/q4/model.gguf"]
    catalog.delete_model("smollm2-1.7b")
    assert catalog.list_downloaded_models() == ["smollm2-135m", "owner/repo/q4/model.gguf"]


def test_local_file_needs_no_download_and_is_never_deleted(tmp_path):
    model_path = tmp_path / "My Model.GGUF"
    model_path.write_bytes(b"GGUF")
    assert catalog.is_downloaded(str(model_path))
    with pytest.raises(UserError, match="your own file"):
        catalog.delete_model(str(model_path))
    assert model_path.exists()


def test_server_pool_does_not_import_native_or_hub_libraries():
    code = "import sys, turnscope.models.builtin.server_pool; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "xllamacpp", "huggingface_hub", "gguf"} & set(module_names)
