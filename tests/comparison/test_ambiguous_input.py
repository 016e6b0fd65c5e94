import pytest

from turnscope.comparison.answer_parsing import find_choice, find_number
from turnscope.comparison.suite_io import read_suite_file
from turnscope.errors import UserError


@pytest.mark.parametrize(
    "yaml_entry",
    ["contains: Größe 😀 #42", "prompt: Fix issue #7?", "vars:\n    color: #ff0000", "excludes:\n  - 1 #2"],
)
def test_unquoted_text_truncated_by_a_yaml_comment_is_rejected(yaml_entry):
    with pytest.raises(UserError, match=r"Line \d.*quotes"):
        read_suite_file("suite.yaml", f"name: é\r\ncases:\n- {yaml_entry}\n".encode())


def test_comments_and_quoted_hashes_are_accepted():
    yaml_text = 'model: a:b #c\ncases: #all\n- contains: "Issue #42" #note\n  prompt: C#7 # note\n  seed: 1 #note'
    suite_source = read_suite_file("suite.yaml", yaml_text.encode())
    assert (suite_source["model"], suite_source["cases"]) == (
        "a:b",
        [{"contains": "Issue #42", "prompt": "C#7", "seed": 1}],
    )


@pytest.mark.parametrize(
    "text",
    [
        "Es ist nicht B.",
        "B ist falsch.",
        "不是B",
        "B不对",
        "Nicht Option B",
        "I don't think the answer is B.",
        "I would never pick B.",
    ],
)
def test_option_that_may_be_negated_is_not_selected(text):
    assert find_choice(text, list("ABCD")) is None


@pytest.mark.parametrize("text", ["Antwort: B", "I'd go with option B.", "B is correct.", "It is (B) because of X."])
def test_option_in_an_affirmative_phrase_is_selected(text):
    assert find_choice(text, list("ABCD")) == "B"


@pytest.mark.parametrize("text", ["Es sind 3,5", "The answer is 3,5", "It is 1/2.", "At 10:30"])
def test_part_of_a_number_is_not_the_answer(text):
    assert find_number(text) is None


def test_referenced_files_keep_spelling_and_resolve_their_own_references(run_compare, server, tmp_path):
    (tmp_path / "vars.yaml").write_text("version: 3.10")
    (tmp_path / "columns.yaml").write_text("- {model: 'lab:m', label: 1.10, system: 'file://system.txt'}")
    (tmp_path / "system.txt").write_text("Be brief.")
    suite = {"vars": "file://vars.yaml", "columns": "file://columns.yaml", "cases": ["Python {{version}}"]}
    assert run_compare(suite, models=()).rows[0]["column"] == "1.10"
    assert [message["content"] for message in server.requests[0].messages] == ["Be brief.", "Python 3.10"]


def test_circular_file_reference_is_rejected(run_compare, tmp_path):
    (tmp_path / "columns.yaml").write_text("- file://columns.yaml")
    assert "cannot include another" in run_compare({"columns": "file://columns.yaml", "cases": ["a"]}).stderr
