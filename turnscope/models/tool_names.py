"""Maps tool names to those that providers allow: up to 64 ASCII letters, digits, underscores and hyphens."""

import re
import zlib
from collections.abc import Iterable

ALLOWED_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def build_api_names(names: Iterable[str], pattern: re.Pattern[str] = ALLOWED_NAME_PATTERN) -> dict[str, str]:
    """Map each name to a unique name that matches `pattern`. It stays similar, since the model reads it."""
    names = list(dict.fromkeys(names))
    api_names = {name: name for name in names if pattern.fullmatch(name)}
    used_names = set(api_names)
    for name in names:
        if name in api_names:
            continue
        stem = candidate = "_".join(ALLOWED_NAME_PATTERN.findall(name))
        if stem and not pattern.match(stem):  # the first character is not allowed there
            stem = candidate = f"_{stem}"
        suffix = zlib.crc32(name.encode(errors="replace"))
        while candidate in used_names or not pattern.fullmatch(candidate):
            candidate, suffix = f"{stem[:50] or 'tool'}_{suffix:x}", suffix + 1
        api_names[name] = candidate
        used_names.add(candidate)
    return api_names
