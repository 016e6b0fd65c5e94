import json

import pytest
from click.testing import CliRunner

from tests.support.mock_model_server import MockReply
from turnscope.cli import main
from turnscope.event_loop import run_blocking
from turnscope.tools.real_python import process_pool


@pytest.fixture
def run_command(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke_command(arguments, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        result = CliRunner().invoke(main, [*arguments.split(), "-m", "lab:m"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]

    yield invoke_command
    run_blocking(process_pool.close_processes())


def test_suite_runs_a_loaded_tool_and_check_with_separate_state_for_each_cell(run_command, server):
    def respond_with_two_calls(request):
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        return MockReply(" ".join(results)) if len(results) == 2 else MockReply(calls=[("count", {})])

    server.respond = respond_with_two_calls
    records = run_command(
        "compare suite.json --python shop.py --repeat 3 --concurrency 1",
        suite_json=json.dumps({"tools": ["count"], "cases": [{"prompt": "Go", "python": "counts_from_one"}]}),
        shop_py="total = 0\ndef count():\n    global total\n    total += 1\n    return total\n"
        "def counts_from_one(answer): return answer == '1 2', answer\n",
    )
    assert [record["outcome"] for record in records] == ["passed"] * 3


def test_imported_schema_class_rejects_and_transforms_values(run_command, server):
    server.enqueue_replies('{"code": "x"}', '{"code": "ab12"}')
    records = run_command(
        "extract note.txt --schema models.py:Part",
        note_txt="The part is ab12.",
        models_py="from pydantic import *\nclass Other(BaseModel): pass\nclass Part(BaseModel):\n    code: str\n"
        "    @field_validator('code')\n    def check_code(cls, code):\n"
        "        assert len(code) == 4, 'four characters'\n        return code.upper()\n",
    )
    assert records[0]["values"] == {"code": "AB12"}
    assert "four characters" in server.requests[-1].messages[-1]["content"]


def test_value_that_lost_a_tiebreak_stays_unsupported_after_a_validator_runs(run_command, server):
    server.enqueue_replies('{"code": "ab12", "city": "Lima", "country": "Lima"}', '{"field": "city"}')
    records = run_command(
        "extract note.txt --schema models.py:Part",
        note_txt="The part is ab12, from Lima.",
        models_py="from pydantic import *\nclass Part(BaseModel):\n    code: constr(to_upper=True)\n"
        "    city: str | None\n    country: str | None\n",
    )
    assert (records[0]["values"]["code"], records[0]["unsupported"]) == ("AB12", ["/country"])
