"""Parses the members of a Pydantic class, TypedDict, dataclass or function signature."""

import ast
from dataclasses import dataclass, field, replace
from typing import Literal

from turnscope.errors import UserError
from turnscope.python_source.parser import (
    FunctionNode,
    ParsedSource,
    create_source_error,
    format_node,
    get_keyword_arguments,
    is_ellipsis,
    iter_assignments,
    parse_ast,
)

type ClassKind = Literal["model", "typeddict", "dataclass"]

MAX_ANCESTORS = 30
_INJECTED_TYPES = (
    *("ToolRuntime", "RunnableConfig", "CallbackManagerForToolRun", "AsyncCallbackManagerForToolRun"),
    *("InjectedToolArg", "InjectedToolCallId", "InjectedState", "InjectedStore"),
)
_VALIDATOR_DECORATORS = ("field_validator", "model_validator", "validator", "root_validator")


@dataclass(frozen=True)
class Member:
    """`key` is the name in JSON, and `options` holds the keyword arguments of `Field(...)`."""

    name: str
    key: str
    annotation: ast.expr | None
    required: bool
    options: dict[str, ast.expr]


@dataclass
class ClassSpec:
    kind: ClassKind | None = None
    members: dict[str, Member] = field(default_factory=dict)
    config: dict[str, ast.expr] = field(default_factory=dict)
    is_root_model: bool = False  # the value is the member `root` itself


def get_type_arguments(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def resolve_forward_reference(node: ast.expr) -> ast.expr:
    """Parse a forward reference such as "Person" into an expression. Return any other node unchanged."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return node
    try:
        body = parse_ast(node.value.strip()).body
    except UserError:
        body = []
    match body:
        case [ast.Expr(value=expression)]:
            return ast.increment_lineno(expression, node.lineno - 1)
    raise create_source_error(node, f"{format_node(node)} is not a type.")


def parse_field_options(source: ParsedSource, call: ast.Call) -> dict[str, ast.expr]:
    options = dict(zip(["default"], call.args, strict=False)) | get_keyword_arguments(call)
    if source.get_name(call) == "field":
        metadata = options.get("metadata")
        options = {name: options[name] for name in ("default", "default_factory") if name in options}
        if isinstance(metadata, ast.Dict):
            options |= {name: value for name, value in _parse_config(source, metadata).items() if name == "description"}
    return {name: value for name, value in options.items() if not is_ellipsis(value)}


def parse_annotated_options(source: ParsedSource, metadata: list[ast.expr]) -> dict[str, ast.expr]:
    """Convert the metadata of `Annotated[...]` to the equivalent keyword arguments of `Field`."""
    match metadata:
        case [default, ast.Constant(value=str()) as description] if not isinstance(default, ast.Call):
            return {"description": description} | ({} if is_ellipsis(default) else {"default": default})
    options: dict[str, ast.expr] = {}
    for item in metadata:
        if isinstance(item, ast.Call) and source.get_name(item) in ("Field", "StringConstraints"):
            options |= parse_field_options(source, item)
        elif isinstance(text_node := source.resolve_name(item), ast.Constant) and isinstance(text_node.value, str):
            options["description"] = text_node
        elif not is_ellipsis(item):
            raise create_source_error(
                item, f"{format_node(item)} is not supported in Annotated. Use a description or Field(...)."
            )
    return options


def parse_member(
    source: ParsedSource, name: str, annotation: ast.expr | None, value: ast.expr | None, is_total: bool
) -> Member:
    options: dict[str, ast.expr] = {}
    while isinstance(annotation := annotation and resolve_forward_reference(annotation), ast.Subscript):
        wrapper_name, type_arguments = source.get_name(annotation.value), get_type_arguments(annotation)
        if not type_arguments or wrapper_name not in ("Annotated", "Required", "NotRequired", "ReadOnly", "Final"):
            break
        options = parse_annotated_options(source, type_arguments[1:]) | options
        is_total = {"Required": True, "NotRequired": False}.get(wrapper_name, is_total)
        annotation = type_arguments[0]
    if isinstance(value, ast.Call) and source.get_name(value) in ("Field", "field"):
        options |= parse_field_options(source, value)
    elif value and not is_ellipsis(value):
        options["default"] = value
    alias = options.get("validation_alias") or options.get("alias")
    is_required = is_total and not options.keys() & {"default", "default_factory"}
    return Member(name, source.evaluate_string(alias) if alias else name, annotation, is_required, options)


def find_injected_parameters(source: ParsedSource, function: FunctionNode) -> list[ast.arg]:
    """Return the parameters that LangChain supplies itself, and hides from the model."""
    return [
        argument
        for argument in function.args.args + function.args.kwonlyargs
        if argument.annotation
        and any(
            source.get_name(node) in _INJECTED_TYPES
            for node in ast.walk(resolve_forward_reference(argument.annotation))
        )
    ]


def get_base_origin(base: ast.expr) -> ast.expr:
    """Return `Generic` for `Generic[T]`, and any other base class unchanged."""
    return base.value if isinstance(base, ast.Subscript) else base


def parse_parameters(source: ParsedSource, function: FunctionNode, descriptions: dict[str, str]) -> list[Member]:
    signature = function.args
    if signature.vararg or signature.kwarg or signature.posonlyargs:
        raise create_source_error(
            function, "A model passes arguments by name. Name each one, without `*args`, `**kwargs` or `/`."
        )
    defaults = [*[None] * (len(signature.args) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
    members, injected_parameters = [], find_injected_parameters(source, function)
    for argument, default in zip(signature.args + signature.kwonlyargs, defaults, strict=True):
        if argument in injected_parameters:
            continue
        member = parse_member(source, argument.arg, argument.annotation, default, is_total=True)
        if member.name in descriptions:
            member = replace(member, options={"description": ast.Constant(descriptions[member.name]), **member.options})
        members.append(member)
    return members


def get_inheritance_chain(source: ParsedSource, node: ast.ClassDef) -> list[ast.ClassDef]:
    """Return the ancestors defined in `source`, then `node`, so that later members override earlier ones."""
    classes = [node]
    for child in classes:
        bases = [source.resolve_name(get_base_origin(base)) for base in child.bases]
        classes += [base for base in bases if isinstance(base, ast.ClassDef)]
        if len(classes) > MAX_ANCESTORS:
            raise create_source_error(
                node, f"{node.name} inherits from itself, or from more than {MAX_ANCESTORS} classes."
            )
    return list(dict.fromkeys(reversed(classes)))


def get_class_kind(source: ParsedSource, node: ast.ClassDef) -> ClassKind | None:
    marker_names = {
        source.get_name(get_base_origin(marker))
        for ancestor in get_inheritance_chain(source, node)
        for marker in ancestor.bases + ancestor.decorator_list
    }
    kinds_by_marker: dict[str, ClassKind] = {
        "BaseModel": "model",
        "RootModel": "model",
        "TypedDict": "typeddict",
        "dataclass": "dataclass",
    }
    return next((kind for marker, kind in kinds_by_marker.items() if marker in marker_names), None)


def parse_class(source: ParsedSource, node: ast.ClassDef) -> ClassSpec:
    class_spec = ClassSpec(get_class_kind(source, node))
    if class_spec.kind is None:
        raise create_source_error(
            node, f"{node.name} is not a schema. Base it on BaseModel or TypedDict, or make it a @dataclass."
        )
    for ancestor in get_inheritance_chain(source, node):
        _merge_class(source, ancestor, class_spec)
    if "alias_generator" in class_spec.config:
        raise create_source_error(
            class_spec.config["alias_generator"], "alias_generator is not supported. Give each field an alias."
        )
    return class_spec


def _merge_class(source: ParsedSource, node: ast.ClassDef, class_spec: ClassSpec) -> None:
    for base in node.bases:
        is_defined = isinstance(source.resolve_name(base), ast.ClassDef)
        if isinstance(base, ast.Subscript) and isinstance(source.resolve_name(base.value), ast.ClassDef):
            raise create_source_error(base, f"The generic base class {format_node(base)} needs real Python.")
        if source.get_name(get_base_origin(base)) == "RootModel":
            class_spec.is_root_model = True
            if isinstance(base, ast.Subscript):
                class_spec.members["root"] = parse_member(source, "root", base.slice, None, is_total=True)
        elif not is_defined and source.get_name(get_base_origin(base)) not in ("BaseModel", "TypedDict", "Generic"):
            raise create_source_error(
                base, f"The base class {format_node(base)} is not defined here. Paste its definition too."
            )
    class_keywords = {str(keyword.arg): keyword.value for keyword in node.keywords}
    is_total = bool(source.evaluate_literal(class_keywords.pop("total"))) if "total" in class_keywords else True
    class_spec.config |= class_keywords
    for name, value in iter_assignments(node.body):
        if name in ("model_config", "__pydantic_config__"):
            class_spec.config |= _parse_config(source, value)
    for statement in node.body:
        match statement:
            case ast.ClassDef(name="Config", body=body):
                class_spec.config.update(iter_assignments(body))
            case ast.FunctionDef(decorator_list=decorators) if any(
                source.get_name(decorator) in _VALIDATOR_DECORATORS for decorator in decorators
            ):
                raise create_source_error(
                    statement,
                    "A validator runs only in real Python. Use bounds or a pattern in Field(...), or load the file: "
                    "turnscope extract --schema FILE.py:NAME, or turnscope --python FILE for a tool.",
                )
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=default):
                is_private = name == "model_config" or (class_spec.kind == "model" and name.startswith("_"))
                if not is_private and source.get_name(getattr(annotation, "value", annotation)) != "ClassVar":
                    class_spec.members[name] = parse_member(source, name, annotation, default, is_total)
            case ast.Assign(targets=[ast.Name(id=name)]) if name != "model_config" and not name.startswith("_"):
                raise create_source_error(statement, f"The field `{name}` has no type. Write it as `{name}: str`.")


def _parse_config(source: ParsedSource, node: ast.expr) -> dict[str, ast.expr]:
    match source.resolve_name(node):
        case ast.Call() as call:
            return get_keyword_arguments(call)
        case ast.Dict(keys=keys, values=values):
            return {source.evaluate_string(key or value): value for key, value in zip(keys, values, strict=True)}
    raise create_source_error(node, "Write the configuration as ConfigDict(...).")
