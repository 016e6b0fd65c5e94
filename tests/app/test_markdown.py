import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from components.markdown.escaping import EMPTY_SPAN, escape_markdown
from components.markdown.parser import parse_blocks, parse_inline
from components.markdown.rendering import build_elements
from components.markdown.segments import Element
from components.markdown.streaming import StreamingText
from tests.app.markdown_samples import SHAPES, generate_tokens

INLINE_FRAGMENTS = [
    *"*_`$|>#-+=\\[]()<!:~&{ \t\r\0\ud800",
    "**",
    "$$",
    "\\(",
    "\\)",
    "\\[",
    "\\]",
    "```",
    "1. ",
    "- ",
    "    ",
]
BLOCK_FRAGMENTS = [
    "\n",
    "\n\n",
    "\n```py\n",
    "\n|a|b|\n|-|-|\n",
    "\n2. ",
    "\n- ",
    "\n# ",
    "\n> ",
    "\n$$\n",
    "word " * 50,
]
markdown_fragments = st.lists(
    st.sampled_from([*INLINE_FRAGMENTS, *BLOCK_FRAGMENTS * 2, "a", "字", "![x](http://a.test/x)"]), max_size=80
)


class FakeContainer:
    """A fake Streamlit container that records its current elements and every body sent to it."""

    def __init__(self, sent_bodies):
        self.sent_bodies, self.element, self.children = sent_bodies, None, []

    def empty(self):
        return self._add_child(FakePlaceholder(self.sent_bodies))

    def _add_child(self, child):
        self.children.append(child)
        return child

    def get_elements(self):
        return (
            (self.element,)
            if self.element
            else tuple(element for child in self.children for element in child.get_elements())
        )


class FakePlaceholder(FakeContainer):
    def empty(self):
        self.element, self.children = None, []

    grid = empty

    def container(self, **_):
        self.element, self.children = None, [FakeContainer(self.sent_bodies)]
        return self.children[0]

    def markdown(self, body, **_):
        self.element = Element(body)
        self.sent_bodies.append(body)

    def code(self, body, language):
        self.element = Element(body, language or "")
        self.sent_bodies.append(body)


def stream_chunks(chunks):
    container, text = FakeContainer([]), ""
    streaming_text = StreamingText(container)
    for chunk in chunks:
        text += chunk
        streaming_text.update(text)
    return container, streaming_text, text


def extract_formulas(text):
    return [token.content for token in parse_inline(text) if token.type in ("maths", "display")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$x$, $n$th and $2x + 1$", ["x", "n", "2x + 1"]),
        (r"\(a_1\) \[ b^2 \] $$c$$ $ \pi r^2 $", ["a_1", "b^2", "c", r"\pi r^2"]),
        (r"面积是$\pi r^2$。", [r"\pi r^2"]),
        (r"It costs $5, where $r$ is $\$3$", ["r", r"\$3"]),
        ("$5-$10, $5 and $10, US$5 or 6$", []),
        ("from $5 up to 10$", []),
        ('$HOME/$USER $PATH:$HOME ${A}${B} "$a" "$b" $a$b $(x) $(y)', []),
        ("`$x$` and $ 5 or $ 6", []),
    ],
)
def test_dollar_signs_delimit_maths_only_around_a_formula(text, expected):
    assert extract_formulas(text) == expected


@given(markdown_fragments.map("".join))
@settings(max_examples=200)
def test_sanitized_text_has_no_image_and_encodes_as_utf8(text):
    for element in build_elements(text):
        element.body.encode()
        if element.language is None and "$$" not in element.body:
            assert "<img" not in MarkdownIt("commonmark").enable("table").render(element.body)


@given(
    st.lists(
        st.sampled_from([fragment for fragment in INLINE_FRAGMENTS if fragment.isprintable()] + ["a", ":x:", "->"])
    ).map("".join)
)
def test_escaped_text_parses_to_the_original(text):
    inline_contents = [
        token.content for token in parse_blocks(escape_markdown(text).replace(EMPTY_SPAN, "")) if token.type == "inline"
    ]
    tokens = parse_inline("".join(inline_contents).replace("\\[", "["))
    assert "".join(token.content for token in tokens) == text.strip()


@given(markdown_fragments, st.integers(1, 60))
@example(["1. ", "word " * 100, "\n\n2. b\n"], 1)
@example(["word " * 100, "\n$$", "a + " * 20, "b$$ more"], 1)
@settings(max_examples=100)
def test_streamed_output_equals_static_output(fragments, chunk_size):
    full_text = "".join(fragments)
    container, streaming_text, text = stream_chunks(
        full_text[start : start + chunk_size] for start in range(0, len(full_text), chunk_size)
    )
    streaming_text.finish(text)
    assert container.get_elements() == build_elements(text)


@pytest.mark.parametrize("shape", SHAPES)
def test_frame_size_is_bounded_and_includes_the_last_token(shape):
    tokens = generate_tokens(shape, 2500)
    container, streaming_text, text = stream_chunks(
        "".join(tokens[start : start + 40]) for start in range(0, len(tokens), 40)
    )
    assert max(map(len, container.sent_bodies)) < 2500
    assert "FINIS" in container.get_elements()[-1].body
    streaming_text.finish(text)
    assert container.get_elements() == build_elements(text)


def test_text_after_long_code_in_a_nested_list_streams_as_a_paragraph():
    container, _, _ = stream_chunks(["1. a\n   - b\n     ```\n", *["     x = 1\n"] * 400, "     ```\n\n", "After\n"])
    assert container.get_elements()[-1].body.endswith("```\n\nAfter")


def test_a_tight_list_stays_tight():
    assert build_elements("1. a\n   - b\n2. c") == (Element("1. a\n   - b\n2. c"),)


def test_replacing_the_text_removes_stale_elements():
    container, streaming_text, _ = stream_chunks(["a\n\n```\nb\n```\n\nc\n\n", "d\n"])
    streaming_text.update("other")
    assert container.get_elements() == (Element("other"),)


@pytest.mark.parametrize("text", [">" * 500 + " kept", "- " * 500 + "kept", "|a|\n|-|\n|b|kept|", "[kept]: /a"])
def test_no_text_is_dropped(text):
    assert "kept" in build_elements(text)[0].body


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("| a<br>b<BR/>c | `<br>` |", "| a&#10;b&#10;c | ` <br> ` |"),
        ("| $P(r|c)$ | rain |", r"| $$ P(r\vert c) $$ | rain |"),
        (r"| \(|x|\) | `a|b` |", r"| $$ \vert x\vert  $$ | ` a\|b ` |"),
        ("|$|$|", r"| \$ | \$ |"),
    ],
)
def test_table_cells_retain_line_breaks_and_pipes(row, expected):
    (element,) = build_elements(f"{row}\n|-|-|\n{row}\n")
    assert element.body.splitlines() == [expected, "|-|-|", expected]
