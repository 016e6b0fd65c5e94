"""Finds the tools that Python source declares, in any of LangChain's styles."""

import ast
import re
from dataclasses import dataclass

from turnscope.json_values import JsonSchema
from turnscope.python_source.annotation_converter import AnnotationConverter
from turnscope.python_source.class_members import Member, parse_class, parse_parameters
from turnscope.python_source.parser import (
    FunctionNode,
    ParsedSource,
    create_source_error,
    format_node,
    get_keyword_arguments,
)

_TOOL_LIST_CONSUMERS = ("bind_tools", "create_agent", "create_react_agent", "ToolNode")
_SECTION_HEADING_PATTERN = re.compile(
    r"^(Args|Arguments|Returns?|Yields|Raises|Examples?|Notes?):[ \t]*$", re.MULTILINE
)
_ARGUMENT_ENTRY_PATTERN = re.compile(r"(\w+) ?(?:\(.*?\))? ?[:：](.*)")


@dataclass(frozen=True)
class ToolDeclaration:
    """`args_schema` is the class or JSON Schema that defines the arguments, or None if the signature does."""

    name: str
    description: str
    function: FunctionNode
    members: list[Member]
    args_schema: ast.ClassDef | ast.Dict | None
    has_artifact: bool
    return_direct: bool

    def build_schema(self, converter: AnnotationConverter) -> JsonSchema:
        if isinstance(self.args_schema, ast.Dict):
            return dict(converter.source.evaluate_literal(self.args_schema))
        schema = converter.attach_definitions(
            converter.convert_type(self.args_schema) if self.args_schema else converter.convert_members(self.members)
        )
        return {
            keyword: value
            for keyword, value in schema.items()
            if keyword not in ("description", converter.class_name_keyword)
        }


def find_tool_declarations(source: ParsedSource) -> list[ToolDeclaration]:
    """Return the functions declared or listed as tools or, if there are none, the public ones."""
    declarations = [
        _build_declaration(source, function, _get_call_options(decorator, ["name"]))
        for function in _list_functions(source)
        for decorator in function.decorator_list
        if source.get_name(decorator) == "tool"
    ]
    decorators = [decorator for function in _list_functions(source) for decorator in function.decorator_list]
    for node in ast.walk(source.tree):
        if isinstance(node, ast.ClassDef) and "BaseTool" in map(source.get_name, node.bases):
            raise create_source_error(node, f"{node.name} is a BaseTool subclass, which needs real Python.")
        if isinstance(node, ast.Call) and node not in decorators and (options := _get_tool_options(source, node)):
            target = source.resolve_name(options.get("func") or options.get("coroutine") or node)
            if not isinstance(target, FunctionNode):
                raise create_source_error(node, "This tool needs real Python, or a function defined here with `def`.")
            declarations.append(_build_declaration(source, target, options))
    declared_functions = [declaration.function for declaration in declarations]
    plain_functions = [function for function in find_listed_functions(source) if function not in declared_functions]
    if not declarations and not plain_functions and not uses_search_tool(source):
        plain_functions = find_public_functions(source)
    return declarations + [
        _build_declaration(source, function, {"parse_docstring": ast.Constant(True)}) for function in plain_functions
    ]


def find_listed_functions(source: ParsedSource) -> list[FunctionNode]:
    """Return the functions in a list of tools, as in `tools = [f]` or `create_agent(model, [f])`."""
    list_nodes: list[ast.expr] = []
    for node in ast.walk(source.tree):
        match node:
            case ast.keyword(arg="tools", value=value):
                list_nodes.append(value)
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name.lower().endswith("tools"):
                list_nodes.append(value)
            case ast.Call(args=args) if source.get_name(node) in _TOOL_LIST_CONSUMERS:
                list_nodes += args
    elements = [element for node in list_nodes for element in getattr(source.resolve_name(node), "elts", ())]
    return list(dict.fromkeys(node for node in map(source.resolve_name, elements) if isinstance(node, FunctionNode)))


def find_public_functions(source: ParsedSource) -> list[FunctionNode]:
    """Return the public functions that no other function uses, except `main`."""
    functions = [function for function in _list_functions(source) if function.name != "main"]
    used_names = {
        node.id
        for function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.Name)
        and node.id != function.name
        and all(node.id != argument.arg for argument in function.args.args)
    }
    return [function for function in functions if function.name not in used_names and not function.name.startswith("_")]


def uses_search_tool(source: ParsedSource) -> bool:
    """Return whether the source creates LangChain's Tavily tool."""
    return any(
        isinstance(node, ast.Call) and source.get_name(node) in ("TavilySearch", "TavilySearchResults")
        for node in ast.walk(source.tree)
    )


def _list_functions(source: ParsedSource) -> list[FunctionNode]:
    return [node for node in source.definitions.values() if isinstance(node, FunctionNode)]


def _get_tool_options(source: ParsedSource, call: ast.Call) -> dict[str, ast.expr]:
    """Return the options of a call that turns a function into a tool, or {} for any other call."""
    match source.get_name(call), call:
        case "tool", ast.Call(func=ast.Call() as decorator, args=[function]):
            return _get_call_options(decorator, ["name"]) | {"func": function}
        case "tool", ast.Call(args=[function]) if isinstance(source.resolve_name(function), FunctionNode):
            return _get_call_options(call, ["func"])
        case "Tool", _:
            return _get_call_options(call, ["name", "func", "description"])
        case "from_function", ast.Call(func=ast.Attribute(value=owner)) if source.get_name(owner) == "Tool":
            return _get_call_options(call, ["func", "name", "description"])
        case "from_function" | "StructuredTool", _:
            return _get_call_options(call, ["func", "coroutine", "name", "description"])
    return {}


def _get_call_options(call: ast.expr, positional_names: list[str]) -> dict[str, ast.expr]:
    if not isinstance(call, ast.Call):
        return {}
    options = dict(zip(positional_names, call.args, strict=False)) | get_keyword_arguments(call)
    return {name: node for name, node in options.items() if not (isinstance(node, ast.Constant) and node.value is None)}


def _build_declaration(source: ParsedSource, function: FunctionNode, options: dict[str, ast.expr]) -> ToolDeclaration:
    description = source.evaluate_string(ast.copy_location(ast.Constant(ast.get_docstring(function) or ""), function))
    argument_descriptions: dict[str, str] = {}
    if "parse_docstring" in options and source.evaluate_literal(options["parse_docstring"]):
        description, argument_descriptions = _parse_google_docstring(description)
    args_schema = source.resolve_name(options["args_schema"]) if "args_schema" in options else None
    if isinstance(args_schema, ast.ClassDef):
        members = list(parse_class(source, args_schema).members.values())
        description = description or ast.get_docstring(args_schema) or ""
    elif isinstance(args_schema, ast.Dict):
        members = []
    elif args_schema is None:
        members = parse_parameters(source, function, argument_descriptions)
    else:
        raise create_source_error(
            args_schema,
            f"The args_schema {format_node(args_schema)} is not a class defined here. Paste its definition too.",
        )
    name_node = options.get("name") or options.get("name_or_callable")
    return ToolDeclaration(
        name=source.evaluate_string(name_node) if name_node else function.name,
        description=source.evaluate_string(options["description"]) if "description" in options else description,
        function=function,
        members=members,
        args_schema=args_schema,
        has_artifact="response_format" in options and source.evaluate_string(options["response_format"]) != "content",
        return_direct="return_direct" in options and bool(source.evaluate_literal(options["return_direct"])),
    )


def _parse_google_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return a docstring's description, and the description of each argument in its Args section.

    The docstring-parser library rejects unindented entries and continuation lines, both of which LangChain accepts.
    """
    description, *sections = _SECTION_HEADING_PATTERN.split(docstring)
    argument_descriptions: dict[str, str] = {}
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        name, entry_indent = "", len(body)
        for line in body.splitlines() if heading.startswith("Arg") else []:
            indent = len(line) - len(line.lstrip())
            if indent <= entry_indent and (entry_match := _ARGUMENT_ENTRY_PATTERN.match(line.strip())):
                name, entry_indent = entry_match[1], indent
                argument_descriptions[name] = entry_match[2].strip()
            elif name:
                argument_descriptions[name] = f"{argument_descriptions[name]} {line.strip()}".strip()
    return description.strip().replace("\n\n", " "), argument_descriptions
