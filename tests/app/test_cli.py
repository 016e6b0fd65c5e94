import os
import socket
import subprocess
import sys
from unittest import mock

import pytest
from click.testing import CliRunner

import start
from tests.browser.fixtures import ROOT
from turnscope.cli import main
from turnscope.environment import load_environment


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".streamlit").mkdir()
    with mock.patch.dict(os.environ):
        yield tmp_path


def test_port_in_use_is_a_usage_error(working_directory):
    with socket.create_server(("127.0.0.1", 0)) as listening_socket:
        port = listening_socket.getsockname()[1]
        result = CliRunner().invoke(main, ["--port", str(port)])
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"port {port}" in result.stderr
    assert "--port" in result.stderr


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "turnscope", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--no-browser" in result.stdout
    assert not [name for name in ("streamlit", "langchain", "pandas", "pydantic") if name in result.stderr]


def test_precedence_is_process_environment_then_dotenv_then_secrets(working_directory):
    os.environ["SAMPLE_A"] = "real"
    (working_directory / ".env").write_text("\ufeffSAMPLE_B=dotenv\nSAMPLE_A=dotenv\n", encoding="utf-8")
    (working_directory / ".streamlit/secrets.toml").write_text(
        'SAMPLE_A="s"\nSAMPLE_B="s"\nSAMPLE_C=3\nSAMPLE_D=true\n[SAMPLE_E]\nx="y"'
    )
    load_environment()
    assert [os.environ.get(f"SAMPLE_{name}") for name in "ABCDE"] == ["real", "dotenv", "3", "true", None]


def test_invalid_secrets_error_names_the_file_and_not_the_key(working_directory):
    (working_directory / ".streamlit/secrets.toml").write_text("OPENAI_API_KEY = sk-unquoted")
    result = CliRunner().invoke(main, [])
    assert result.exit_code == 2
    assert "secrets.toml" in result.stderr
    assert "sk-unquoted" not in result.stderr


def test_uv_is_used_only_if_it_supports_the_pip_config():
    pip_config = ":env:.index-url='https://environment.test/simple'\nglobal.index-url='https://global.test/simple'"
    assert start.convert_pip_config(pip_config)["UV_DEFAULT_INDEX"] == "https://environment.test/simple"
    assert start.convert_pip_config("global.no-index='true'") is None
