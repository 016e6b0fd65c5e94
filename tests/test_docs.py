"""The manual matches the product."""

import importlib
import re
from pathlib import Path

import pytest

from scripts import command_help
from turnscope.models import config

ROOT = Path(__file__).parents[1]
DOCUMENT_PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_commands_page_matches_the_help_output():
    assert command_help.PAGE_PATH.read_text(encoding="utf-8") == command_help.render_page(), (
        "run python -m scripts.command_help"
    )


def test_examples_page_lists_exactly_the_existing_examples():
    listed_examples = re.findall(
        r"8501/(\w*)\?example=([\w-]+)", (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
    )
    page_names_by_path = {"": "chat", "tools": "tools", "extract": "extract", "compare": "compare"}
    examples_by_path = {
        path: importlib.import_module(f"components.{name}.examples").EXAMPLES
        for path, name in page_names_by_path.items()
    }
    assert set(listed_examples) == {
        (path, example.name) for path, page_examples in examples_by_path.items() for example in page_examples
    }


@pytest.mark.parametrize("document_path", DOCUMENT_PATHS, ids=lambda path: path.name)
def test_links_resolve_and_configuration_samples_load(document_path, data_directory):
    text = document_path.read_text(encoding="utf-8")
    for link_target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked_path = document_path.parent / link_target if link_target else document_path
        assert linked_path.exists(), link_target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked_path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for config_sample in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (data_directory / "config.toml").write_text(config_sample, encoding="utf-8")
        assert "builtin" in config.load_config(data_directory).providers
