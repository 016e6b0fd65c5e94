"""Finds the tools in the user's module, and describes them as LangChain does."""

import inspect
from importlib.util import find_spec
from typing import Any

from .user_module import UserModule


def get_tools(module: UserModule, source_description: dict[str, Any]) -> dict[str, Any]:
    """Return the module's tools by name: BaseTool instances, or plain functions if LangChain is not installed."""
    if module.tools is None:
        tools = _find_langchain_tools(module) if find_spec("langchain_core") else []
        module.tools = {tool.name: tool for tool in tools}
        if len(module.tools) < len(tools):
            names = [tool.name for tool in tools]
            duplicate_name = max(names, key=names.count)
            module.tool_errors.append(f"Two tools are named {duplicate_name}. Rename one.")
            del module.tools[duplicate_name]
        for name in source_description["listed_functions"] or ([] if tools else source_description["public_functions"]):
            if inspect.isfunction(function := module.variables.get(name)):
                try:
                    module.tools.setdefault(name, _convert_function(function))
                except Exception as error:
                    module.tool_errors.append(f"{name} is not a valid tool. {type(error).__name__}: {error}")
    return module.tools


def describe_tools(module: UserModule, source_description: dict[str, Any]) -> dict[str, Any]:
    descriptions = []
    for name, tool in get_tools(module, source_description).items():
        try:
            descriptions.append({"name": name} if inspect.isfunction(tool) else _describe_tool(tool))
        except Exception as error:
            module.tool_errors.append(f"{name} has no JSON Schema. {type(error).__name__}: {error}")
    return {"tools": descriptions, "tool_errors": module.tool_errors}


def is_single_input_tool(tool: Any) -> bool:
    """Return whether `tool` is a `Tool(name, func, description)`, which takes one string under any key."""
    from langchain_core.tools import Tool

    return isinstance(tool, Tool) and not tool.args_schema


def _describe_tool(tool: Any) -> dict[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    definition: dict[str, Any] = convert_to_openai_tool(tool)["function"]
    return definition | {
        "validates_arguments": not isinstance(tool.args_schema, dict),
        "return_direct": tool.return_direct,
    }


def _find_langchain_tools(module: UserModule) -> list[Any]:
    from langchain_core.tools import BaseTool, BaseToolkit

    module_values = list(module.variables.values())
    candidates = list(module_values)
    for value in module_values:
        if isinstance(value, BaseToolkit):
            candidates += value.get_tools()
        elif isinstance(value, (list, tuple, dict)):
            candidates += value.values() if isinstance(value, dict) else value
    tools = list({id(value): value for value in candidates if isinstance(value, BaseTool)}.values())
    tool_classes: list[Any] = [
        value
        for value in module_values
        if inspect.isclass(value) and value.__module__ == module.name and BaseTool in value.__mro__
    ]
    for tool_class in tool_classes:
        is_base_class = any(tool_class in other_class.__mro__[1:] for other_class in tool_classes)
        if not is_base_class and not any(isinstance(tool, tool_class) for tool in tools):
            try:
                tools.append(tool_class())
            except Exception as error:
                module.tool_errors.append(
                    f"{tool_class.__name__}() failed. Assign an instance to a variable. {type(error).__name__}: {error}"
                )
    return tools


def _convert_function(function: Any) -> Any:
    if not find_spec("langchain_core"):
        return function
    from langchain_core.tools import StructuredTool

    return StructuredTool.from_function(
        **{"coroutine" if inspect.iscoroutinefunction(function) else "func": function},
        description=None if function.__doc__ else "",
        parse_docstring=True,
        error_on_invalid_docstring=False,
    )
