import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnscope.extraction.grounding.verification import ground_values


def find_source_text(value, text):
    spans, unsupported_pointers = ground_values({"x": value}, {}, text)
    assert ("/x" in spans) != ("/x" in unsupported_pointers)
    return text[slice(*spans["/x"])] if spans else None


@pytest.mark.parametrize(
    ("value", "text", "expected_text"),
    [
        ("Al", "She also met AL.", "AL"),
        ("Acme Sdn. Bhd.", "İß ACME SDN\nBHD. 2018", "ACME SDN\nBHD."),
        ("No. 17, 18 Jalan", "NO.17,18 JALAN", "NO.17,18 JALAN"),
        ("Strasse", "Die Straße", "Straße"),
        ("José", "Hi Jose\u0301!", "Jose\u0301"),
        ("ABC 12", "编号ＡＢＣ１２号", "ＡＢＣ１２"),
        ("炒红果", "😀我想吃炒红果这道菜", "炒红果"),
        ("20-50元", "票价在20～50元之间", "20～50元"),
        ("万达广场", "周三万达广场见", "万达广场"),
        ("5551234567", "Call (555) 123-4567", "555) 123-4567"),
        ("$", "It is $5", "$"),
        ("$5", "It is $5", "$5"),
        ("8", "for eight", "eight"),
        (8, "a table for Eight", "Eight"),
        (21, "twenty-one guests", "twenty-one"),
        (205_000, "two hundred and five thousand", "two hundred and five thousand"),
        (3, "between two and three", "three"),
        (2.5, "two and a half hours", "two and a half"),
        (1234.5, "USD 1,234.50", "1,234.50"),
        (1234.5, "1.234,50 €", "1.234,50"),
        (1234.5, "1\u202f234,50 €", "1\u202f234,50"),
        (1234, "1.234 €", "1.234"),
        (2.5, "RM2.50S", "2.50"),
        (2.5, "RM.2.50", "2.50"),
        (0.5, "only .5 left", ".5"),
        (2_500_000, "$2.5 million", "2.5 million"),
        (0.15, "15% off", "15%"),
        (-7.25, "balance −$7.25", "−$7.25"),
        (-7.25, "balance (7.25)", "7.25"),
        (50, "20-50元", "50"),
        (5, "Items:\n- 5 apples", "5"),
        (40, "sizes 30,40,50", "40"),
        (200, "价格100，200都行", "200"),
        (8, "八个人", "八"),
        (2, "两位", "两"),
        (150, "一百五一晚", "一百五"),
        (150, "人均一百五", "一百五"),
        (10_305, "一万零三百零五元", "一万零三百零五"),
        (12_000, "月薪1.2万", "1.2万"),
        (4.5, "四点五分", "四点五"),
        (-5, "零下五度", "零下五"),
        (0.2, "百分之二十", "百分之二十"),
        ("2018-05-03", "DATE 03/05/18 20:24", "03/05/18"),
        ("2018-03-05", "DATE 03/05/2018", "03/05/2018"),
        ("2024-03-01", "on March 1st, 2024.", "March 1st, 2024"),
        ("2024-03-01", "am 1. März 2024", "1. März 2024"),
        ("2024-03-01", "于2024年3月1日签", "2024年3月1日"),
        ("2024-03-21", "二〇二四年三月二十一日", "二〇二四年三月二十一日"),
        ("2024-03-01T19:30:00Z", "1 Mar 2024 at 7:30 pm", "1 Mar 2024"),
        ("19:30", "晚上七点半", "晚上七点半"),
        *(
            ("2026-03-04", f"({text})", text)
            for text in (
                *("2026년 3월 4일", "4 de março de 2026", "4 марта 2026", "4 maart 2026", "4. maaliskuuta 2026"),
                *("٤ مارس ٢٠٢٦", "4 मार्च 2026", "4 tháng 3 năm 2026", "4 มีนาคม 2569", "4 במרץ 2026", "2026. március 4"),
            )
        ),
        (0.5, "Take 1/2 tablet", "1/2"),
        (1.5, "1½ cups", "1½"),
        (2.75, "2 3/4 inches", "2 3/4"),
        (0.33, "⅓ of it", "⅓"),
        ("1/2", "½ cup", "½"),
        (4, "rated 4/5", "4"),
        (250_000, "2.5 × 10⁵ cells", "2.5 × 10⁵"),
        (24.99, "now $24^99", "24^99"),
        (3_000_000, "3 Millionen Euro", "3 Millionen"),
        (300_000_000, "3억 원", "3억"),
        (3, "3 m long", "3"),
        (5, "5千克", "5"),
        (5, "<td>5</td>", "5"),
        (5, "> 5 apples", "5"),
        (5, "4 -> 5", "5"),
        ("<0.01", "p < 0.01", "0.01"),
        ("≥18", "age >= 18", "18"),
        ("-45.00", "Balance -45.00.", "-45.00"),
        ("02134", "ZIP 02134.", "02134"),
        ("A-", "Group A-.", "A-"),
        ("Ines@example.com", "Mail <ines@example.com>.", "ines@example.com"),
        ("https://example.com/a", "See https://example.com/a.", "https://example.com/a"),
    ],
)
def test_value_is_located_despite_different_formatting(value, text, expected_text):
    assert find_source_text(value, text) == expected_text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("Al", "She also came"),
        ("Jon Smith", "John Smith"),
        ("Ann", "Anna"),
        ("C", "C++"),
        ("C++", "Plan C"),
        ("$5", "It is €5"),
        ("-5", "It is 5"),
        ("Room 12", "Room 1 2"),
        ("Room 12", "Room 123"),
        ("4分", "评分4.4分"),
        ("20-50元", "20.50元"),
        ("三人", "十三人"),
        ("RM250", "RM2.50"),
        ("007", "agent 7"),
        (2, "in 2018"),
        (5, "2.5 or 5,000"),
        (5, "it was -5"),
        (-50, "20-50"),
        (1.234, "1,234 people"),
        (1234, "1.234 metres"),
        (1, "twenty-one, or someone"),
        (3, "十三"),
        (10_000, "1.2万"),
        (1_000_000, "2 million"),
        (2, "40 m²"),
        ("2024-03-02", "1 March 2024"),
        ("2024-03-01", "1 March"),
        ("2024-03-01T08:00:00", "1 March 2024"),
        ("07:30", "7:30 pm"),
        ("2134", "ZIP 02134"),
        (2134, "ZIP 02134"),
        ("45.00", "Balance -45.00."),
        (45, "Balance 45.00- today"),
        ("$45", "Balance -$45"),
        ("A+", "Group A-."),
        ("A", "Group A-."),
        (3, "3 million"),
        ("$3", "$3m"),
        (3, "3 millones"),
        (1.2, "1.2万"),
        (0.01, "p < 0.01"),
        ("0.01", "p<0.01"),
        (">5 mg", "<5 mg"),
        ("<5", "exactly 5"),
        ("age > 5", "age < 5"),
        (1, "1½ cups"),
        (10, "10^5 cells"),
        ("holt@example.com", "dana.holt@example.com"),
        ("dana@example.com", "dana@example.com.au"),
        ("dana_holt@example.com", "dana.holt@example.com"),
        ("https://example.com/a", "https://example.com/a/b"),
        ("2026-03-04", "4 boxes 2026"),
    ],
)
def test_a_different_name_or_number_is_unsupported(value, text):
    assert find_source_text(value, text) is None


def test_judgements_and_absent_values_are_never_unsupported():
    schema = {
        "properties": {
            "mood": {"anyOf": [{"$ref": "#/$defs/mood"}, {"type": "null"}]},
            "notes": {"type": "array", "items": {"type": "string"}, "x-judgement": True},
        },
        "$defs": {"mood": {"enum": ["glad", "sad"]}},
    }
    values = {"mood": "glad", "notes": ["Short"], "paid": True, "city": None, "empty": "", "a/b": ["Paris"]}
    assert ground_values(values, schema, "Nothing here") == ({}, ["/a~1b/0"])


def test_repeated_value_gets_the_span_nearest_its_record():
    text = "Tea x 2\nCoffee x 2\nTea x 3"
    values = [{"item": "Tea", "count": 2}, {"item": "Coffee", "count": 2}, {"item": "Tea", "count": 3}]
    spans, _ = ground_values(values, {}, text)
    assert [text.count("\n", 0, start) for start, _ in spans.values()] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("values", "text", "expected_starts"),
    [
        (["Bo", "Bo", "Bo"], "Bo came. Then Bo ate. Bo left.", [0, 14, 22]),
        ({"net": 5, "total": 5}, "Net 5 total 5", [4, 12]),
        ({"name": "Bo Li", "email": "bo.li@example.com"}, "Bo Li, bo.li@example.com", [0, 7]),
        ([{"unit": "kg", "mass": 2}] * 2, "In kg:\n2\n2", [3, 7, 3, 9]),
    ],
)
def test_repeated_values_get_their_own_spans(values, text, expected_starts):
    assert [start for start, _ in ground_values(values, {}, text)[0].values()] == expected_starts


@given(
    st.text(max_size=20), st.from_regex(r"[A-Za-zé中文]{1,8}( [a-z0-9]{1,5})?", fullmatch=True), st.text(max_size=20)
)
def test_verbatim_value_is_located_in_arbitrary_text(prefix, value, suffix):
    assert (
        find_source_text(value, f"{prefix} {value} | {suffix}").replace(" ", "").casefold()
        == value.replace(" ", "").casefold()
    )


@given(st.text("0123456789.,'-e%/: 十百万零两点半年月日", max_size=25), st.sampled_from([1, 0.5, "2024-03-01", "1.5"]))
def test_arbitrary_numeric_text_never_yields_an_empty_span(text, value):
    assert find_source_text(value, text) != ""


def test_very_long_digit_sequence_does_not_break_number_parsing():
    assert find_source_text(7, "1" * 50_000 + "百万 7") == "7"


def test_one_span_supports_only_one_optional_field():
    schema, values = {"properties": {"city": {}, "country": {}}}, {"city": "Monaco", "country": "Monaco"}
    assert ground_values(values, schema, "In Monaco") == ({"/country": (3, 9)}, ["/city"])
    assert ground_values(values | {"country": "MONACO"}, schema, "In Monaco")[1] == ["/country"]
    assert ground_values(values, schema, "Monaco, Monaco")[1] == []
    required_fields_schema = {"properties": {name: {"type": "string"} for name in values}, "required": list(values)}
    assert ground_values(values, required_fields_schema, "In Monaco")[1] == []


@pytest.mark.parametrize(
    ("text", "wrong_value", "expected_value"),
    [("-₹45", 45, -45), ("-USD 45", 45, -45), ("-R$ 45,00", 45, -45), ("$4MM", 4, 4_000_000), ("≦5", 5, "≤5")],
)
def test_sign_and_magnitude_apply_across_a_currency(text, wrong_value, expected_value):
    assert find_source_text(wrong_value, text) is None
    assert find_source_text(expected_value, text)


@pytest.mark.parametrize("text", ["1 250,00", "1\u202f250 kg", "$1 250.00", "1 250.00 €", "1'250.00", "10-1 250 EUR"])
def test_digit_group_is_not_a_number(text):
    assert find_source_text(1250, text)
    assert [find_source_text(value, text) for value in (250, "250", "250,00", 1)] == [None] * 4


@pytest.mark.parametrize(
    "text", ["2 250.00", "120 250 300", "2024-03-12 250,00", "9:30 250,00", "A4 250,00", "1\t250,00"]
)
def test_number_after_another_number_is_supported(text):
    assert find_source_text(250, text)


@pytest.mark.parametrize(
    ("text", "struck_value", "expected_value"),
    [
        ("Price: ~~80~~ 65 EUR", 80, 65),
        ("Price: ~~80~~ 65 EUR", "~~80~~", "~~80~~ 65 EUR"),
        ("Due ~~1 March 2024~~ 8 March 2024", "2024-03-01", "2024-03-08"),
        ("Ann ~~Fox~~~~Kim~~ Lee", "Kim", "Ann Lee"),
        ("8\u03360\u0336 65", 8, 65),
        ("~~~Menu~~~ ~~Tea~~\n~~ Jam ~~", "Tea", "Menu"),
    ],
)
def test_struck_text_supports_no_value(text, struck_value, expected_value):
    assert find_source_text(struck_value, text) is None
    assert find_source_text(expected_value, text)


def test_value_that_is_both_struck_and_current_gets_the_current_span():
    assert ground_values({"x": 80}, {}, "~~80~~ 80") == ({"/x": (7, 9)}, [])
