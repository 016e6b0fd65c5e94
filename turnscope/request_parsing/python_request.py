"""Reads a message list, a request body or an SDK call from the syntax tree of Python source, without running it."""

import ast
from collections import defaultdict
from typing import Any

from turnscope.errors import UserError
from turnscope.json_values import MAX_NESTING_DEPTH
from turnscope.python_source.parser import create_source_error, get_keyword_arguments, parse_source

MESSAGE_CLASS_ROLES = {
    "SystemMessage": "system",
    "HumanMessage": "user",
    "AIMessage": "assistant",
    "AIMessageChunk": "assistant",
    "ToolMessage": "tool",
    "ChatMessage": "user",
}
ROLE_ALIASES = {"human": "user", "ai": "assistant"} | {
    role: role for role in ("system", "developer", "user", "assistant", "tool")
}
MESSAGE_ARGUMENTS = ("role", "content", "content_blocks", "name", "tool_calls", "tool_call_id", "status")
# These arguments of an SDK call are not part of the body, and may hold an API key.
TRANSPORT_ARGUMENTS = ("api_key", "base_url", "api_base", "headers", "extra_headers", "extra_query", "timeout")
MUTATING_METHODS = ("append", "extend", "insert", "pop", "remove", "clear", "update", "reverse")
JSON_CONSTANTS = {"true": True, "false": False, "null": None}
# Repeated references to a variable multiply a value's size, so the limit applies after substitution.
MAX_EXPANDED_CHARACTERS = 5_000_000
NODE_OVERHEAD_CHARACTERS = 20


def parse_python_request(text: str) -> tuple[Any, str]:
    """Return the one request or message list in `text` as JSON, and the name of the function that it is passed to."""
    evaluator = _Evaluator(text)
    nodes = evaluator.find_requests()
    if not nodes:
        raise UserError(
            'No messages were found. Paste a request body, a curl command or a list such as [("user", "Hi")].'
        )
    if len(nodes) > 1:
        line_numbers = ", ".join(map(str, sorted({node.lineno for node in nodes})[:10]))
        raise UserError(f"The text has {len(nodes)} requests or message lists (line {line_numbers}). Paste only one.")
    node = nodes[0]
    if not isinstance(node, ast.Call):
        return evaluator.evaluate_node(node), ""
    body = {
        name: evaluator.evaluate_node(value)
        for name, value in get_keyword_arguments(node).items()
        # The model is selected on the page, so a name that is computed does not matter.
        if name not in (*TRANSPORT_ARGUMENTS, "model")
    }
    extra_body = body.pop("extra_body", None)
    return body | (extra_body if isinstance(extra_body, dict) else {}), ast.unparse(node.func)


class _Evaluator:
    def __init__(self, text: str) -> None:
        self._source = parse_source(text)
        self._remaining_characters = MAX_EXPANDED_CHARACTERS
        self._assignments: dict[str, list[ast.expr]] = defaultdict(list)
        self._additions: dict[str, list[ast.expr]] = defaultdict(list)  # list elements that top-level statements add
        self._mutations: dict[str, ast.AST] = {}  # any other change to a name's value
        top_level_statements = set(self._source.tree.body)
        for node in ast.walk(self._source.tree):
            self._record_binding(node, node in top_level_statements)

    def _record_binding(self, node: ast.AST, is_top_level: bool) -> None:
        match node:
            case (
                ast.Assign(targets=[ast.Name(name)], value=value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            ):
                self._assignments[name].append(value)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value])) if is_top_level:
                self._additions[name].append(value)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "extend"), [value])) | ast.AugAssign(
                ast.Name(name), ast.Add(), value
            ) if is_top_level:
                self._additions[name].append(ast.copy_location(ast.Starred(value), value))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in MUTATING_METHODS:
                self._mutations[name] = node
            case ast.AugAssign(ast.Name(name)):
                self._mutations[name] = node
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                self._mutations |= {child.id: node for child in ast.walk(node) if isinstance(child, ast.Name)}

    def find_requests(self) -> list[ast.expr]:
        """Return the SDK calls and request bodies or, if there are none, the lists that are part of no other list."""
        nodes = [node for node in ast.walk(self._source.tree) if isinstance(node, ast.expr)]
        if request_nodes := [node for node in nodes if self._is_request(node)]:
            return request_nodes
        list_nodes = [node for node in nodes if self._is_message_list(node)]
        list_nodes += [values[0] for name, values in self._assignments.items() if self._has_added_messages(name)]
        names_by_value = {value: name for name, values in self._assignments.items() for value in values}
        binary_operations = [node for node in nodes if isinstance(node, ast.BinOp)]
        message_lists = set(list_nodes)
        list_nodes += [
            node
            for node in binary_operations
            if {self._resolve_node(node.left), self._resolve_node(node.right)} & message_lists
        ]
        operands = [operand for node in binary_operations for operand in (node.left, node.right)]
        operands += [node.value for node in nodes if isinstance(node, ast.Starred)]
        operands += [
            node.value
            for added_nodes in self._additions.values()
            for node in added_nodes
            if isinstance(node, ast.Starred)
        ]
        resolved_operands = set(map(self._resolve_node, operands))
        parent_operations = {child: node for node in binary_operations for child in (node.left, node.right)}
        outermost_lists = []
        for node in list_nodes:
            while node in parent_operations:
                node = parent_operations[node]
            if node not in resolved_operands:
                outermost_lists.append(node)
        return [
            ast.copy_location(ast.Name(names_by_value[node]), node) if node in names_by_value else node
            for node in dict.fromkeys(outermost_lists)
        ]

    def _resolve_node(self, node: ast.expr) -> ast.expr:
        return self._assignments.get(node.id, [node])[0] if isinstance(node, ast.Name) else node

    def _is_request(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            keyword_names = {keyword.arg for keyword in node.keywords}
            return "model" in keyword_names and bool(keyword_names & {"messages", "input"})
        keys = _get_dict_keys(node)
        return "messages" in keys or {"model", "input"} <= keys

    def _is_message_list(self, node: ast.expr) -> bool:
        return isinstance(node, ast.List) and any(map(self._is_message, node.elts))

    def _has_added_messages(self, name: str) -> bool:
        return any(map(self._is_message, self._additions.get(name, ())))

    def _is_message(self, node: ast.expr) -> bool:
        match node := self._resolve_node(node):
            case ast.Call():
                return self._source.get_name(node) in MESSAGE_CLASS_ROLES
            case ast.Tuple([ast.Constant(role), _]):
                return role in ROLE_ALIASES
        return "role" in (keys := _get_dict_keys(node)) or (_get_message_type(node) in ROLE_ALIASES and len(keys) > 1)

    def evaluate_node(self, node: ast.expr, depth: int = 0) -> Any:
        """Return the JSON value of `node`. A message object becomes a dict with a `role`."""
        text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
        self._remaining_characters -= NODE_OVERHEAD_CHARACTERS + len(text)
        if self._remaining_characters < 0 or depth >= MAX_NESTING_DEPTH:
            raise create_source_error(node, "This value is too large or refers to itself. Write the messages out.")
        depth += 1
        match node:
            case ast.Constant(str() | bool() | None as value):
                return value
            case ast.Constant() | ast.UnaryOp():
                return self._source.evaluate_literal(node)
            case ast.Name(name):
                return self._evaluate_name(node, name, depth)
            case ast.List(elements) | ast.Tuple(elements):
                return self._evaluate_elements(elements, depth)
            case ast.Dict(keys, values) if all(map(_is_string, keys)):
                return {
                    name: self.evaluate_node(value, depth)
                    for key, value in zip(keys, values, strict=True)
                    if key and (name := self.evaluate_node(key, depth)) is not None
                }
            case ast.BinOp(left, ast.Add(), right):
                left_value, right_value = self.evaluate_node(left, depth), self.evaluate_node(right, depth)
                if {type(left_value), type(right_value)} in ({str}, {list}):
                    return left_value + right_value
            case ast.JoinedStr(parts):
                return "".join(self.evaluate_node(part, depth) for part in parts)
            case ast.FormattedValue(value, -1, None):
                return str(self.evaluate_node(value, depth))
            case ast.Call(args=[] | [_]) if role := MESSAGE_CLASS_ROLES.get(self._source.get_name(node)):
                arguments = dict(zip(["content"], node.args, strict=False)) | get_keyword_arguments(node)
                return {"role": role} | {
                    name: self.evaluate_node(arguments[name], depth) for name in MESSAGE_ARGUMENTS if name in arguments
                }
            case ast.Call(args=[]) if self._source.get_name(node) in ("dict", "ToolCall"):
                return {name: self.evaluate_node(value, depth) for name, value in get_keyword_arguments(node).items()}
        raise create_source_error(node, "A value cannot be read without running the code. Replace it with a literal.")

    def _evaluate_name(self, node: ast.expr, name: str, depth: int) -> Any:
        if not (values := self._assignments.get(name)):
            if name in JSON_CONSTANTS:
                return JSON_CONSTANTS[name]
            raise create_source_error(node, f"`{name[:40]}` is not defined in this text. Replace it with its value.")
        if mutation_node := self._mutations.get(name) or next(iter(values[1:]), None):
            raise create_source_error(mutation_node, f"`{name[:40]}` changes here. Paste only its final value.")
        if additions := self._additions.get(name):
            return self._evaluate_elements([ast.copy_location(ast.Starred(values[0]), node), *additions], depth)
        return self.evaluate_node(values[0], depth)

    def _evaluate_elements(self, elements: list[ast.expr], depth: int) -> list[Any]:
        values = []
        for element in elements:
            if not isinstance(element, ast.Starred):
                values.append(self.evaluate_node(element, depth))
            elif isinstance(items := self.evaluate_node(element.value, depth), list):
                values += items
            else:
                raise create_source_error(element, "Only a list can be extended or unpacked. Write the value out.")
        return values


def _is_string(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _get_dict_keys(node: ast.expr) -> set[object]:
    return {key.value for key in node.keys if isinstance(key, ast.Constant)} if isinstance(node, ast.Dict) else set()


def _get_message_type(node: ast.expr) -> object:
    """Return the constant under a dict's "type" key, which is the role in LangChain's serialized messages."""
    for key, value in zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ():
        if isinstance(key, ast.Constant) and key.value == "type" and isinstance(value, ast.Constant):
            return value.value
    return None
