# mypy: ignore-errors
"""Runs in the sandbox before a tool: minimal substitutes for Pydantic, dataclasses and enum, which it lacks."""

import datetime as _datetime
import json as _json

# The sandbox cannot define exception classes, so this aliases a built-in one that tools never raise.
ToolException = NotADirectoryError
# Also an alias. It reports an unsupported feature whose error a tool's `except` clause would otherwise catch.
_SandboxLimit = IsADirectoryError

_DATE_TYPES = {"date": _datetime.date, "date-time": _datetime.datetime, "time": _datetime.time}
_JSON_TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}


class _Record:
    def __init__(self, *args, **kwargs):
        for index, value in enumerate(args):
            kwargs[self._fields[index][0]] = value
        for key in [] if self._is_model else kwargs:
            if not any(key in field[:2] for field in self._fields):
                raise TypeError(f"{self._name} has no field {key!r}")
        for name, value in _bind_fields(self._fields, kwargs).items():
            setattr(self, name, value)
        if hasattr(self, "__post_init__"):
            self.__post_init__()
        if hasattr(self, "model_post_init"):
            self.model_post_init(None)

    def model_dump(self, mode="python"):  # any other option raises instead of being ignored
        values = {name: _dump_records(getattr(self, name)) for name, _key, _default_factory in self._fields}
        return _to_json_value(values) if mode == "json" else values

    def dict(self):
        return self.model_dump()

    def model_dump_json(self, indent=None):
        separators = (",", ":" if indent is None else ": ")
        return _json.dumps(self.model_dump("json"), ensure_ascii=False, indent=indent, separators=separators)

    def __eq__(self, other):
        return type(self) is type(other) and self.model_dump() == other.model_dump()

    def __repr__(self):
        return f"{self._name}({self._format_fields(', ')})"

    def __str__(self):
        return self._format_fields(" ") if self._is_model else repr(self)

    def _format_fields(self, separator):
        return separator.join([f"{field[0]}={getattr(self, field[0])!r}" for field in self._fields])


class _EnumMember:
    """`kind` is "plain", "mixin" as in (str, Enum), or "value" for StrEnum and IntEnum, which print as their value."""

    def __init__(self, enum_name, kind, name, value):
        self._enum_name, self._kind, self.name, self.value = enum_name, kind, name, value

    def __eq__(self, other):
        return self is other if self._kind == "plain" else self.value == _to_json_value(other)

    def __hash__(self):
        return hash(self.value)

    def __repr__(self):
        return f"<{self._enum_name}.{self.name}: {self.value!r}>"

    def __str__(self):
        return str(self.value) if self._kind == "value" else f"{self._enum_name}.{self.name}"


class _Enum:
    def __init__(self, name, kind, values):
        self._members = {key: _EnumMember(name, kind, key, value) for key, value in values.items()}
        for key, member in self._members.items():
            setattr(self, key, member)

    def __call__(self, value):
        for member in self._members.values():
            if member.value == _to_json_value(value):
                return member
        raise ValueError(f"{value!r} is not a valid choice")

    def __getitem__(self, name):
        return self._members[name]

    def __iter__(self):
        return iter(list(self._members.values()))


def asdict(record):
    return record.model_dump()


def _bind_fields(fields, arguments):
    values = {}
    for name, key, default_factory in fields:
        if key in arguments or name in arguments:
            values[name] = arguments[key if key in arguments else name]
        elif default_factory is not None:
            values[name] = default_factory()
    return values


def _matches_schema(value, schema):
    if "const" in schema or "enum" in schema:
        return value in schema.get("enum", [schema.get("const")])
    if "type" in schema and not isinstance(value, _JSON_TYPES.get(schema["type"], type(None))):
        return False
    properties = schema.get("properties")
    return properties is None or (
        all(key in value for key in schema.get("required", []))
        and all(key in properties and _matches_schema(item, properties[key]) for key, item in value.items())
    )


def _convert_value(value, schema, definitions, classes):
    """Convert validated JSON to the Python types in the tool's annotations."""
    if value is None or not isinstance(schema, dict):
        return value
    schema = definitions.get(schema.get("$ref", "").split("/")[-1], schema)
    if "anyOf" in schema:
        matching_branches = [branch for branch in schema["anyOf"] if _matches_schema(value, branch)]
        # "number" has the lowest priority, so that 2 stays an int.
        non_float_branches = [branch for branch in matching_branches if branch.get("type") != "number"]
        return _convert_value(
            value, (non_float_branches or matching_branches or schema["anyOf"])[0], definitions, classes
        )
    constructor = classes.get(schema.get("x-class"))
    if isinstance(value, dict):
        properties, additional_schema = schema.get("properties", {}), schema.get("additionalProperties")
        value = {
            key: _convert_value(item, properties.get(key, additional_schema), definitions, classes)
            for key, item in value.items()
        }
        value = {_convert_value(key, schema.get("x-keys"), definitions, classes): item for key, item in value.items()}
        return value if constructor is None else constructor(**value)
    if isinstance(value, list):
        schemas = schema.get("prefixItems") or [schema.get("items")] * len(value)
        items = [_convert_value(item, schemas[index], definitions, classes) for index, item in enumerate(value)]
        is_tuple = "prefixItems" in schema or "x-tuple" in schema
        return tuple(items) if is_tuple else set(items) if schema.get("uniqueItems") else items
    if constructor is not None:
        return constructor(value)
    if schema.get("format") in _DATE_TYPES:
        try:
            return _DATE_TYPES[schema["format"]].fromisoformat(value)
        except ValueError:
            raise ToolException(f"{value!r} is not an ISO 8601 {schema['format']}.") from None
    return int(value) if schema.get("type") == "integer" else float(value) if schema.get("type") == "number" else value


def _dump_records(value):
    if isinstance(value, _Record):
        return value.model_dump()
    if isinstance(value, dict):
        return {key: _dump_records(item) for key, item in value.items()}
    return [_dump_records(item) for item in value] if isinstance(value, list) else value


def _is_json_serializable(value):
    if isinstance(value, dict):
        return _is_json_serializable(list(value.items()))
    if isinstance(value, (list, tuple)):
        return all(_is_json_serializable(item) for item in value)
    if isinstance(value, _EnumMember):
        return value._kind != "plain"
    return value is None or isinstance(value, (str, int, float))


def _convert_result(value, has_artifact):
    """Return the content as LangChain sends it: as JSON if it has that form, and otherwise as `str` gives it."""
    if not has_artifact:
        return _to_json_value(value) if _is_json_serializable(value) else str(value)
    is_pair = isinstance(value, (list, tuple)) and len(value) == 2
    return [_convert_result(value[0], False), _to_json_value(value[1])] if is_pair else None


def _to_json_value(value):
    if isinstance(value, _Record):
        return value.model_dump("json")
    if isinstance(value, _EnumMember):
        return value.value
    if isinstance(value, dict):
        return {_to_json_value(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_to_json_value(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float)) else str(value)
