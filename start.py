"""Create .venv if it is missing or outdated, then run Turnscope or its tests.

python start.py [turnscope arguments]
python start.py test [pytest arguments]
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON = (3, 15)
ROOT = Path(__file__).resolve().parent
VENV_PATH = ROOT / ".venv"
VENV_PYTHON = str(VENV_PATH / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

# uv installs many times faster than pip, but does not read pip's settings. These settings have a uv equivalent.
UV_VARIABLES_BY_PIP_SETTING = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "constraint": "UV_CONSTRAINT",
    "cert": "SSL_CERT_FILE",
    "timeout": "UV_HTTP_TIMEOUT",
    "default-timeout": "UV_HTTP_TIMEOUT",
}
IGNORED_PIP_SETTINGS = {"disable-pip-version-check", "no-cache-dir", "cache-dir", "root-user-action", "progress-bar"}


def main() -> None:
    if sys.version_info < MIN_PYTHON:  # an older interpreter can still parse this file
        sys.exit(f"Turnscope needs Python 3.15 or newer, and this is {sys.version.split()[0]}.")
    arguments = sys.argv[1:]
    if arguments[:1] == ["test"]:
        install_dependencies("dev")
        os.chdir(ROOT)
        exec_command([VENV_PYTHON, "-m", "pytest", *arguments[1:]])
    else:
        install_dependencies("")
        exec_command([VENV_PYTHON, "-P", "-m", "turnscope", *arguments])


def install_dependencies(extra: str) -> None:
    requirement_files = [ROOT / "pyproject.toml", *sorted(ROOT.glob("requirements*.txt"))]
    requirements_hash = hashlib.sha256(
        b"".join([bytes(ROOT), *(path.read_bytes() for path in requirement_files)])
    ).hexdigest()
    stamp_path = VENV_PATH / "turnscope-installed"
    if (
        Path(VENV_PYTHON).exists()
        and stamp_path.exists()
        and stamp_path.read_text() in (requirements_hash + extra, requirements_hash + "dev")
    ):
        return
    print("Installing Turnscope into .venv. This happens once.", file=sys.stderr)
    if not is_venv_usable():
        try:
            venv.create(VENV_PATH, clear=True, with_pip=True, symlinks=os.name != "nt")
        except (OSError, subprocess.CalledProcessError, SystemExit):
            sys.exit(
                f"Cannot create {VENV_PATH}. "
                "Check that the directory is writable and Python's venv module is installed."
            )
    project_requirement = f".[{extra}]" if extra else "."
    if not (
        install_with_uv(project_requirement)
        or run_module("pip", "install", "--no-compile", "--editable", project_requirement)
    ):
        sys.exit("The installation failed, for the reason above. Fix that and run this command again.")
    stamp_path.write_text(requirements_hash + extra)


def is_venv_usable() -> bool:
    """Return whether .venv has pip and a supported Python, which a .venv from an earlier release may lack."""
    script = f"import pip, sys; sys.exit(sys.version_info < {MIN_PYTHON})"
    return Path(VENV_PYTHON).exists() and subprocess.call([VENV_PYTHON, "-c", script]) == 0


def install_with_uv(project_requirement: str) -> bool:
    pip_config_result = subprocess.run([VENV_PYTHON, "-m", "pip", "config", "list"], capture_output=True, text=True)
    uv_environment = convert_pip_config(pip_config_result.stdout)
    if uv_environment is None or not run_module("pip", "install", "--quiet", "--disable-pip-version-check", "uv"):
        return False
    install_options = ["--python", VENV_PYTHON, "--editable", project_requirement]
    return run_module("uv", "pip", "install", *install_options, environment_overrides=uv_environment)


def convert_pip_config(pip_config: str) -> "dict[str, str] | None":
    """Convert the output of `pip config list` to uv's variables. Return None if a setting has no equivalent."""
    # Like pip, take the best version from any index.
    uv_environment = {"UV_INDEX_STRATEGY": "unsafe-best-match"}
    # pip's variables, listed under ":env:", override its files.
    for line in sorted(pip_config.splitlines(), key=lambda line: line.startswith(":env:")):
        key, _, value = line.partition("=")
        setting_name = key.rpartition(".")[2]
        if setting_name in UV_VARIABLES_BY_PIP_SETTING:
            values = value.strip("'\"").replace("\\\\", "/").replace("\\n", " ").split()
            separator = "," if setting_name == "find-links" else " "
            uv_environment[UV_VARIABLES_BY_PIP_SETTING[setting_name]] = separator.join(values)
        elif setting_name not in IGNORED_PIP_SETTINGS:
            return None
    return uv_environment


def run_module(*command: str, environment_overrides: "dict[str, str] | None" = None) -> bool:
    # Standard output is kept for the results of `python start.py compare` and `extract`.
    environment = {**os.environ, **(environment_overrides or {})}
    return subprocess.call([VENV_PYTHON, "-m", *command], cwd=ROOT, env=environment, stdout=sys.stderr) == 0


def exec_command(command: "list[str]") -> None:
    if os.name != "nt":
        os.execv(VENV_PYTHON, command)
    # Windows cannot replace a process. Ctrl+C reaches both, so the parent ignores it and the child handles it.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main()
