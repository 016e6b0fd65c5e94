"""The default title of an extraction: its schema and its files."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.documents import Document
from turnscope.formatting import format_count_with_noun

MAX_TITLE_FIELDS = 2


def build_job_title(config: ExtractionConfig, documents: Sequence[Document], schema_name: str = "") -> str:
    """Return a title such as "Invoice from march.pdf and 2 more files". An untitled schema is named by its fields."""
    field_names = list(config.json_schema.get("properties") or ["Values"])
    field_list = ", ".join(field_names[:MAX_TITLE_FIELDS]) + "…" * (len(field_names) > MAX_TITLE_FIELDS)
    title = schema_name or config.json_schema.get("title") or field_list
    sources = dict.fromkeys(document.source for document in documents if document.source)
    paths = list(dict.fromkeys(re.sub(r"(\.\w+)#.*", r"\1", source) for source in sources))  # without the sheet
    if not paths:
        return f"{title} from {format_count_with_noun(len(documents), 'document')}"
    suffix = f" and {format_count_with_noun(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
    return f"{title} from {PurePath(paths[0]).name}{suffix}"
