"""Serializes parsed model output as Markdown that is unambiguous in Streamlit's dialect."""

import re
from collections.abc import Iterator

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from components.markdown.escaping import EMPTY_SPAN, LINE_BREAK, escape_inline, escape_markdown
from components.markdown.parser import parse_inline

MAX_PARAGRAPH_LENGTH = 100_000
HTML_LINE_BREAK_PATTERN = re.compile(r"<br ?/?>", re.IGNORECASE)
ALIGNMENTS = {"text-align:left": ":-", "text-align:center": ":-:", "text-align:right": "-:"}


def serialize_tokens(tokens: list[Token]) -> str:
    return _serialize_children(Node(tokens))


def _serialize_children(parent: Node) -> str:
    parts: list[str] = []
    for node in parent.children:
        parts += ["\n" if _is_tight_sublist(node) else "\n\n", _serialize_block(node)]
    return "".join(parts[1:])


def _is_tight_sublist(node: Node) -> bool:
    """Return whether `node` is a sublist in a tight list, which a preceding blank line would make loose."""
    previous_node = node.previous_sibling if node.level else None
    return bool(previous_node and previous_node.hidden and node.type.endswith("_list"))


def _serialize_block(node: Node) -> str:
    match node.type:
        case "paragraph":
            return _serialize_inline(node, "paragraph")
        case "heading":
            return "#" * int(node.tag[1]) + " " + _serialize_inline(node, "heading")
        case "blockquote":
            return "> " + _serialize_children(node).replace("\n", "\n> ")
        case "bullet_list" | "ordered_list":
            return "\n".join(_serialize_list_items(node))
        case "table":
            return "\n".join(_serialize_table_rows(node))
        case "hr":
            return "___"
        case _:
            fence = "``" + _build_backtick_delimiter(node.content)
            # Streamlit would render a Mermaid block as a diagram, which can load remote images.
            language = parse_fence_language(node.info).replace("mermaid", "text")
            return f"{fence}{language}\n{node.content.removesuffix(chr(10))}\n{fence}"


def parse_fence_language(info: str) -> str:
    """Return the language in a code fence's info string."""
    return re.split(r"\W", info.strip().lower().replace("c++", "cpp").replace("c#", "csharp"), maxsplit=1)[0]


def _serialize_list_items(node: Node) -> Iterator[str]:
    numbers = [int(item.info or 0) for item in node.children]
    has_explicit_numbers = node.type == "ordered_list" and set(numbers) != {1}
    delimiter = node.markup
    for index, item in enumerate(node.children):
        # Browsers number items consecutively. Changing the delimiter starts a new list, which preserves "3. 2. 1.".
        if has_explicit_numbers and index and numbers[index] != numbers[index - 1] + 1:
            delimiter = ")" if delimiter == "." else "."
        marker = f"{item.info}{delimiter} "
        body = re.sub(r"^\\\[([ xX])\\\] ", r"[\1] ", _serialize_children(item))
        yield marker + body.replace("\n", "\n" + " " * len(marker))


def _serialize_table_rows(table: Node) -> Iterator[str]:
    for section in table.children:
        for row in section.children:
            yield "|" + "|".join(f" {_serialize_inline(cell, 'cell')} " for cell in row.children) + "|"
            if section.type == "thead":
                yield "|" + "|".join(ALIGNMENTS.get(str(cell.attrs.get("style")), "-") for cell in row.children) + "|"


def _serialize_inline(node: Node, block_type: str) -> str:
    content = node.children[0].content.strip()
    if len(content) > MAX_PARAGRAPH_LENGTH:
        return escape_markdown(content)
    parts: list[str] = []
    targets: list[str] = []
    follows_closing_asterisk = False
    for token in parse_inline(content):
        match token.type:
            case "text" if block_type == "cell":
                part = "&#10;".join(map(escape_inline, HTML_LINE_BREAK_PATTERN.split(token.content)))
            case "text":
                part = escape_inline(token.content)
            case "softbreak" | "hardbreak":
                part = LINE_BREAK if block_type == "paragraph" else " "
            case "code_inline":
                part = _serialize_code_span(
                    token.content.replace("|", "\\|") if block_type == "cell" else token.content
                )
            case "display" if block_type == "paragraph" and token.level == 0:
                part = f"\n\n$$\n{_escape_tex(token.content)}\n$$\n\n"
            case "display" | "maths":
                tex = _escape_tex(token.content).replace("\n", " ").replace("\\|", "\\Vert ").replace("|", "\\vert ")
                part = f"$$ {tex} $$"
            case "link_open":
                part = "["
                targets.append(re.sub(r"([\\&])", r"\\\1", str(token.attrs["href"])))
            case "link_close":
                target = targets.pop()
                part = (escape_inline(target) if parts[-1] == "[" else "") + f"](<{target}>)"
            case _:
                part = token.markup
        # An asterisk next to a letter may not open or close emphasis. Next to punctuation it always does.
        asterisk_nesting = token.markup.startswith("*") and token.nesting
        if (asterisk_nesting == 1 and parts and parts[-1][-1].isalnum()) or (
            follows_closing_asterisk and part[:1].isalnum()
        ):
            parts.append(EMPTY_SPAN)
        follows_closing_asterisk = asterisk_nesting == -1 if part else follows_closing_asterisk
        _append_part(parts, part)
    return "".join(parts).strip()


def _append_part(parts: list[str], part: str) -> None:
    """Append `part` so that it and the previous part do not change how the other is parsed."""
    previous_part = parts[-1] if parts else ""
    if previous_part.endswith("\n\n"):
        part = "" if part == LINE_BREAK else part.lstrip(" ")
    elif previous_part == LINE_BREAK and part.startswith("\n\n"):
        parts.pop()
    elif previous_part.endswith("$$") and part.startswith("$$"):
        parts.append(EMPTY_SPAN)
    if part:
        parts.append(part)


def _escape_tex(source: str) -> str:
    return source.replace("$$", "$ $")


def _serialize_code_span(content: str) -> str:
    # Streamlit rewrites ":material/" even in code, unless it is split between two spans.
    backticks = _build_backtick_delimiter(content)
    spans = re.split(r"(?<=:material)(?=/)", content)
    return EMPTY_SPAN.join(
        f"{backticks} {span} {backticks}" if span.strip() else f"{backticks}{span}{backticks}" for span in spans
    )


def _build_backtick_delimiter(content: str) -> str:
    """Return a run of backticks that is longer than any in `content`."""
    return "`" * (1 + max(map(len, re.findall("`+", content)), default=0))
