"""Finds the top-level names that a statement writes, to select the statements that a tool depends on."""

import ast
from collections.abc import Iterator

from turnscope.python_source.parser import FunctionNode, ParsedSource


def find_written_names(source: ParsedSource, node: ast.AST) -> Iterator[str]:
    """Yield the top-level names that a statement binds or mutates, directly or through a user-defined function."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))) | ast.comprehension():
            pass
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias(name=name, asname=alias):
            yield alias or name.split(".")[0]
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.Expr(value=ast.Call(func=callee, args=args)) if isinstance(
            function := source.resolve_name(callee), FunctionNode
        ):
            yield from (name for argument in args for name in _find_root_variable(source, argument))
            yield from (name for child in ast.walk(function) for name in _find_mutated_names(source, child))
        case _:
            yield from _find_mutated_names(source, node)
            for child in ast.iter_child_nodes(node):
                yield from find_written_names(source, child)


def _find_mutated_names(source: ParsedSource, node: ast.AST) -> list[str]:
    match node:
        case ast.Global(names=names):
            return names
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
            return _find_root_variable(source, node)
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            return ["random"] if method.attr == "seed" else _find_root_variable(source, method)
    return []


def _find_root_variable(source: ParsedSource, node: ast.expr) -> list[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) and isinstance(source.definitions.get(node.id), ast.expr) else []
