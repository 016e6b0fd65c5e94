"""Long tokenized replies for each Markdown shape. The last token always ends with LAST_TOKEN."""

import itertools

LAST_TOKEN = "FINIS"
SECTION_TEMPLATE = (
    "## Part {n}\n\nA **stream** arrives in small pieces, and the page has to show each of them while the `next` is on "
    "its way. That gets harder as the reply grows, unless finished text is left alone.\n\n"
    "- the first point, number {n}\n- a second point with *emphasis*\n\n"
    "```python\ndef part_{n}(x):\n    return x + {n}\n```\n\n"
)
# Each value is (prefix, repeated template, characters per token).
SHAPES = {
    "markdown": ("", SECTION_TEMPLATE, 4),
    "code": ("```python\n", "def step_{n}(value):\n    return compute(value, {n})  # a note\n\n", 4),
    "table": (
        "| Id | Name | City | Note |\n|--:|---|---|---|\n",
        "| {n} | Person {n} | Paris | a **short** note |\n",
        4,
    ),
    "list": ("", "{n}. A point about item {n}, with a **few** more words\n   - and a detail under it\n", 4),
    "chinese": ("", "第{n}句话说明模型怎样逐字生成回答，而页面必须及时显示每一个字。", 2),
    "nested": ("1. Write this:\n\n   ```python\n", "   def step_{n}(value):\n       return value + {n}\n\n", 4),
    "quote": ("", "> Line {n} of a long quotation, which never seems to end.\n", 4),
    "word": ("", "x{n}", 4),
}
SUFFIXES_BY_SHAPE = {"closed": "```\n\nThat is all. "}
SHAPES["closed"] = SHAPES["code"]


def generate_tokens(shape, token_count):
    text, repeated_template, token_length = SHAPES[shape]
    repeat_numbers = itertools.count(1)
    while len(text) < token_count * token_length:
        text += repeated_template.format(n=next(repeat_numbers))
    return [text[start : start + token_length] for start in range(0, len(text), token_length)] + [
        SUFFIXES_BY_SHAPE.get(shape, "") + LAST_TOKEN
    ]
