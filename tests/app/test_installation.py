"""The real app, started in each supported way from a directory outside the checkout."""

import http.client
import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from components.error_display import UNEXPECTED_ERROR_MESSAGE
from tests.browser.fixtures import ROOT, build_streamlit_command, run_app

PAGE_TITLES = ["Chat", "Tools", "Extract", "Compare", "History", "Models"]
SOURCE_PATHS = [
    "turnscope",
    "components",
    "pages",
    "schemas",
    ".streamlit/config.toml",
    "app.py",
    "README.md",
    "LICENSE",
]
DARK_BACKGROUND_COLOR = "rgb(16, 18, 28)"


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def checkout_directory(tmp_path_factory):
    """A copy of the working tree's files, with a secrets file that must not be packaged."""
    directory = tmp_path_factory.mktemp("checkout")
    (directory / ".streamlit").mkdir()
    for name in [*SOURCE_PATHS, ".gitignore", "pyproject.toml", "requirements.txt", "requirements-dev.txt"]:
        if (ROOT / name).is_dir():
            # Other processes create and rename temporary files in __pycache__ during the copy.
            shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, directory / name)
    (directory / ".streamlit/secrets.toml").write_text('KEY = "secret"')
    return directory


def install_package(source, target_directory):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--python", sys.executable]
    run_command(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        *options,
        "--no-cache",
        "--target",
        target_directory,
        source,
        cwd=target_directory,
    )
    return {path.relative_to(target_directory).as_posix() for path in target_directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def installed_wheel(checkout_directory, tmp_path_factory):
    wheel_directory, target_directory = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", wheel_directory, cwd=checkout_directory)
    return target_directory, install_package(next(wheel_directory.glob("*.whl")), target_directory)


def test_the_wheel_has_no_generic_name_and_no_secret(installed_wheel):
    _, installed_files = installed_wheel
    assert all(name.startswith(("turnscope", "bin/", "Scripts/", ".lock")) for name in installed_files)
    assert not [name for name in installed_files if "secrets.toml" in name]


def test_git_url_installs_the_same_files_as_the_wheel(checkout_directory, installed_wheel, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")
    git_options = ["-c", "user.name=Test", "-c", "user.email=test@a.test", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*git_options, "commit", "--no-verify", "-m", "All"]):
        run_command("git", *command, cwd=checkout_directory)
    installed_files = install_package(f"git+{checkout_directory.as_uri()}", tmp_path / "home")
    assert {name for name in installed_files ^ installed_wheel[1] if ".dist-info" not in name} == set()


def test_the_installed_command_serves_every_page_with_its_theme(installed_wheel, page, data_directory):
    target_directory, _ = installed_wheel
    command = [next(target_directory.glob("*/turnscope*")), "--port=0", "--no-browser"]
    page.emulate_media(color_scheme="dark")
    with run_app(data_directory, {"PYTHONPATH": str(target_directory)}, command) as app:
        page.goto(f"{app.url}/models")
        expect(page).to_have_title("Models · Turnscope")
        for name in PAGE_TITLES:
            page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click()
            expect(page).to_have_title(f"{name} · Turnscope")
            expect(page).to_have_url(re.compile(rf"/{'' if name == 'Chat' else name.lower()}(\?.*)?$"))
            expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        expect(page.get_by_test_id("stApp")).to_have_css("background-color", DARK_BACKGROUND_COLOR)
        expect(page.get_by_role("button", name="Deploy")).to_have_count(0)
        assert "Traceback" not in app.log_path.read_text()


def test_streamlit_run_has_the_same_protections_as_the_command(data_directory, tmp_path):
    (tmp_path / ".env").write_text("TURNSCOPE_ALLOWED_HOSTS=lab.test")
    with run_app(data_directory, command=build_streamlit_command(ROOT / "app.py"), cwd=tmp_path) as app:
        address = urlsplit(app.url)

        def send_get_request(path, **headers):
            connection = http.client.HTTPConnection(address.netloc, timeout=30)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                connection.close()
                return response

        upgrade_headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        upgrade_headers["Sec-WebSocket-Key"] = "A" * 22 + "=="
        assert address.hostname == "127.0.0.1"
        assert "default-src 'self'" in send_get_request("/tools").headers["Content-Security-Policy"]
        assert [send_get_request("/", Host=name).status for name in ("lab.test", "other.test")] == [200, 403]
        assert send_get_request("/_stcore/stream", Origin=app.url, **upgrade_headers).status == 101
        assert send_get_request("/_stcore/stream", Origin="https://lab.test", **upgrade_headers).status == 101
        assert send_get_request("/_stcore/stream", Origin="http://localhost:1", **upgrade_headers).status == 403
        assert send_get_request("/_stcore/stream", Host="other.test", **upgrade_headers).status == 403


def test_an_unexpected_error_shows_no_detail():
    script = "from components.error_display import show_uncaught_error\nshow_uncaught_error(KeyError('sk-secret'))"
    assert AppTest.from_string(script).run(timeout=30).error[0].value == UNEXPECTED_ERROR_MESSAGE
