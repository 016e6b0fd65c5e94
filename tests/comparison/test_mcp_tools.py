import json
import subprocess
import sys

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply


def test_command_runs_the_mcp_tool_that_a_suite_names(server, data_directory, tmp_path):
    command_toml = json.dumps(sys.executable)
    script_toml = json.dumps(str(ROOT / "tests" / "tools" / "mcp_server.py"))
    (data_directory / "config.toml").write_text(
        f"{server.format_config()}[mcp.notes]\n"
        f"command = {command_toml}\nargs = [{script_toml}]\nneeds_approval = false\n"
    )
    suite = {"tools": ["notes/add_note"], "cases": [{"prompt": "Go", "contains": "Stored"}]}
    (suite_path := tmp_path / "suite.json").write_text(json.dumps(suite))
    server.enqueue_replies(MockReply(calls=[("add_note", {"note": "a"})]), "Stored.")
    arguments = [sys.executable, "-m", "turnscope", "compare", suite_path, "-m", "lab:m"]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (json.loads(result.stdout)["outcome"], server.requests[1].messages[-1]["content"]) == ("passed", "1")
