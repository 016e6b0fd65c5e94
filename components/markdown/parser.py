"""Parser for model output: CommonMark with tables and maths, without the rules that would hide text."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

MAX_NESTING = 40

# No pattern matches past the next opening delimiter of its type, so unclosed delimiters still take linear time.
FORMULA_PATTERN = re.compile(
    r"\$\$(?P<display>(?:\\.|[^$\\`])+)\$\$"
    r"|\\\[(?P<brackets>(?:\\[^\[\]]|[^\\`])+)\\\]"
    r"|\\\((?P<parentheses>(?:\\[^()]|[^\\`])+)\\\)"
    r"|(?<![A-Za-z0-9$\\])\$(?P<dollars>(?:\\.|[^$\\`\n])+)\$(?:(?![A-Za-z0-9_{$])|(?=th\b))",
    re.DOTALL,
)
TEX_SYNTAX_PATTERN = re.compile(r"[\\^=]|_[{\d]|^ [A-Za-z] $")
# Matches the text between the dollar signs of two prices or two shell variables.
NON_TEX_PATTERN = re.compile(r"""^[\s(]?$|[\s/:,;("–—，、]$|^[\s,;)]|^[\d.,]++[^\\^_=]*?(?: [a-z]{2}|[^\x00-\u2e7f])""")
CODE_SPAN_OR_FORMULA_PATTERN = re.compile(rf"`[^`]+`|{FORMULA_PATTERN.pattern}")
DELIMITER_ROW_PATTERN = re.compile(r"^(?=[^\n]*\|)[ \t>|:]*+-[ \t|:-]*+$", re.MULTILINE)
MASKED_PIPE = "\0"  # normalized text has none
CJK_PATTERN = re.compile(r"[\u2e80-\ud7ff\uff00-\uffef]")
CLOSING_DELIMITERS = {"$$": "$$", "\\[": "\\]"}


def parse_blocks(text: str) -> list[Token]:
    """Return the block tokens of `text`, with their inline content unparsed."""
    tokens: list[Token] = []
    masked_text = _mask_inline_pipes(text)
    PARSER.block.parse(masked_text, PARSER, {}, tokens)
    if masked_text != text:
        for token in tokens:
            token.content = token.content.replace(MASKED_PIPE, "|")
    return tokens


def _mask_inline_pipes(text: str) -> str:
    """Mask the pipes in the formulas and code spans of each table row that has too many cells."""
    if not DELIMITER_ROW_PATTERN.search(text):
        return text
    lines, column_count = text.split("\n"), 0
    for index, (line, next_line) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        if DELIMITER_ROW_PATTERN.match(next_line):
            column_count = _count_cells(next_line)
        elif not line.strip():
            column_count = 0
        if column_count and _count_cells(line) > column_count:
            masked_line = CODE_SPAN_OR_FORMULA_PATTERN.sub(_mask_match, line)
            lines[index] = masked_line if _count_cells(masked_line) >= column_count else line
    return "\n".join(lines)


def _count_cells(row: str) -> int:
    return len(escapedSplit(row.strip(" \t>").removeprefix("|").removesuffix("|")))


def _mask_match(match: re.Match[str]) -> str:
    if match["dollars"] and not _is_tex(match["dollars"]):
        return match[0]
    return re.sub(r"(?<!\\)\|", MASKED_PIPE, match[0])


def parse_inline(content: str) -> list[Token]:
    return PARSER.parseInline(content)[0].children or []


def _parse_inline_formula(state: StateInline, silent: bool) -> bool:
    match = FORMULA_PATTERN.match(state.src, state.pos, state.posMax)
    if not match or not match.lastgroup:
        return False
    tex = match[match.lastgroup]
    if not tex.strip() or (match.lastgroup == "dollars" and not _is_tex(tex)):
        return False
    if not silent:
        token = state.push("display" if match.lastgroup in ("display", "brackets") else "maths", "", 0)
        token.content = tex.strip()
    state.pos = match.end()
    return True


def _is_tex(formula_text: str) -> bool:
    if formula_text[0] == formula_text[-1] == " ":
        return bool(TEX_SYNTAX_PATTERN.search(formula_text))
    return not NON_TEX_PATTERN.search(formula_text)


def _parse_emphasis(state: StateInline, silent: bool) -> bool:
    """Allow emphasis next to CJK text. CommonMark requires a space after "**完。**", which CJK text omits."""
    start, first_delimiter_index = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    previous_character, next_character = state.src[max(0, start - 1) : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and CJK_PATTERN.search(previous_character + next_character):
        for delimiter in state.delimiters[first_delimiter_index:]:
            delimiter.open, delimiter.close = bool(next_character.strip()), bool(previous_character.strip())
    return True


def _parse_formula_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a display formula as one paragraph, even if its lines look like list items or setext underlines."""
    first_line = getLine(state, start)
    closing_delimiter = CLOSING_DELIMITERS.get(first_line[:2])
    if not closing_delimiter or closing_delimiter in first_line[2:] or state.is_code_block(start):
        return False
    if silent:
        return True
    state.line = start + 1
    while state.line < end and not state.isEmpty(state.line) and state.sCount[state.line] >= state.blkIndent:
        state.line += 1
        if closing_delimiter in getLine(state, state.line - 1):
            break
    state.push("paragraph_open", "p", 1).map = [start, state.line]
    state.push("inline", "", 0).content = state.getLines(start, state.line, state.blkIndent, False).strip()
    state.push("paragraph_close", "p", -1)
    return True


def _parse_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table, moving each row's excess cells into its last column. Markdown would drop them."""
    first_token_index = len(state.tokens)
    if not table(state, start, end, silent):
        return False
    cells: list[Token] = []
    for token in state.tokens[first_token_index:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells[0].map:
            source_cells = escapedSplit(getLine(state, cells[0].map[0]).strip().removeprefix("|"))
            if len(source_cells) > len(cells):
                cells[-1].content = "|".join(
                    source_cells[len(cells) - 1 :] if source_cells[-1] else source_cells[len(cells) - 1 : -1]
                )
            cells = []
    return True


def _create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING}).enable(["table", "strikethrough"])
    # Link definitions and entities would not display verbatim. Without `image`, an image parses as "!" and a link.
    parser.disable(["reference", "entity", "image", "html_block", "html_inline"])
    parser.inline.ruler.before("escape", "formula", _parse_inline_formula)
    parser.inline.ruler.at("emphasis", _parse_emphasis)
    parser.block.ruler.before("fence", "formula", _parse_formula_block, {"alt": ["paragraph", "blockquote", "list"]})
    parser.block.ruler.at("table", _parse_table, {"alt": ["paragraph"]})
    return parser


PARSER = _create_parser()
