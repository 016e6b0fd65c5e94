"""Masks API keys in streamed text, and joins surrogate pairs that are split across chunks."""

import codecs

from turnscope.models.http_client import KEY_MASK, is_distinctive_secret


class StreamingKeyRedactor:
    """Buffers any suffix of the text that may be the start of a key or the first half of a surrogate pair."""

    def __init__(self, *keys: str) -> None:
        self._keys = sorted(filter(is_distinctive_secret, keys), key=len, reverse=True)
        self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")
        self.buffer = ""
        self.has_redacted_key = False

    def feed(self, text: str, is_final: bool = False) -> str:
        """Return the text that is safe to emit. With `is_final`, that includes the buffer."""
        text, self.buffer = self.buffer + self._decoder.decode(text.encode("utf-16-le", "surrogatepass"), is_final), ""
        for key in self._keys:
            if key in text:
                text, self.has_redacted_key = text.replace(key, KEY_MASK), True
        if self._keys and not is_final:
            prefix_start = min(_find_partial_key(text, key) for key in self._keys)
            text, self.buffer = text[:prefix_start], text[prefix_start:]
        return text


def _find_partial_key(text: str, key: str) -> int:
    """Return the offset of the longest suffix of `text` that is a prefix of `key`."""
    offset = text.find(key[0], -len(key))
    while offset >= 0 and not key.startswith(text[offset:]):
        offset = text.find(key[0], offset + 1)
    return len(text) if offset < 0 else offset
