import os
import sys

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from turnscope.lazy_packages import make_imports_lazy

make_imports_lazy()  # as in the app and the commands

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the literals of every project module imported so far. That makes the examples depend on the
# tests that ran earlier in the process, even with `derandomize`, and it has no setting to disable.
providers.is_local_module_file = lambda path: False

pytest_plugins = [
    "tests.support.fixtures",
    "tests.pages.fixtures",
    "tests.builtin.fixtures",
    "tests.browser.fixtures",
]

CREDENTIAL_PREFIXES = (
    "OPENAI_",
    "AZURE_OPENAI_",
    "DEEPSEEK_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_",
    "OLLAMA_",
    "TAVILY_",
    "LANGSMITH_",
    "LANGCHAIN_",
)

# Module-level state that one test could pass to the next. A cache's key has a mock server's port, and ports recur.
STATE_ATTRIBUTES_BY_MODULE = {
    "turnscope.tools.real_python.sources": ["_command_line_paths"],
    "turnscope.models.builtin.downloads": ["_downloads"],
    "turnscope.models.model_list": ["_cached_lists", "_refresh_futures"],
    "turnscope.models.providers.ollama": ["_capabilities_cache", "_recent_lookups"],
    "turnscope.proxy.translation": ["_replies_by_call_id"],
}


@pytest.fixture(autouse=True)
def process_state_cleanup():
    yield
    for module_name in STATE_ATTRIBUTES_BY_MODULE.keys() & sys.modules.keys():
        for attribute_name in STATE_ATTRIBUTES_BY_MODULE[module_name]:
            getattr(sys.modules[module_name], attribute_name).clear()


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """An empty data directory, in an environment without the developer's API keys or base URLs."""
    for name in [name for name in os.environ if name.startswith(CREDENTIAL_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("TURNSCOPE_PASSWORD", raising=False)
    monkeypatch.setenv("TURNSCOPE_HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "builtin_model" in item.fixturenames:
            item.add_marker(pytest.mark.real_model)
        if (marker := item.get_closest_marker("slow_for")) and set(marker.args) & set(item.callspec.params.values()):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped, which --no-skips forbids: {report.longrepr}"
    return report
