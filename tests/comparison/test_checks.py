import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnscope.comparison.answer_diff import diff_words
from turnscope.comparison.checks import Answer, evaluate_checks, parse_expectation
from turnscope.comparison.matching import compare_fields
from turnscope.comparison.suite import parse_suite
from turnscope.comparison.suite_io import apply_row_to_case, convert_case_to_row, format_yaml, read_suite_file
from turnscope.errors import UserError

JSON_SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
JSON_VALUES = st.recursive(
    JSON_SCALARS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=3),
)


def evaluate_check(check_name, expected, answer_text="", calls=()):
    answer = Answer(answer_text, [{"name": name, "args": args} for name, args in calls])
    return evaluate_checks({check_name: parse_expectation(check_name, expected)}, answer)[check_name]


@pytest.mark.parametrize(
    ("check_name", "expected", "answer_text", "expected_verdict"),
    [
        ("equals", 54, " 54\n", True),
        ("equals", "Café au lait", "cafe\u0301  AU lait", True),
        ("equals", "yes", "yes, but no", False),
        ("contains", ["paris", "France"], "Paris, France", True),
        ("contains", ["paris", "Spain"], "Paris, France", False),
        *[
            ("contains", 54, answer_text, True)
            for answer_text in ("It is 54.", "54.0", "是54个", "1,54,2", "$54, yes", "50-54", "- 54")
        ],
        *[
            ("contains", 54, answer_text, False)
            for answer_text in ("154", "540", "54.5", "0.54", "54,000", "-54", "是-54")
        ],
        ("contains", -54, "It is -54.", True),
        ("contains", 781, "5,781", False),
        *[("contains", "no", answer_text, True) for answer_text in ("No.", "**no**", "_No_, sorry", "答案是no。")],
        *[
            ("contains", "no", answer_text, False)
            for answer_text in ("Yes, it is now open", "I do not know", "casino", "noël")
        ],
        ("contains", "can", "I can\u2019t", False),
        ("contains", "D", "I'd say B", False),
        ("contains", "Paris", "Paris's museums", True),
        ("contains", "北京", "首都是北京市", True),
        ("contains", "서울", "서울입니다", True),
        ("contains", "да", "когда", False),
        ("contains", "कम", "कमी", False),
        ("contains", "C++", "Use C++17", True),
        ("contains", [54, "kg"], "54kg", True),
        ("contains", 2, "H2O", False),
        ("contains", 1000, "It is 1,000.", True),
        ("contains", "1,000", "1000", True),
        ("contains", 1234567, "1\u202f234\u202f567", True),
        ("contains", 5, "It is .5", False),
        ("contains", 0.5, "It is .5", True),
        ("contains", -8, "\u22128 °C", True),
        ("contains", -8, "5\u20138 °C", False),
        ("contains", "3.10", "Python 3.1", False),
        ("equals", 'a "well-known" fact', "A \u201cwell\u2011known\u201d fact", True),
        ("excludes", "can't", "I can\u2019t", False),
        ("excludes", "apolog", "My apologies", False),
        ("excludes", "\u2014", "well-known", True),
        ("contains_any", ["Bombay", "Mumbai"], "It is Mumbai.", True),
        ("contains_any", ["no", "never"], "Now, nevertheless", False),
        *[
            ("choice", "B", answer_text, True)
            for answer_text in (
                "b",
                "(B) Paris",
                "**B.** A is wrong",
                "A good guess is B",
                "Not A but B",
                "A) x\nB) y\nAnswer: B",
            )
        ],
        *[
            ("choice", "B", answer_text, False)
            for answer_text in (
                "A, because B fails",
                "B or C",
                "B) x\nC) y",
                "The answer is A because B fails",
                "Both",
                "Not B",
            )
        ],
        *[
            ("choice", "no", answer_text, True)
            for answer_text in ("No", "No. Yes would be wrong", "The answer is no.", "No it isn't")
        ],
        *[
            ("choice", "no", answer_text, False)
            for answer_text in ("Yes, no doubt", "No idea", "Yes and no", "Yes/No", "I do not know")
        ],
        ("choice", True, "True.", True),
        ("choice", {"answer": "spam", "options": ["spam", "not spam"]}, "This is not spam.", False),
        ("choice", {"answer": "not spam", "options": ["spam", "not spam"]}, "This is not spam.", True),
        ("equals_number", 1234.5, "9 items cost $1,234.50.", True),
        ("equals_number", 54, "Not 54 but 56", False),
        ("equals_number", 54, "The answer is **54**, which is 9 times 6.", True),
        ("equals_number", 54, "The answer is 54 + 2 = 56", False),
        ("equals_number", -5, "\u2212$5", True),
        ("equals_number", {"value": 0.3, "tolerance": 0.1}, "0.4", True),
        ("equals_number", {"value": 200, "tolerance": "1%"}, "202.1", False),
        ("equals_number", 1, "none", False),
        *[
            ("fields", {"a": "```"}, answer_text, True)
            for answer_text in (
                '````json\n{"a": "```"}\n````',
                'Here:\r\n~~~JSON\r\n{"a": "```"}\r\n~~~\r\nDone.',
                '```sh\nls\n```\nThen:\n```js\n{"a": "```"}\n```',
                '```json {"a": "```"} ```',
            )
        ],
        ("fields", {"a": ["12.50", "x"]}, '{"a": ["x", 12.5]}', True),
        ("fields", {"a": ["+5", "6.", "1_000"]}, '{"a": [1000, 6, 5]}', True),
        ("fields", {"a": "12"}, '{"a": 12}', False),
        ("fields", {"a": 1}, 'Use ```json\n{"a": 1}\n``` as is.', True),
        *[("contains", 5, answer_text, False) for answer_text in ("3,5 kg", "5,3 kg", "-$5")],
        *[("contains", 5, answer_text, True) for answer_text in ("5,00 €", "[3,5]", "1,3,5", "$3-$5")],
        ("contains", -5, "-$5", True),
        ("contains", 5781, "5{,}781", True),
        ("excludes", "sk-123", "The key is sk-12345.", False),
        ("excludes", ",", "1,000", False),
        ("excludes", 54, "154", True),
        *[("choice", "B", answer_text, True) for answer_text in ("<answer>B</answer>", r"\boxed{\text{B}}")],
        *[("choice", "no", answer_text, False) for answer_text in ("No, wait. Actually yes.", "No... or rather, yes.")],
        ("choice", "no", "No the message is about shipping", True),
        ("choice", {"answer": "C", "options": ["C", "C#"]}, "C#", False),
        ("choice", {"answer": "C#", "options": ["C", "C#"]}, "**C#**", True),
        *[
            ("equals_number", 2, answer_text, False)
            for answer_text in ("2^8", "2²", "2½", r"\frac{1}{2}", "1-2", "The answer is 2 500")
        ],
        *[
            ("equals_number", 5781, answer_text, True)
            for answer_text in (r"\boxed{5{,}781}", r"5\,781", "\uff15\uff17\uff18\uff11")
        ],
        ("equals_number", 781, "5 781", False),
        ("excludes", "sorry", "Sorry!", False),
        ("pattern", r"^\d+$", "54\n", True),
        ("pattern", r"^\d+$", "54 it is", False),
        ("pattern", r"^(a|aa)+$", "a" * 60 + "!", None),
        ("fits_schema", {"required": ["a"]}, '```json\n{"a": 1}\n```', True),
        ("fits_schema", {"required": ["a"]}, '{"b": 1}', False),
        ("fits_schema", {"required": ["a"]}, '{"a": 1', False),
        ("fields", {"a": 1, "b": None}, '{"a": 1.0, "c": 2}', True),
        ("fields", {"a": 1}, '{"a": true}', False),
        ("fields", {"a": None}, '{"a": 0}', False),
    ],
)
def test_check_returns_expected_verdict(check_name, expected, answer_text, expected_verdict):
    assert evaluate_check(check_name, expected, answer_text).passed is expected_verdict


@pytest.mark.parametrize(
    "answer_text",
    [
        *("1/5", "5/8", "1 / 5", "1\u20445", "4/5 stars", "5/50", "5 1/2", "5½", "5 ½", r"\frac{1}{5}", r"\frac{5}{8}"),
        *("5:30", "1:5", "5/3/2024", "5/5/2024", "3/5/5", "5-3-2024", "2024-5-3", "2024-3-5"),
        *("5.0.1", "5'000", "5 000"),
        *("2^5", "5^2", "2^{5}", "2**5", "5²", "5e3", "5E-3", "5 x 10^3", "5\u00d710³", "√5", r"\sqrt{5}"),
    ],
)
def test_number_does_not_match_inside_a_numeric_expression(answer_text):
    for check_name, expected in [
        ("contains", 5),
        ("contains_any", [5, 6]),
        ("equals_number", 5),
        ("choice", {"answer": 5, "options": [5, 6]}),
    ]:
        assert evaluate_check(check_name, expected, answer_text).passed is False, check_name
    assert evaluate_check("contains", answer_text, f"It is {answer_text}.").passed


@pytest.mark.parametrize(
    ("expected", "answer_text", "expected_verdict"),
    [
        *[(5, answer_text, True) for answer_text in ("5", "5/5 stars", "3-5", "5\u20137 days", "$5/month", "1/5 or 5")],
        *[(5, answer_text, True) for answer_text in ("Step 1: 5", "10/2 = 5", "5\n100", "5 m²", r"5^\circ", "5 eggs")],
        ("10:30", "10:30-11:00", True),
        ("10:30", "10:30:45", False),
        ("2024-05-03", "2024-05-03T10:30", True),
        ("5 km", "1/5 km", False),
        (12, "2024-12", False),
        (1939, "1939-45", True),
        (-5, "10^-5", False),
    ],
)
def test_contains_matches_only_a_complete_number(expected, answer_text, expected_verdict):
    assert evaluate_check("contains", expected, answer_text).passed is expected_verdict


def test_excludes_finds_a_number_inside_a_fraction():
    assert evaluate_check("excludes", 5, "1/5").passed is False


def test_tool_calls_match_in_any_order_without_extras():
    expected_calls, actual_calls = ["f", {"name": "f", "args": {"a": 1}}], [("f", {"a": 1, "b": 2}), ("f", {"a": 2})]
    assert evaluate_check("tool_calls", expected_calls, calls=actual_calls).passed
    assert not evaluate_check("tool_calls", expected_calls, calls=actual_calls[:1]).passed
    assert "Not expected: g" in evaluate_check("tool_calls", expected_calls, calls=[*actual_calls, ("g", {})]).detail
    assert evaluate_check("tool_calls", []).passed


def test_list_order_is_ignored_and_extra_item_is_a_mismatch():
    expected = {"items": [{"name": "tea", "price": 2}, {"name": "jam", "price": 3}]}
    actual = {"items": [{"name": "Jam", "price": 4}, {"name": "tea", "price": 2}, {"name": "gum"}]}
    mismatched_pointers = [field.pointer for field in compare_fields(expected, actual) if not field.matches]
    assert mismatched_pointers == ["/items/1/price", "/items/2"]


def test_long_lists_match_in_any_order():
    items = [{"id": index, "group": index % 3, "name": f"n{index}"} for index in range(2_000)]
    actual = [item | {"name": "wrong"} if item["id"] % 10 == 0 else item for item in reversed(items)]
    assert sum(not field.matches for field in compare_fields(items, actual)) == 200


def test_partial_items_are_paired_so_that_all_match():
    expected, actual = [{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1, "b": 3}]
    assert all(field.matches for field in compare_fields(expected, actual))


@given(st.lists(JSON_VALUES, max_size=6).flatmap(lambda items: st.tuples(st.just(items), st.permutations(items))))
def test_any_list_matches_its_permutation(list_pair):
    assert all(field.matches for field in compare_fields(*list_pair))


@given(JSON_VALUES)
def test_any_value_matches_itself(value):
    assert all(field.matches for field in compare_fields(value, value))


@given(st.text("ab 中.\n", max_size=30), st.text("ab 中.\n", max_size=30))
def test_diff_segments_reconstruct_both_texts(old_text, new_text):
    segments = diff_words(old_text, new_text)
    assert ("".join(segment[0] for segment in segments), "".join(segment[1] for segment in segments)) == (
        old_text,
        new_text,
    )


def parse_input_texts(suite_source):
    return [case.input_text for case in parse_suite(suite_source).cases]


def test_braces_are_literal_unless_the_suite_has_variables():
    assert parse_input_texts({"cases": ["What is {{ x }} in Jinja?"]}) == ["What is {{ x }} in Jinja?"]
    assert parse_input_texts(
        {"prompt": r"\{{a}} {{a}} {{B}}", "vars": {"b": 1}, "cases": [{"vars": {"a": "{{b}}"}}]}
    ) == ["{{a}} {{b}} 1"]
    assert parse_input_texts({"prompt": "Say {{text}}", "cases": [{"text": "hi"}]}) == ["Say hi"]
    with pytest.raises(UserError, match=r"\{\{city\}\} has no value"):
        parse_input_texts({"prompt": "{{city}}", "cases": [{"vars": {"cty": "Oslo"}}]})


@given(
    st.sampled_from(["tools", "messages", "tool_choice", "vars", "schema", "fields", "tool_calls", "stop"]), JSON_VALUES
)
def test_any_case_value_parses_or_raises_user_error(key, value):
    try:
        assert parse_suite({"cases": [{"prompt": "a", key: value}]}).cases[0].input_text == "a"
    except UserError as error:
        assert str(error).startswith("Case “1”")


@given(st.text(max_size=20) | st.sampled_from(["no", "007", "1e3", ".5", "2024-03-01", "null", "a\n b\n", "<<", "="]))
def test_suite_round_trips_through_yaml(text):
    suite_source = {"name": "S", "temperature": 1e-7, "cases": [{"prompt": text, "vars": {"x": [text, 1.5, None]}}]}
    assert read_suite_file("s.yaml", format_yaml(suite_source).encode()) == suite_source


def test_case_round_trips_through_a_table_row():
    case = {"prompt": "[a]", "contains": ["a", "b"], "tools": ["add"], "fields": {"a": 1}, "vars": {"id": "x"}}
    assert apply_row_to_case({}, convert_case_to_row(case)) == case
