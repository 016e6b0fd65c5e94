"""Tools from Python source entered in the browser."""

from functools import partial

from turnscope.errors import UserError
from turnscope.python_source.annotation_converter import AnnotationConverter
from turnscope.python_source.parser import ParsedSource, parse_source
from turnscope.python_source.tool_declarations import ToolDeclaration, find_tool_declarations, uses_search_tool
from turnscope.tools.json_tools import validate_parameters
from turnscope.tools.sandbox import runner
from turnscope.tools.sandbox.program_builder import build_program
from turnscope.tools.tool import CallContext, SandboxLimitError, Tool, ToolArguments, ToolOutput, validate_unique_names

MAX_TOOLS = 128


def parse_python_tools(text: str) -> list[Tool]:
    """Return the tools that `text` declares. Schemas come from its AST, and function bodies run in a sandbox."""
    source = parse_source(text)
    tool_declarations = find_tool_declarations(source)
    if not tool_declarations and not uses_search_tool(source):
        raise UserError("No tool was found. Define a function with `def`, and mark it with @tool.")
    if len(tool_declarations) > MAX_TOOLS:
        raise UserError(f"The source declares {len(tool_declarations)} tools; the limit is {MAX_TOOLS}. Split it up.")
    return validate_unique_names(_build_tool(source, declaration) for declaration in tool_declarations)


def mentions_search_tool(text: str) -> bool:
    """Return whether `text` is valid Python that creates LangChain's Tavily tool."""
    try:
        return uses_search_tool(parse_source(text))
    except UserError:
        return False


def _build_tool(source: ParsedSource, declaration: ToolDeclaration) -> Tool:
    parameters = validate_parameters(
        declaration.name, declaration.build_schema(AnnotationConverter(source, class_name_keyword=None))
    )
    try:
        run_tool = partial(runner.run_program, build_program(source, declaration))
    except SandboxLimitError as error:
        run_tool = partial(_refuse_call, str(error))
    return Tool(
        declaration.name,
        declaration.description,
        parameters,
        "python",
        run_tool,
        return_direct=declaration.return_direct,
    )


async def _refuse_call(reason: str, _args: ToolArguments, _context: CallContext) -> ToolOutput:
    raise SandboxLimitError(reason)
