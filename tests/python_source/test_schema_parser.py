import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from turnscope.errors import UserError
from turnscope.python_source.schema_parser import parse_schema
from turnscope.tools.python_tools import parse_python_tools

SCHEMA_SOURCES = {
    "fields": '''
LIMIT = 10
class Root(BaseModel):
    """A thing.

    With a second paragraph."""
    model_config = ConfigDict(extra="forbid")
    kind: ClassVar[str] = "x"
    _cache: int = 0
    name: str = Field(..., min_length=1, pattern="^a", description="A " "name", examples=["ab"])
    age: Optional[int] = Field(None, ge=-1, lt=LIMIT)
    first: str = Field(alias="first name", json_schema_extra={"x-judgement": True})
    tags: List[str] = Field(default_factory=list, max_length=3)
    size: Annotated[float, Field(gt=0, multiple_of=0.5)] = 1.5
    count: conint(ge=2)
    def shout(self): return self.name.upper()
''',
    "types": """
Number = Union[int, float]
class Root(BaseModel):
    a: None | Number | str
    b: dict[str, list[int]]
    c: tuple[int, str]
    d: Tuple[int, ...]
    e: set[str]
    f: Literal["x", "y"]
    g: Literal[1]
    h: date
    i: dt.datetime
    j: Any
    k: dict
    l: list
    m: PositiveInt
    n: list[Annotated[int, Field(le=3)]]
    o: Literal["a", 1, None]
""",
    "enums": """
class Colour(str, Enum):
    RED = "red"
    BLUE = "blue"
class Size(IntEnum):
    S = auto()
    M = auto()
class Mood(StrEnum):
    GLAD = auto()
    SAD = auto()
class Root(BaseModel):
    colour: Colour = Colour.RED
    size: Size | None = Field(None, description="How big")
    mood: Mood
""",
    "inheritance": """
class Named(BaseModel):
    name: str
    age: int
class Placed(BaseModel):
    city: str
class Root(Named, Placed):
    class Pet(BaseModel):
        legs: int
    age: float = 1.0
    pet: Pet
""",
    "recursion": """
class Root(BaseModel):
    children: list["Root"] = []
    parent: "Optional[Root]" = None
""",
    "typeddict": """
class Base(TypedDict, total=False):
    a: int
    b: Required[str]
class Root(Base):
    c: NotRequired[Annotated[int, Field(description="See")]]
    d: list[Base]
""",
    "dataclass": """
@dataclass
class Point:
    x: float
@dataclass(frozen=True)
class Root:
    at: Point
    tags: list[str] = field(default_factory=list)
    n: int = field(default=2, metadata={"description": "How many"})
""",
    "union": """
class A(BaseModel):
    a: int
class B(BaseModel):
    b: int
Root = Union[A, B]
""",
    "type statement": """
type Age = int
class Person(BaseModel):
    age: Age
type Root = list[Person]
""",
}

FUNCTION_BODY = '''
    """Add two numbers.

    Args:
        a: The first,
            on two lines.
        b (int): The second.

    Returns:
        The sum.
    """
    return a + b
'''
INPUT_CLASS_SOURCE = '''
class Input(BaseModel):
    """What to add."""
    a: int = Field(description="First", ge=0)
    b: int = 2
'''
PARSED_DOCSTRING_TEMPLATE = '''@tool(parse_docstring=True)
def example_tool(a: int, b: int):
    """Add two numbers.

    Args:
    {}
    """
'''
TOOL_SOURCES = {
    "plain": f"def example_tool(a: int, b: int = 1):{FUNCTION_BODY}",
    "docstring unparsed": f"@tool\ndef example_tool(a: int, b: int):{FUNCTION_BODY}",
    "docstring parsed": f"@tool(parse_docstring=True)\ndef example_tool(a: int, b: int):{FUNCTION_BODY}",
    "unindented arguments": PARSED_DOCSTRING_TEMPLATE.format("a: The first.\n    b: The second."),
    "unindented continuation": PARSED_DOCSTRING_TEMPLATE.format("    a: One,\n        two.\n        b: Three."),
    "annotated": '@tool("加法", description="Sum")\n'
    'async def example_tool(a: Annotated[int, "First"], *, b: list[int]): ...',
    "args_schema": f"{INPUT_CLASS_SOURCE}@tool(args_schema=Input)\ndef example_tool(a, b):{FUNCTION_BODY}",
    "class docstring": f"{INPUT_CLASS_SOURCE}@tool(args_schema=Input)\ndef example_tool(a, b): ...",
    "nested": f"{INPUT_CLASS_SOURCE}@tool\n"
    'def example_tool(rows: list[Input], unit: Literal["m", "km"] = "m"):\n    "Rows."',
    "structured": f"{INPUT_CLASS_SOURCE}def add(a, b): ...\n"
    'example_tool = StructuredTool.from_function(func=add, name="sum", description="Sum", args_schema=Input)',
}


@pytest.mark.parametrize("case_name", SCHEMA_SOURCES)
def test_parsed_schema_matches_pydantic(case_name, import_source, expand_schema):
    expected_schema = TypeAdapter(import_source(SCHEMA_SOURCES[case_name]).Root).json_schema()
    assert expand_schema(parse_schema(SCHEMA_SOURCES[case_name])) == expand_schema(expected_schema)


@pytest.mark.parametrize("case_name", TOOL_SOURCES)
def test_parsed_tool_matches_langchain(case_name, import_source):
    source = "from langchain_core.tools import StructuredTool, tool\n" + TOOL_SOURCES[case_name]
    [tool] = parse_python_tools(source)
    expected_definition = convert_to_openai_tool(import_source(source).example_tool)
    assert tool.definition == expected_definition


def test_langchains_annotated_gives_a_default_and_a_description():
    schema = parse_schema('class J(TypedDict):\n a: Annotated[str, ..., "A"]\n b: Annotated[Optional[int], None, "B"]')
    assert schema["required"] == ["a"]
    assert [field["description"] for field in schema["properties"].values()] == ["A", "B"]


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "string"}',
        '\ufeff```json\r\n{"type": "string"}\r\n```',
        "{'type': 'string'}",
        "  s = {'type': 'string'}",
    ],
)
def test_json_schema_is_parsed_from_any_paste_format(text):
    assert parse_schema(text) == {"type": "string"}


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("class A(BaseModel):\n a: Missing", "Line 2: The type `Missing`"),
        ("class A(BaseModel):\n a: int\n b: 'list[Nope]'", "Line 3"),
        ("class A(BaseModel):\n a: int = Field(description=f())", "Line 2"),
        ("class A(BaseModel):\n a: str = Field(ge=1)", "Line 2: `ge`"),
        ("class A(BaseModel):\n a = 1", "Line 2"),
        ("class A(BaseModel):\n @field_validator('a')\n def f(c, v): ...", "Line 3: A validator"),
        ("class A(BaseModel)\n a: int", "Line 1"),
        ("class A:\n a: int", "not a schema"),
        ("class A(A, BaseModel): ...", "inherits from itself"),
        ("class A(BaseModel): ...\nclass B(BaseModel): ...", "Result = A | B"),
        ('{\n"type": }', "Line 2"),
        ("", "No schema"),
        ("A = list[A]", "nested"),
        ("A = " + "int | " * 5000 + "str", "nested"),
        ("[" * 100_000, "nested"),
        ("#" * 500_001, "longer"),
        ("A0 = int\n" + "".join(f"A{index + 1} = tuple[A{index}, A{index}]\n" for index in range(25)), "Shrink"),
    ],
    ids=lambda value: value[:30],
)
def test_unsupported_source_is_rejected_with_the_cause(source, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        parse_schema(source)


def test_default_that_does_not_compile_is_rejected():
    with pytest.raises(UserError, match="not valid Python"):
        parse_python_tools("class A(BaseModel):\n b: int = *c\ndef f(a: A): ...")


def test_parsing_does_not_execute_the_source(tmp_path):
    marker_path = tmp_path / "ran"
    assert parse_schema(f"open({str(marker_path)!r}, 'w')\nclass A(BaseModel):\n a: int")["required"] == ["a"]
    assert not marker_path.exists()


TOKENIZED_SOURCES = [
    re.findall(r'"[^"\n]+"|\w+|\s+|.', source) for source in [*SCHEMA_SOURCES.values(), *TOOL_SOURCES.values()]
]
EDGE_CASE_TOKENS = [
    "()",
    "...",
    "None",
    "1e999",
    "1j",
    "b''",
    "{}",
    "[]",
    "{[]}",
    "'\\ud800'",
    "*a",
    "**a",
    "",
    "{'anyOf': 1}",
]
REPLACEMENT_TOKENS = (
    sorted({token for source in TOKENIZED_SOURCES for token in source if len(token.strip()) > 1}) + EDGE_CASE_TOKENS * 5
)


@settings(max_examples=600)
@given(st.sampled_from(TOKENIZED_SOURCES), st.randoms(use_true_random=True))
def test_mutated_source_is_parsed_or_rejected_but_never_crashes(tokens, random):
    tokens = list(tokens)
    word_indexes = [index for index, token in enumerate(tokens) if token[0].isalnum() or token[0] == '"']
    for index in random.sample(word_indexes, 2):
        tokens[index] = random.choice(REPLACEMENT_TOKENS)
    with suppress(UserError):
        assert isinstance(parse_schema("".join(tokens)), dict)
    with suppress(UserError):
        assert parse_python_tools("".join(tokens))
