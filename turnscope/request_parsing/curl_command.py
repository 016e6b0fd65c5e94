"""Reads the URL and the request body of a curl command. Nothing is expanded or run, and headers are discarded."""

import re
from typing import NamedTuple

from turnscope.errors import UserError

COMMAND_PATTERN = re.compile(r"^(?:[$>] )?(?:\w+=\S*+ ++)*+curl(?:\.exe)?(?=\s)", re.MULTILINE)
DATA_OPTIONS = ("-d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--json")
_TOKEN_PATTERN = re.compile(
    r"""(?P<continuation>[\\`][ \t]*+\n)
    | (?P<space>[^\S\n]++)
    | (?P<end>[\n;|])
    | <<-?[ ]*+['"]?(?P<delimiter>\w++)['"]?
    | '(?P<single_quoted>[^']*+)'
    | \$'(?P<ansi_quoted>(?:[^'\\]|\\.)*+)'
    | "(?P<double_quoted>(?:[^"\\]|\\.)*+)"
    | \\(?P<escaped>.)
    | (?P<bare>[^\s'"\\$;|<`]++|[$<`\\])""",
    re.VERBOSE | re.DOTALL,
)
_ANSI_ESCAPE_PATTERN = re.compile(r"\\(?:(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})|(.))", re.DOTALL)
_ANSI_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


class CurlRequest(NamedTuple):
    url: str
    body: str


def parse_curl_command(text: str) -> CurlRequest:
    """Parse the curl command in `text`. Error messages never quote it, because it may contain an API key."""
    command_matches = list(COMMAND_PATTERN.finditer(text))
    if len(command_matches) != 1:
        raise UserError(f"The text has {len(command_matches)} curl commands. Paste exactly one.")
    arguments_text = text[command_matches[0].end() :]
    if re.match(r'\s+(?:-\S+ )*+\^"|[^\n]* \^\n', arguments_text):  # cmd.exe, which escapes with carets
        arguments_text = re.sub(r"\^(.)", lambda match: match[1].strip("\n"), arguments_text, flags=re.DOTALL)
    words, here_document = _split_words(arguments_text)
    bodies = []
    for previous_word, word in zip(["", *words], words, strict=False):
        option, separator, value = word.partition("=")
        if previous_word in DATA_OPTIONS:
            bodies.append(word)
        elif separator and option in DATA_OPTIONS:
            bodies.append(value)
        elif word.startswith(("-d{", "-d@")):
            bodies.append(word[2:])
    if len(bodies) != 1:
        raise UserError(f"The curl command has {len(bodies)} request bodies. Give it one, with -d or --json.")
    body = here_document or bodies[0]
    if body.startswith("@"):
        raise UserError("The curl command reads its request body from a file or a pipe. Paste that JSON instead.")
    urls = (word.removeprefix("--url=") for word in words)
    return CurlRequest(next((url for url in urls if re.match(r"https?://|\$|localhost|127\.", url)), ""), body)


def _split_words(text: str) -> tuple[list[str], str]:
    """Return the words up to the end of the command, with POSIX quoting removed, and its here-document."""
    words: list[list[str]] = [[]]
    delimiter, index = "", 0
    while index < len(text):
        if not (token_match := _TOKEN_PATTERN.match(text, index)):
            raise UserError("The curl command has an unclosed quote. Paste the whole command.")
        index, kind = token_match.end(), str(token_match.lastgroup)
        if kind == "end":
            break
        if kind == "delimiter":
            delimiter = token_match[kind]
        elif kind == "space":
            words.append([])
        elif kind == "ansi_quoted":
            words[-1].append(_ANSI_ESCAPE_PATTERN.sub(_decode_ansi_escape, token_match[kind]))
        elif kind == "double_quoted":
            words[-1].append(re.sub(r'\\([$`"\\\n])', lambda match: match[1].strip("\n"), token_match[kind]))
        elif kind != "continuation":
            words[-1].append(token_match[kind])
    following_lines = text[index - 1 :].split("\n")[1:] if delimiter else []
    end_index = next((line_index for line_index, line in enumerate(following_lines) if line.strip() == delimiter), None)
    return ["".join(parts) for parts in words if parts], "\n".join(following_lines[:end_index])


def _decode_ansi_escape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if match[1] else _ANSI_ESCAPES.get(match[2], match[0])
