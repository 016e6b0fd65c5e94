"""Builds a tool's sandbox program from the statements that its function depends on.

A pasted script's other imports, model calls and prints never run.
"""

import ast
import symtable
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass

from turnscope.python_source.annotation_converter import SANDBOX_CLASS_KEYWORD, AnnotationConverter
from turnscope.python_source.class_members import Member, find_injected_parameters, get_class_kind, parse_class
from turnscope.python_source.parser import FunctionNode, ParsedSource, create_source_error, iter_assignments
from turnscope.python_source.tool_declarations import ToolDeclaration
from turnscope.python_source.written_names import find_written_names
from turnscope.tools.sandbox import limits

# prelude.py substitutes the parts of these modules that tools use at run time.
_SUBSTITUTED_MODULES = ("langchain", "langgraph", "pydantic", "typing_extensions", "enum", "dataclasses", "__future__")


@dataclass(frozen=True)
class SandboxProgram:
    """The last expression of `code` calls the tool with `_arguments`, and is (result, changed variable names)."""

    code: str
    has_artifact: bool
    function_line: int
    lines_by_text: dict[str, int]  # the source line of each statement's normalized first line
    variable_lines: dict[str, int]


def build_program(source: ParsedSource, declaration: ToolDeclaration) -> SandboxProgram:
    """Raise SandboxLimitError if the program would not do what Python does."""
    converter = AnnotationConverter(source, class_name_keyword=SANDBOX_CLASS_KEYWORD)
    schema = declaration.build_schema(converter)
    classes_code = ", ".join(f"{name!r}: {name}" for name in sorted(converter.class_names))
    arguments_code = f"_convert_value(_arguments, {schema!r}, {schema.get('$defs', {})!r}, {{{classes_code}}})"
    if declaration.members:
        arguments_code = f"_bind_fields({_format_fields(declaration.members)}, {arguments_code})"
    await_prefix = "await " if isinstance(declaration.function, ast.AsyncFunctionDef) else ""
    injected_arguments_code = "".join(
        f", {node.arg}=None" for node in find_injected_parameters(source, declaration.function)
    )
    call_code = f"{declaration.function.name}(**{arguments_code}{injected_arguments_code})"
    dependencies = _collect_dependencies(source, _find_global_names(call_code, declaration.function))
    limits.validate_statements(source, declaration.function, converter, list(dependencies))
    variable_lines = {name: value.lineno for name, value in iter_assignments(list(dependencies))}
    state_code = "{" + ", ".join(f"{name!r}: repr({name})" for name in variable_lines) + "}"
    code_lines = [
        *dependencies.values(),
        f"_initial_state = {state_code}",
        f"_result = _convert_result({await_prefix}{call_code}, {declaration.has_artifact})",
        f"(_result, [_name for _name, _text in {state_code}.items() if _text != _initial_state[_name]])",
    ]
    lines_by_text = {
        ast.unparse(node).partition("\n")[0]: node.lineno
        for statement in (*dependencies, declaration.function)
        for node in ast.walk(statement)
        if isinstance(node, ast.stmt)
    }
    return SandboxProgram(
        "\n".join(code_lines), declaration.has_artifact, declaration.function.lineno, lines_by_text, variable_lines
    )


def _collect_dependencies(source: ParsedSource, names: set[str]) -> dict[ast.stmt, str]:
    statements = list(_flatten_statements(source.tree.body))
    writer_indexes: dict[str, list[int]] = {}
    for index, statement in enumerate(statements):
        for name in find_written_names(source, statement):
            writer_indexes.setdefault(name, []).append(index)
    code_by_index: dict[int, str] = {}
    while names:
        for index in writer_indexes.pop(names.pop(), []):
            if index not in code_by_index:
                code_by_index[index] = _rewrite_statement(source, statements[index])
                names |= _find_global_names(code_by_index[index], statements[index])
    return {statements[index]: code_by_index[index] for index in sorted(code_by_index)}


def _flatten_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield a module's statements, with one name per import and nested classes hoisted to the top level."""
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _flatten_statements([child for child in statement.body if isinstance(child, ast.ClassDef)])
            yield statement
        elif isinstance(statement, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), statement) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                ast.copy_location(ast.ImportFrom(statement.module, [alias], statement.level), statement)
                for alias in statement.names
            )
        else:
            yield statement


def _find_global_names(code: str, source_node: ast.AST) -> set[str]:
    try:
        symbol_tables = [symtable.symtable(code, "tool", "exec")]
    except SyntaxError as error:
        raise create_source_error(source_node, f"this is not valid Python ({error.msg}).") from None
    for symbol_table in symbol_tables:
        symbol_tables += symbol_table.get_children()
    return {
        symbol.get_name()
        for symbol_table in symbol_tables
        for symbol in symbol_table.get_symbols()
        if symbol.is_global() or symbol_table is symbol_tables[0]
    }


def _rewrite_statement(source: ParsedSource, statement: ast.stmt) -> str:
    if not isinstance(statement, ast.ClassDef):
        return ast.unparse(_SandboxTransformer(source).visit(deepcopy(statement)))
    name, class_kind = statement.name, get_class_kind(source, statement)
    if source.is_enum(statement):
        base_names = set(map(source.get_name, statement.bases))
        enum_kind = "value" if base_names & {"StrEnum", "IntEnum"} else "mixin" if len(base_names) > 1 else "plain"
        return f"{name} = _Enum({name!r}, {enum_kind!r}, {source.get_enum_values(statement)!r})"
    if class_kind == "typeddict":
        return f"{name} = dict"
    if limits.is_exception_class(source, statement):
        # The sandbox cannot subclass a built-in exception.
        return f"{name} = {ast.unparse(statement.bases[0])}"
    stripped_statement = deepcopy(statement)
    _SandboxTransformer(source).visit(stripped_statement)
    if class_kind:
        bases = [base for base in statement.bases if isinstance(source.resolve_name(base), ast.ClassDef)]
        fields_code = _format_fields(parse_class(source, statement).members.values())
        # The sandbox rejects a class with any decorated method, even if the tool never calls it.
        methods = [
            child for child in stripped_statement.body if isinstance(child, FunctionNode) and not child.decorator_list
        ]
        stripped_statement.bases = bases or [ast.Name("_Record")]
        stripped_statement.keywords, stripped_statement.decorator_list = [], []
        stripped_statement.body = [*methods]
        attribute_lines = [f"_name = {name!r}", f"_is_model = {class_kind == 'model'}", f"_fields = {fields_code}"]
        return "\n    ".join([ast.unparse(stripped_statement), *attribute_lines])
    return ast.unparse(stripped_statement)


def _format_fields(members: Iterable[Member]) -> str:
    """Return source code for a list of (name, JSON key, default factory) tuples."""
    entry_expressions = []
    for member in members:
        default_code = "None"
        if "default" in member.options:
            default_code = f"lambda: ({ast.unparse(member.options['default'])})"
        elif "default_factory" in member.options:
            default_code = ast.unparse(member.options["default_factory"])
        entry_expressions.append(f"({member.name!r}, {member.key!r}, {default_code})")
    return f"[{', '.join(entry_expressions)}]"


class _SandboxTransformer(ast.NodeTransformer):
    """Removes annotations, `@tool` decorators and imports of substituted modules."""

    def __init__(self, source: ParsedSource) -> None:
        self.source = source

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
                node.decorator_list = [
                    decorator for decorator in node.decorator_list if self.source.get_name(decorator) != "tool"
                ]
            case ast.Try():
                limits.insert_limit_handlers(self.source, node)
            case ast.arg():
                node.annotation = None
            case ast.AnnAssign(target=target, value=value):
                return self.visit(ast.copy_location(ast.Assign([target], value), node)) if value else ast.Pass()
            case ast.Call() if self.source.get_name(node) == "Field":
                return ast.Constant(None)
            case ast.ImportFrom(module=str() as module) | ast.Import(names=[ast.alias(name=module)]):
                return ast.Pass() if module.startswith(_SUBSTITUTED_MODULES) else node
        return self.generic_visit(node)
