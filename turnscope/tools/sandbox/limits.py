"""Detects constructs that the sandbox would run differently from Python, and raises SandboxLimitError for them."""

import ast

from turnscope.python_source.annotation_converter import AnnotationConverter
from turnscope.python_source.class_members import find_injected_parameters, get_class_kind, parse_class
from turnscope.python_source.parser import FunctionNode, ParsedSource
from turnscope.tools.tool import SandboxLimitError

# The sandbox raises these for an unsupported feature, so they are indistinguishable from a bug in the tool.
LIMIT_EXCEPTIONS = (ImportError, AttributeError, NameError, TypeError, RuntimeError, PermissionError, MemoryError)

_UNCONVERTED_TYPES = ("Decimal", "UUID", "timedelta", "AnyUrl", "HttpUrl", "EmailStr")
# Pydantic's settings, field options and decorators that change a value as it is validated or dumped.
_VALUE_CHANGING_FEATURES = {
    *("str_strip_whitespace", "str_to_lower", "str_to_upper", "use_enum_values", "serialize_by_alias"),
    *("exclude", "computed_field", "field_serializer", "model_serializer"),
}
# An `except` clause that names one of these would catch the error for an unsupported feature.
_BROAD_EXCEPTION_NAMES = {
    *("Exception", "BaseException", "ImportError", "ModuleNotFoundError", "AttributeError"),
    *("RuntimeError", "OSError", "IOError", "PermissionError"),
}


def create_limit_error(line: int, reason: str) -> SandboxLimitError:
    return SandboxLimitError(f"Line {line}: {reason} This tool needs real Python.")


def is_exception_class(source: ParsedSource, node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef) and any(
        source.get_name(base).endswith(("Error", "Exception")) for base in node.bases
    )


def insert_limit_handlers(source: ParsedSource, statement: ast.Try) -> None:
    """Insert handlers before a broad `except` in `statement`, so that it cannot catch LIMIT_EXCEPTIONS."""
    for index, handler in enumerate(statement.handlers):
        if not handler.type or _BROAD_EXCEPTION_NAMES & _collect_names(source, handler.type):
            exception_names = ", ".join(exception.__name__ for exception in LIMIT_EXCEPTIONS)
            guard_statement = ast.parse(
                "try: pass\n"
                "except _SandboxLimit: raise\n"
                f"except ({exception_names}) as _error: raise _SandboxLimit('{statement.lineno}:' + repr(_error))"
            ).body[0]
            assert isinstance(guard_statement, ast.Try)
            statement.handlers[index:index] = guard_statement.handlers
            return


def validate_statements(
    source: ParsedSource, function: FunctionNode, converter: AnnotationConverter, statements: list[ast.stmt]
) -> None:
    """Raise SandboxLimitError for the first construct in `statements` that the sandbox would run incorrectly."""
    for name in _UNCONVERTED_TYPES:
        if node := converter.type_nodes.get(name):
            raise create_limit_error(node.lineno, f"The sandbox cannot convert an argument to {name}.")
    injected_names = [argument.arg for argument in find_injected_parameters(source, function)]
    for child in ast.walk(function):
        if isinstance(child, ast.Name) and child.id in injected_names:
            raise create_limit_error(child.lineno, f"The sandbox cannot supply the injected argument `{child.id}`.")
    for statement in statements:
        for child in ast.walk(statement):
            is_in_definition = isinstance(statement, FunctionNode | ast.ClassDef)
            reason = _describe_limit(source, child, is_in_definition)
            if reason := reason or _describe_type_test_limit(source, child, statements):
                raise create_limit_error(getattr(child, "lineno", statement.lineno), reason)


def _describe_type_test_limit(source: ParsedSource, node: ast.AST, statements: list[ast.stmt]) -> str:
    """Describe a type test whose result differs because a substitute in prelude.py has other base classes."""
    match node:
        case ast.ExceptHandler(type=ast.expr() as caught_type) if {"OSError", "IOError"} & _collect_names(
            source, caught_type
        ):
            if "ToolException" in _collect_names(source, *statements):
                return "The sandbox cannot tell a ToolException from an OSError."
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, tested_types]):
            has_enum = any(isinstance(child, ast.ClassDef) and source.is_enum(child) for child in statements)
            if has_enum and {"str", "int"} & _collect_names(source, tested_types):
                return "The sandbox cannot tell whether a member of an Enum is a str or an int."
    return ""


def _collect_names(source: ParsedSource, *nodes: ast.AST) -> set[str]:
    return {source.get_name(child) for node in nodes for child in ast.walk(node)}


def _describe_limit(source: ParsedSource, node: ast.AST, is_in_definition: bool) -> str:
    match node:
        case ast.ExceptHandler(type=ast.expr() as caught_type) if any(
            is_exception_class(source, source.resolve_name(name))
            for name in getattr(caught_type, "elts", [caught_type])
        ):
            return "The sandbox cannot tell a custom exception class from its base class."
        case ast.ClassDef() if is_exception_class(source, node):
            if any(not isinstance(child, ast.Pass | ast.Expr) for child in node.body):
                return "The sandbox cannot define an exception class with members."
        case ast.ClassDef() if source.is_enum(node):
            if any(isinstance(child, FunctionNode) for child in node.body):
                return "The sandbox cannot define an Enum with methods."
        case ast.ClassDef() if get_class_kind(source, node):
            return _describe_schema_class_limit(source, node)
        case ast.Global(names=names) if not set(names) <= source.definitions.keys():
            return "The sandbox does not retain a global variable between calls."
        case ast.Call(func=callee):
            return _describe_call_limit(source, source.resolve_name(callee), is_in_definition)
        case ast.FunctionDef() | ast.AsyncFunctionDef() if _mutates_default_argument(node):
            return "The sandbox does not retain a mutable default argument between calls."
    return ""


def _describe_schema_class_limit(source: ParsedSource, node: ast.ClassDef) -> str:
    class_spec = parse_class(source, node)
    if class_spec.is_root_model:
        return "The sandbox has no RootModel."
    feature_names = {
        *class_spec.config,
        *(option for member in class_spec.members.values() for option in member.options),
    }
    for method in node.body:
        feature_names.update(map(source.get_name, getattr(method, "decorator_list", ())))
    if unsupported_names := feature_names & _VALUE_CHANGING_FEATURES:
        return f"The sandbox cannot apply `{min(unsupported_names)}`."
    return ""


def _describe_call_limit(source: ParsedSource, callee: ast.AST, is_in_definition: bool) -> str:
    if isinstance(callee, ast.ClassDef) and not source.is_enum(callee) and not is_exception_class(source, callee):
        kind = get_class_kind(source, callee)
        if kind == "model":
            return f"The sandbox cannot validate a {callee.name} that the code builds."
        if not kind and not is_in_definition:
            return f"The sandbox does not retain a {callee.name} between calls."
    if not is_in_definition and any(isinstance(child, ast.Nonlocal) for child in ast.walk(callee)):
        return "The sandbox does not retain a closure's variables between calls."
    return ""


def _mutates_default_argument(function: FunctionNode) -> bool:
    parameter_defaults = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
    mutable_parameter_names = {
        argument.arg for argument, default in parameter_defaults if isinstance(default, ast.List | ast.Dict | ast.Set)
    }
    for node in ast.walk(function):
        match node:
            case (
                ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))))
                | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
            ) if name in mutable_parameter_names:
                return True
    return False
