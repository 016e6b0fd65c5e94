import pytest

from turnscope.errors import UserError
from turnscope.files.readers import read_text

EXPECTED_TEXT_BY_HTML = {
    "<style>p{}</style><h1>Caf&eacute;</h1><p>One\n <b>two</b><br>three<script>x()</script>": "Café\nOne two\nthree",
    "<p>€7<sup>50</sup>, 3<sup>rd</sup>, H<sub>2</sub>O, 101<sub>2</sub>, 2<sup>n + 1</sup>": (
        "€7^50, 3rd, H2O, 101_2, 2^(n + 1)"
    ),
    "<style>.c{vertical-align:top}</style>7<span class=c>50</span>": "7^50",
    "<style>.old{text-decoration:line-through}</style><span class=old>30</span>25 <del>a <s>b</s></del>": (
        "~~30~~ 25 ~~a b~~"
    ),
    "<style>p{display:none} p#a{display:block} @media print{#a{display:none}}</style><p>no<p id=a>yes": "yes",
    "<p hidden>a<p style='opacity:0'>b<p style='max-height:0;overflow:hidden'>c<p>d": "d",
    "<p style='position:absolute;width:1px;height:1px;overflow:hidden'>a<p>b": "b",
    "<p style='visibility:hidden'>a<b style='visibility:visible'>b</b>": "b",
    "<div style='font-size:0'>a<p style='font-size:12px'>b</div>": "b",
    "Name <input value=Ana><input type=hidden value=x><input type=checkbox checked>A<input type=radio>B": (
        "Name Ana ☒ A ☐ B"
    ),
    "Size<select><option>S<option selected>M</select>": "Size M",
    "<ol start=3><li>a<li value=9>b<ol type=i start=4><li>c</ol><li>d</ol>": "3. a\n9. b\niv. c\n10. d",
    "<math><mfrac><mn>3</mn><mrow><mi>x</mi><mo>+</mo><mn>1</mn></mrow></mfrac></math>": "3/(x+1)",
    "<table><tr><td><td>Q1<td>Q2<tr><td><p>a<p>b<td><p>&nbsp;<td><div>5</div></table>": "\tQ1\tQ2\na b\t\t5",
    "<table><tr><td>a<td rowspan=2>b<td>c<tr><td>d<td>e<tr><td colspan=2>f<td>g</table>": "a\tb\tc\nd\tb\te\nf\t\tg",
    "<table><tr><td><p>Hi<table><tr><td>a<td>b<tr><td><td>c</table></table>": "Hi\na\tb\n\tc",
    "<table><tr><td>a<td style='display:none'>b<td>c</table>": "a\tc",
}


@pytest.mark.parametrize("html", EXPECTED_TEXT_BY_HTML)
def test_text_is_what_a_browser_displays(html):
    assert read_text("a.html", html.encode()).text == EXPECTED_TEXT_BY_HTML[html]


def test_external_stylesheets_are_not_loaded(tmp_path):
    (path := tmp_path / "a.css").write_text("p{display:none}")
    html = f'<style>@import "{path}";</style><link rel=stylesheet href="{path}"><p>visible'
    assert read_text("a.html", html.encode()).text == "visible"


def test_deep_nesting_is_read_up_to_the_limit():
    assert read_text("a.html", b"<div>" * 5000 + b"deep" + b"</div>" * 5000 + b"after").text == "deep\nafter"
    with pytest.raises(UserError, match="levels of nested elements"):
        read_text("a.html", b"<style></style>" + b"<div>" * 50_000)


def test_list_can_start_at_zero():
    assert read_text("a.html", b'<ol start="0"><li>a<li>b</ol>').text == "0. a\n1. b"


@pytest.mark.parametrize(
    ("html", "expected_text"),
    [
        ("1<sup>1</sup>/<sub>2</sub> cups", "1 1/2 cups"),
        ("<button>1</button><button>2</button>3<img src=a>4", "1 2 3 4"),
        ('<p style="opacity:0;transition:opacity 1s">Fades in<p style="opacity:0">Hidden', "Fades in"),
    ],
)
def test_adjacent_numbers_are_not_merged_and_animated_text_is_read(html, expected_text):
    assert read_text("a.html", html.encode()).text.split() == expected_text.split()
