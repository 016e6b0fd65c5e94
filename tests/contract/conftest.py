"""The providers that the contract suite runs against. Adding one takes a few lines here.

TURNSCOPE_CONTRACT="openai:gpt-6-luna,deepseek:deepseek-flash" adds real hosted models, configured by their
standard environment variables.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.contract import mock_providers, preset_rules
from tests.support.mock_model_server import MockModelServer
from tests.support.polling import wait_until
from turnscope.models.builtin import catalog
from turnscope.models.builtin.server_pool import THREAD_ENVIRONMENT

SMALLEST_TOOL_CALLING_MODEL = "smollm2-1.7b"
LOCAL_SERVERS = [pytest.param(name, marks=pytest.mark.real_model) for name in ("builtin", "ollama", "llama-server")]
HOSTED_MODELS = [name.strip() for name in os.environ.get("TURNSCOPE_CONTRACT", "").split(",") if name.strip()]
MOCKED_MODELS = mock_providers.MODELS | preset_rules.MODELS
UNSUPPORTED_FEATURES = {
    "deepseek": {"json_schema"},
    "groq": {"json_schema"},
    "moonshot": {"tool_choice", "function_calling"},
}
ORIGINAL_ENVIRONMENT = dict(os.environ)
VENDOR_VARIABLE_PREFIXES = ("OPENAI_", "AZURE_OPENAI_", "DEEPSEEK_", "ANTHROPIC_", "GEMINI_", "GOOGLE_")


@dataclass
class ContractTarget:
    model: str
    config: str = ""
    environment: dict = field(default_factory=dict)
    unsupported_features: set = field(default_factory=set)  # the model check's probes that are expected to fail
    rejects_unknown_models: bool = True
    context_size: int | None = None  # set only where overflowing the context window costs nothing


@contextlib.contextmanager
def run_server(program, arguments, environment, health_path):
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
    environment = ORIGINAL_ENVIRONMENT | {name: value.format(port=port) for name, value in environment.items()}
    discarded_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def is_healthy():
        assert process.poll() is None, f"{program} ended"
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}{health_path}", timeout=5).status == 200

    with subprocess.Popen([program, *arguments], env=environment, **discarded_output) as process:
        try:
            wait_until(is_healthy, timeout=120)
            yield f"http://127.0.0.1:{port}", environment
        finally:
            process.terminate()


@contextlib.contextmanager
def run_ollama(model, directory):
    environment_overrides = {
        "OLLAMA_HOST": "127.0.0.1:{port}",
        "OLLAMA_MODELS": str(directory),
        "OLLAMA_NO_CLOUD": "1",
        "HOME": str(directory),
    }
    with run_server("ollama", ["serve"], environment_overrides, "/api/version") as (url, environment):
        template = (Path(__file__).parents[1] / "builtin" / "smollm2.gotmpl").read_text()
        (directory / "Modelfile").write_text(f'FROM {model.path}\nTEMPLATE """{template}"""\n')
        subprocess.run(["ollama", "create", "smol"], cwd=directory, env=environment, check=True, capture_output=True)
        config = f'[providers.real]\nkind = "ollama"\nbase_url = "{url}"'
        yield ContractTarget(
            "real:smol",
            config,
            unsupported_features={"tool_choice", "function_calling"},
            context_size=model.context_size,
        )
    shutil.rmtree(directory)


@contextlib.contextmanager
def run_llama_server(model):
    # This template has the instructions after tool results, which only the built-in provider adds to a request.
    template = Path(__file__).parents[1] / "builtin" / "smollm2_0_2_1.jinja"
    arguments = ["-m", "tests.support.llama_server", model.path, "2048", template]
    with run_server(sys.executable, arguments, {"LLAMA_ARG_PORT": "{port}", **THREAD_ENVIRONMENT}, "/health") as (
        url,
        _,
    ):
        config = f'[providers.real]\nkind = "compatible"\nbase_url = "{url}/v1"'
        yield ContractTarget(
            "real:smol", config, unsupported_features={"tool_choice"}, rejects_unknown_models=False, context_size=2048
        )


@pytest.fixture(scope="module", params=[*LOCAL_SERVERS, *MOCKED_MODELS, *HOSTED_MODELS])
def provider(request, tmp_path_factory):
    provider_name = request.param
    unsupported_features = UNSUPPORTED_FEATURES.get(provider_name.partition(":")[0], set())
    if provider_name in HOSTED_MODELS:
        vendor_environment = {
            variable: value
            for variable, value in ORIGINAL_ENVIRONMENT.items()
            if variable.startswith(VENDOR_VARIABLE_PREFIXES)
        }
        yield ContractTarget(provider_name, environment=vendor_environment, unsupported_features=unsupported_features)
    elif provider_name in MOCKED_MODELS:
        with contextlib.closing(MockModelServer()) as server:
            server.respond = mock_providers.create_vendor_responder(provider_name)
            kind_fields = {"preset": provider_name} if provider_name in preset_rules.MODELS else {"kind": provider_name}
            config = server.format_config(provider_name, api_key_env="VENDOR_KEY", **kind_fields)
            yield ContractTarget(
                f"{provider_name}:{MOCKED_MODELS[provider_name]}",
                config,
                {"VENDOR_KEY": mock_providers.API_KEY},
                unsupported_features,
            )
    else:
        if provider_name == "ollama" and not shutil.which(provider_name):
            pytest.skip("ollama is not on PATH")
        model_name = request.getfixturevalue("builtin_model")(SMALLEST_TOOL_CALLING_MODEL)
        model = catalog.get_model(SMALLEST_TOOL_CALLING_MODEL)
        if provider_name == "builtin":
            yield ContractTarget(model_name, context_size=model.context_size)
            return
        with (
            run_ollama(model, tmp_path_factory.mktemp(provider_name))
            if provider_name == "ollama"
            else run_llama_server(model) as target
        ):
            yield target


@pytest.fixture
def target(provider, workspace, data_directory, monkeypatch):
    (data_directory / "config.toml").write_text(provider.config)
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)
    return provider
