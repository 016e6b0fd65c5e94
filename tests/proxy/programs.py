"""Runs test programs through `turnscope run`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM_KEY = "sk-program-0123456789"


def write_program(directory, source):
    (path := directory / "program.py").write_text(source)
    return path


def build_run_command(program_path, *options):
    return [sys.executable, "-m", "turnscope", "run", *map(str, options), "--", sys.executable, str(program_path)]


def build_provider_variables(server):
    """Return the environment variables that point every client at `server`."""
    return {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "ANTHROPIC_BASE_URL": server.url,
        "DEEPSEEK_API_BASE": f"{server.url}/v1",
        "DEEPSEEK_BASE_URL": f"{server.url}/v1",
        "OLLAMA_HOST": server.url,
    }


def build_run_environment(server, **extra_environment):
    default_environment = {"PYTHONPATH": str(ROOT), "OPENAI_API_KEY": PROGRAM_KEY}
    return os.environ | build_provider_variables(server) | default_environment | extra_environment


def run_program(server, program_path, *options, stdin="", **extra_environment):
    return subprocess.run(
        build_run_command(program_path, *options),
        env=build_run_environment(server, **extra_environment),
        cwd=program_path.parent,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
    )
