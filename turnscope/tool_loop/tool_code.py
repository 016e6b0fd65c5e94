"""Adds a session's tools to a script, as LangChain tools."""

import ast
import keyword
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage, ToolMessage

from turnscope.errors import UserError
from turnscope.inspection.snippets.script_builder import Script
from turnscope.inspection.snippets.source_formatter import format_assignment, format_value
from turnscope.json_values import JsonObject
from turnscope.models.protocols.snippet import CallExpression, RawCode
from turnscope.python_source.parser import ParsedSource, clean_python_source, iter_assignments, parse_source
from turnscope.python_source.tool_declarations import ToolDeclaration, find_tool_declarations
from turnscope.python_source.written_names import find_written_names
from turnscope.tool_loop.message_state import get_tool_calls
from turnscope.tools.real_python import sources
from turnscope.tools.registry import Toolset, ToolSource, inline_example_file
from turnscope.workspaces.workspace import Workspace

ARITHMETIC_TEMPLATE = '''@tool
def {name}(a: Annotated[float, "The first number."], b: Annotated[float, "The second number."]) -> float:
    """{title} two numbers."""
    return a {operator} b'''
CURRENT_TIME_CODE = '''from datetime import datetime
from zoneinfo import ZoneInfo

@tool
def current_time(timezone: Annotated[str, "'local', or an IANA time zone name."] = "local") -> str:
    """Get the current date and time."""
    zone = None if timezone == "local" else ZoneInfo(timezone)
    return datetime.now().astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z")'''
BUILTIN_TOOL_CODE = {
    "add": ARITHMETIC_TEMPLATE.format(name="add", title="Add", operator="+"),
    "multiply": ARITHMETIC_TEMPLATE.format(name="multiply", title="Multiply", operator="*"),
    "current_time": CURRENT_TIME_CODE,
}
RECORDED_TOOL_TEMPLATE = """@{decorator}
def {name}(**arguments):
    # Replace this body with the tool's code. It only repeats the results of the session.
    recorded_calls = {calls}
    results = (result for recorded, result in recorded_calls if recorded == arguments)
    return next(results, "Error: There is no recorded result for these arguments.")"""
# The module of each name that pasted code may use without importing it.
IMPLICIT_IMPORTS = (
    dict.fromkeys(("tool", "StructuredTool", "Tool", "ToolException"), "langchain_core.tools")
    | dict.fromkeys(("BaseModel", "ConfigDict", "Field"), "pydantic")
    | dict.fromkeys(
        ("Annotated", "Any", "Dict", "List", "Literal", "Optional", "Tuple", "TypedDict", "Union"), "typing"
    )
    | dict.fromkeys(("Enum", "IntEnum", "StrEnum"), "enum")
    | dict.fromkeys(("asdict", "dataclass", "field"), "dataclasses")
    | {"date": "datetime", "Decimal": "decimal", "ToolRuntime": "langchain.tools"}
)


@dataclass
class ToolBindings:
    """The names that the tool definitions bind in a script, and whether any tool is a coroutine."""

    variable_names: dict[str, str] = field(default_factory=dict)  # by tool name
    context_class_name: str = ""  # the `X` of a `ToolRuntime[X]` parameter
    is_async: bool = False


def add_tools(script: Script, workspace: Workspace, toolset: Toolset, messages: Sequence[BaseMessage]) -> ToolBindings:
    """Define each tool in `script`. One without portable code repeats its results in `messages`."""
    tool_bindings = ToolBindings()
    for source, names in toolset.sources:
        if source.kind == "search":
            script.add_import("langchain_tavily", "TavilySearch")
            script.sections.append("tavily_search = TavilySearch(max_results=3)  # reads TAVILY_API_KEY")
            tool_bindings.variable_names |= dict.fromkeys(names, "tavily_search")
        elif source.kind == "ready-made":
            for name in (name for name in names if name in BUILTIN_TOOL_CODE):
                script.add_import("typing", "Annotated")
                script.add_import("langchain_core.tools", "tool")
                script.add_module(BUILTIN_TOOL_CODE[name])
                tool_bindings.variable_names[name] = name
        elif source.kind in ("python", "file"):
            with suppress(UserError, OSError, UnicodeError):  # the file is gone, or only importing it finds its tools
                _add_python_tools(script, tool_bindings, workspace, source, names)
    for name, description in toolset.reworded_descriptions.items():
        if name in tool_bindings.variable_names:
            script.sections.append(format_assignment(f"{tool_bindings.variable_names[name]}.description", description))
    for number, definition in enumerate(toolset.definitions, 1):
        if (name := definition["function"]["name"]) not in tool_bindings.variable_names:
            is_identifier = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
            tool_bindings.variable_names[name] = f"{name}_tool" if is_identifier else f"tool_{number}"
            _add_recorded_tool(script, tool_bindings.variable_names[name], definition["function"], messages)
    return tool_bindings


def _add_recorded_tool(
    script: Script, variable_name: str, function: JsonObject, messages: Sequence[BaseMessage]
) -> None:
    recorded_calls, arguments_by_id = [], {}
    for message in messages:
        if not isinstance(message, ToolMessage):
            arguments_by_id = {call.id: call.args for call in get_tool_calls(message) if call.name == function["name"]}
        elif message.tool_call_id in arguments_by_id:
            recorded_calls.append([arguments_by_id[message.tool_call_id], message.text])
    options = {
        "description": function.get("description") or function["name"],
        "args_schema": function.get("parameters") or {"type": "object", "properties": {}},
    }
    decorator_code = format_value(CallExpression("tool", (function["name"],), options))
    script.add_import("langchain_core.tools", "tool")
    script.sections.append(
        RECORDED_TOOL_TEMPLATE.format(
            decorator=decorator_code, name=variable_name, calls=format_value(recorded_calls, 1, 17)
        )
    )


def _add_python_tools(
    script: Script, tool_bindings: ToolBindings, workspace: Workspace, source: ToolSource, tool_names: list[str]
) -> None:
    """Copy the tools of pasted code, and import those of a file, which may contain secrets."""
    source = inline_example_file(source)
    text, module_name = source.text, ""
    if source.kind == "file":
        if not (path := sources.get_file_source(workspace, source.text).path) or not path.stem.isidentifier():
            return
        text, module_name = path.read_text("utf-8"), path.stem
    parsed_source = parse_source(text)
    required_names, wrapper_statements = set(), []
    for declaration in find_tool_declarations(parsed_source):
        if declaration.name not in tool_names:
            continue
        if variable_name := _find_tool_variable(parsed_source, declaration):
            required_names.add(variable_name)
        else:
            variable_name = f"{declaration.function.name}_tool"
            wrapper_statements.append(format_assignment(variable_name, _build_wrapper_call(declaration)))
            required_names |= {declaration.function.name, getattr(declaration.args_schema, "name", "")} - {""}
        tool_bindings.variable_names[declaration.name] = variable_name
        tool_bindings.is_async |= isinstance(declaration.function, ast.AsyncFunctionDef)
        for node in ast.walk(declaration.function.args):
            match node:
                case ast.Subscript(value, ast.Name(name)) if parsed_source.get_name(value) == "ToolRuntime":
                    tool_bindings.context_class_name = name
                    required_names.add(name)
    if not module_name:
        _copy_definitions(script, parsed_source, clean_python_source(text), required_names)
    elif required_names:
        script.add_import(module_name, *required_names)
    if wrapper_statements:
        script.add_import("langchain_core.tools", "StructuredTool")
        script.sections += wrapper_statements


def _find_tool_variable(source: ParsedSource, declaration: ToolDeclaration) -> str | None:
    """Return the top-level name that holds the tool, or None if the source defines only its function."""
    function = declaration.function
    if "tool" in map(source.get_name, function.decorator_list):
        return function.name
    for name, value in iter_assignments(source.tree.body):
        creates_tool = source.get_name(value) in ("tool", "Tool", "StructuredTool", "from_function")
        if creates_tool and function.name in _collect_names(value):
            return name
    return None


def _build_wrapper_call(declaration: ToolDeclaration) -> CallExpression:
    function_argument = "coroutine" if isinstance(declaration.function, ast.AsyncFunctionDef) else "func"
    options: dict[str, object] = {
        function_argument: RawCode(declaration.function.name),
        "name": declaration.name,
        "description": declaration.description or declaration.name,
    }
    if isinstance(declaration.args_schema, ast.ClassDef):
        options["args_schema"] = RawCode(declaration.args_schema.name)
    if declaration.has_artifact:
        options["response_format"] = "content_and_artifact"
    return CallExpression("StructuredTool.from_function", (), options)


def _copy_definitions(script: Script, source: ParsedSource, text: str, names: set[str]) -> None:
    """Copy the statements that `names` depend on. The rest of a pasted script, such as its model calls, is omitted."""
    statements_by_name: dict[str, list[ast.stmt]] = {}
    for statement in source.tree.body:
        # A call such as `my_tool.invoke(...)` only invokes the tool, and is not part of its definition.
        for name in set(find_written_names(source, statement)) - (names if isinstance(statement, ast.Expr) else set()):
            statements_by_name.setdefault(name, []).append(statement)
    pending_names, visited_names, statements = [*names, "*"], set(names), set()
    while pending_names:
        if (name := pending_names.pop()) not in statements_by_name and name in IMPLICIT_IMPORTS:
            script.add_import(IMPLICIT_IMPORTS[name], name)
        for statement in statements_by_name.get(name, ()):
            statements.add(statement)
            new_names = _collect_names(statement) - visited_names
            visited_names |= new_names
            pending_names += new_names
    lines = text.split("\n")
    for statement in filter(statements.__contains__, source.tree.body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            if statement.names[0].name == "*":  # cannot be merged with other imports from its module
                script.sections.append(ast.unparse(statement))
            else:
                script.imports.add(ast.unparse(statement))
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first_line = min(node.lineno for node in [statement, *statement.decorator_list])
            script.sections.append("\n".join(lines[first_line - 1 : statement.end_lineno]))
        else:
            script.sections.append(ast.unparse(statement))


def _collect_names(node: ast.AST) -> set[str]:
    """Return the names in `node`, except the parameters and local variables of a function."""
    nodes = list(ast.walk(node))
    names = {child.id for child in nodes if isinstance(child, ast.Name)}
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return names
    local_names = {child.id for child in nodes if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)}
    local_names |= {child.arg for child in nodes if isinstance(child, ast.arg)}
    return names - local_names | {name for child in nodes if isinstance(child, ast.Global) for name in child.names}
