import pytest

from turnscope.json_schema.validation import get_validation_errors
from turnscope.python_source.schema_parser import AmbiguousSchemaError, parse_schema, select_schema

PET_CLASS_SOURCE = "class Pet(BaseModel):\n    name: str\n"


@pytest.mark.parametrize(
    ("source", "valid_value", "invalid_value"),
    [
        (PET_CLASS_SOURCE + "class Pets(RootModel[list[Pet]]): pass", [{"name": "a"}], {"name": "a"}),
        (PET_CLASS_SOURCE + "class Pets(RootModel):\n    root: list[Pet]", [{"name": "a"}], {"root": []}),
        (PET_CLASS_SOURCE + "Pets = RootModel[list[Pet]]", [{"name": "a"}], {"name": "a"}),
        (
            PET_CLASS_SOURCE + "class Box[T](BaseModel):\n    item: T\nPetBox = Box[Pet]",
            {"item": {"name": "a"}},
            {"item": 1},
        ),
        (
            "K = TypeVar('K')\nV = TypeVar('V')\n"
            "class P(BaseModel, Generic[K, V]):\n    v: V\n    k: K\nR = P[int, str]",
            {"k": 1, "v": "a"},
            {"k": "a", "v": 1},
        ),
        ("type Pair[T] = tuple[T, T]\nclass A(BaseModel):\n    p: Pair[int]", {"p": [1, 2]}, {"p": ["a", "b"]}),
        ("class A(BaseModel):\n    n: Decimal = Field(max_digits=4, decimal_places=2)", {"n": 19.99}, {"n": 100}),
        ("class A(BaseModel):\n    n: str = Field(example='a', enum=['a'])", {"n": "a"}, {"n": "b"}),
    ],
)
def test_schema_accepts_what_pydantic_accepts(source, valid_value, invalid_value):
    schema = parse_schema(source)
    assert not get_validation_errors(valid_value, schema)
    assert get_validation_errors(invalid_value, schema)


@pytest.mark.parametrize(
    "source",
    [
        PET_CLASS_SOURCE + "class Car(BaseModel):\n    wheels: int",
        "Pet = {'properties': {'name': {}}}\nCar = {'properties': {'wheels': {}}}",
    ],
)
def test_one_of_several_schemas_must_be_selected(source):
    with pytest.raises(AmbiguousSchemaError) as error_info:
        parse_schema(source)
    assert error_info.value.names == ["Pet", "Car"]
    assert list(parse_schema(select_schema(source, "Pet"))["properties"]) == ["name"]
