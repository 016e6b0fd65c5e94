"""A generator that regroups a stream of text into sentences."""

import re
from collections.abc import AsyncIterator

# A sentence ends only where the next one begins, so that it keeps its closing quote. An ASCII period needs whitespace
# after it (3.14), and is ignored after a list number, an initial or a title.
_CLOSING_PUNCTUATION = r"""["'”’」』）)\]》*_]"""
_SENTENCE_END_PATTERN = re.compile(
    rf"(?:[。！？](?:[。！？!?…]|{_CLOSING_PUNCTUATION})*+\s*+"
    rf"|(?:[!?…]|(?<!^\d)(?<!^\d\d)(?<!\b[A-HJ-Z])(?<!\b[DM]r)(?<!\bMs)(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)\.)"
    rf"{_CLOSING_PUNCTUATION}*+\s++"
    r"|(?<=\S)[^\S\n]*+\n\s*+)(?=\S)",
    re.MULTILINE,
)
# The maximum distance before the newest chunk at which a sentence terminator can start.
_LOOKBACK_CHARACTERS = 200


async def split_sentence_stream(chunks: AsyncIterator[str]) -> AsyncIterator[str]:
    """Yield sentences whose concatenation equals that of `chunks`, regardless of the chunk boundaries."""
    buffer = ""
    async for chunk in chunks:
        sentences, buffer = split_sentences(buffer + chunk, start=max(len(buffer) - _LOOKBACK_CHARACTERS, 0))
        for sentence in sentences:
            yield sentence
    if buffer:
        yield buffer


def split_sentences(text: str, start: int = 0) -> tuple[list[str], str]:
    """Return the complete sentences in `text` and the remainder. The search for a terminator begins at `start`."""
    sentences = []
    while match := _SENTENCE_END_PATTERN.search(text, start):
        sentences.append(text[: match.end()])
        text, start = text[match.end() :], 0
    return sentences, text
