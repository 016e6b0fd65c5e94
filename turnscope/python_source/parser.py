"""Parses Python source, resolves its top-level names and evaluates its literals."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from turnscope.errors import UserError

MAX_SOURCE_CHARACTERS = 500_000
MAX_TREE_DEPTH = 150
# Python cannot print an integer of over 4,300 digits, which a hexadecimal literal can exceed.
MAX_INTEGER_BITS = 14_000

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
type Definition = ast.ClassDef | FunctionNode | ast.expr

_TOO_DEEP_MESSAGE = "The text is nested too deeply to read. Flatten it."


def create_source_error(node: ast.AST, message: str) -> UserError:
    return UserError(f"Line {getattr(node, 'lineno', 1)}: {message}")


def format_node(node: ast.AST) -> str:
    """Return the source of `node`, truncated for an error message."""
    return f"`{ast.unparse(node)[:60]}`"


def get_keyword_arguments(call: ast.Call) -> dict[str, ast.expr]:
    if any(keyword.arg is None for keyword in call.keywords):
        raise create_source_error(call, "`**` cannot be read without running the code. Write the arguments out.")
    return {str(keyword.arg): keyword.value for keyword in call.keywords}


def is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


@dataclass(frozen=True)
class ParsedSource:
    """A module's AST, its top-level definitions, and the original name of each import alias."""

    tree: ast.Module
    definitions: dict[str, Definition]
    import_aliases: dict[str, str]
    alias_parameters: dict[str, list[str]]  # the type parameters of each `type NAME[T] = ...` statement

    def get_name(self, node: ast.AST) -> str:
        """Return the last component of the name that `node` is or calls: `Field` for `pydantic.Field(...)`."""
        match node:
            case ast.Call(func=function):
                return self.get_name(function)
            case ast.Attribute(attr=name):
                return name
            case ast.Name(id=name):
                return self.import_aliases.get(name, name)
        return ""

    def resolve_name(self, node: ast.expr) -> Definition:
        """Return the definition that the name `node` is bound to, or else `node` itself."""
        return self.definitions.get(node.id, node) if isinstance(node, ast.Name) else node

    def evaluate_literal(self, node: ast.expr) -> Any:
        """Return the JSON value of a literal, a named constant or an Enum member."""
        if isinstance(node, ast.Attribute) and isinstance(enum_class := self.resolve_name(node.value), ast.ClassDef):
            members = self.get_enum_values(enum_class)
            if node.attr in members:
                return members[node.attr]
        try:
            value = ast.literal_eval(self.resolve_name(node))
            text = json.dumps(sorted(value) if isinstance(value, set) else value, allow_nan=False, ensure_ascii=False)
            return json.loads(text.encode())
        except ValueError, TypeError, OverflowError:
            raise create_source_error(
                node, f"{format_node(node)} is not a literal. Use a number, string, list or dict."
            ) from None

    def evaluate_string(self, node: ast.expr) -> str:
        value = self.evaluate_literal(node)
        if not isinstance(value, str):
            raise create_source_error(node, f"{format_node(node)} should be a string.")
        return value

    def is_enum(self, node: ast.ClassDef) -> bool:
        return any(self.get_name(base) in ("Enum", "StrEnum", "IntEnum") for base in node.bases)

    def get_enum_values(self, node: ast.ClassDef) -> dict[str, Any]:
        values: dict[str, Any] = {}
        last_number = 0
        for name, value in iter_assignments(node.body):
            if isinstance(value, ast.Attribute):
                raise create_source_error(value, "An Enum member needs a literal value. Use a number or a string.")
            if self.get_name(value) != "auto":
                values[name] = self.evaluate_literal(value)
            elif any(self.get_name(base) == "StrEnum" for base in node.bases):
                values[name] = name.lower()
            else:
                values[name] = str(len(values) + 1) if "str" in map(self.get_name, node.bases) else last_number + 1
            last_number = max(last_number, values[name]) if isinstance(values[name], int) else last_number
        return values


def iter_assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield name, value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                yield name, value


def clean_pasted_text(text: str) -> str:
    """Remove the indentation and Markdown fence from pasted text, preserving line numbers."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise UserError(f"The text is longer than {MAX_SOURCE_CHARACTERS:,} characters. Keep only the part you need.")
    text = textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n")).rstrip()
    fence_match = re.fullmatch(r"(\s*)```\w*(\n.*)```", text, re.DOTALL)
    return fence_match[1] + fence_match[2] if fence_match else text


def parse_ast(text: str) -> ast.Module:
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise UserError(f"Line {error.lineno or 1}: this is not valid Python ({error.msg}).") from None
    except ValueError:
        raise UserError(
            "The text contains characters that are invalid in Python source. Paste it again as plain text."
        ) from None
    except RecursionError, MemoryError:
        raise UserError(_TOO_DEEP_MESSAGE) from None
    nodes: list[ast.AST] = [tree]
    for _ in range(MAX_TREE_DEPTH):
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
        for node in nodes:
            value = node.value if isinstance(node, ast.Constant) else None
            if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
                raise create_source_error(node, f"An integer has over {MAX_INTEGER_BITS:,} bits. Use a smaller one.")
    if nodes:
        raise UserError(_TOO_DEEP_MESSAGE)
    return tree


def clean_python_source(text: str) -> str:
    """Clean pasted text, and blank a notebook's install lines, which are not Python."""
    return re.sub(r"^[!%]pip .*", "", clean_pasted_text(text), flags=re.MULTILINE)


def parse_source(text: str) -> ParsedSource:
    tree = parse_ast(clean_python_source(text))
    definitions: dict[str, Definition] = {}
    import_aliases: dict[str, str] = {}
    alias_parameters: dict[str, list[str]] = {}
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            import_aliases |= {alias.asname: alias.name for alias in statement.names if alias.asname}
        elif isinstance(statement, ast.ClassDef | FunctionNode):
            definitions[statement.name] = statement
        elif isinstance(statement, ast.TypeAlias):
            definitions[statement.name.id] = statement.value
            alias_parameters[statement.name.id] = [parameter.name for parameter in statement.type_params]  # type: ignore[attr-defined]
        else:
            definitions.update(iter_assignments([statement]))
    return ParsedSource(tree, definitions, import_aliases, alias_parameters)


def parse_pasted_json(text: str) -> Any:
    """Parse pasted JSON, or the equivalent Python literal (single quotes, True, None)."""
    try:
        value = json.loads(clean_pasted_text(text))
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        try:
            source = parse_source(text)
            match source.tree.body:
                case [ast.Expr(value=node) | ast.Assign(value=node)]:
                    return source.evaluate_literal(node)
        except UserError:
            pass
        raise UserError(f"Line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except ValueError:
        raise UserError(
            "The text contains a number or character that is invalid in JSON, such as NaN. Remove it."
        ) from None
    except RecursionError:
        raise UserError(_TOO_DEEP_MESSAGE) from None
    return value
