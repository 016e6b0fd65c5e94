"""Mappings from Python type names and Pydantic options to JSON Schema."""

from turnscope.json_values import JsonSchema

JUDGEMENT_KEYWORD = "x-judgement"

SCALAR_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "None": "null"}
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
DATE_FORMATS = {"date": "date", "datetime": "date-time", "time": "time", "timedelta": "duration"}
_STRING_FORMATS = DATE_FORMATS | {"UUID": "uuid", "EmailStr": "email", "AnyUrl": "uri", "HttpUrl": "uri"}

TYPE_SCHEMAS: dict[str, JsonSchema] = {
    **{name: {"type": json_type} for name, json_type in SCALAR_TYPES.items()},
    **{name: {"type": "string", "format": string_format} for name, string_format in _STRING_FORMATS.items()},
    "Any": {},
    "object": {},
    "Decimal": {"type": "number"},
    "PositiveInt": {"type": "integer", "exclusiveMinimum": 0},
    "PositiveFloat": {"type": "number", "exclusiveMinimum": 0},
    "NonNegativeInt": {"type": "integer", "minimum": 0},
    "NonNegativeFloat": {"type": "number", "minimum": 0},
}
CONSTRAINED_TYPES = {"conint": "int", "confloat": "float", "constr": "str", "condecimal": "Decimal"}

LIST_TYPES = ("list", "List", "Sequence", "Iterable")
SET_TYPES = ("set", "Set", "frozenset", "FrozenSet")
TUPLE_TYPES = ("tuple", "Tuple")
MAPPING_TYPES = ("dict", "Dict", "Mapping")

_NUMBER_CONSTRAINTS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
# For each JSON type, the JSON Schema keyword of each constraint option of Field(...).
CONSTRAINT_KEYWORDS = {
    "integer": _NUMBER_CONSTRAINTS,
    "number": _NUMBER_CONSTRAINTS,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}
DEPRECATED_OPTIONS = {"min_items": "min_length", "max_items": "max_length", "regex": "pattern"}
ANNOTATION_KEYWORDS = ("title", "description", "examples")
NULL_SCHEMA: JsonSchema = {"type": "null"}
