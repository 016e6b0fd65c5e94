"""The Extract page's one-click examples."""

from dataclasses import dataclass, field
from typing import Any

from components.examples import Example
from components.extract.draft import create_numbered_documents
from schemas import load_example_schemas
from turnscope.extraction.config import METHOD_LABELS, MethodChoice
from turnscope.extraction.documents import Document

SCHEMA_FORMATS_EXAMPLE_NAME = "four-ways"
PARCEL_SCHEMA_SOURCE = """from pydantic import BaseModel, Field


class Parcel(BaseModel):
    city: str
    other_city: str = Field(description="The city that the parcel was sent from")
    name: str = Field(description="The courier's name, not the sender's or the receiver's")
"""
METHODS_BY_LABEL: dict[str, MethodChoice] = {
    label: method for method, label in METHOD_LABELS.items() if method != "auto"
}


@dataclass(frozen=True)
class ExampleConfig:
    schema_source: str
    documents: list[Document]
    multiple_records: bool = False
    method_overrides: dict[str, MethodChoice] = field(default_factory=dict)  # by document id
    settings: dict[str, Any] = field(default_factory=dict)  # model settings that apply to the first run only


def _load_example_config(name: str, **overrides: Any) -> ExampleConfig:
    return ExampleConfig(
        load_example_schemas()[name].source,
        create_numbered_documents("sample", list(load_example_schemas()[name].samples)),
        **overrides,
    )


EXAMPLES = (
    Example(
        SCHEMA_FORMATS_EXAMPLE_NAME,
        "A contact, four ways",
        "Below, one schema is written as JSON Schema, a Pydantic class, a TypedDict and a dataclass. "
        "Whichever you paste, the model gets JSON Schema. Optional fields let it leave out what a text lacks.",
        _load_example_config("contact"),
    ),
    Example(
        "descriptions",
        "What descriptions change",
        "The field “city” has no description, so the model must guess which city is meant. The two beside it say "
        "what they want. Inspect a row to find those words in the prompt.",
        ExampleConfig(
            PARCEL_SCHEMA_SOURCE,
            create_numbered_documents(
                "parcel",
                [
                    "Noor Haddad is waiting in Leeds for a parcel sent from Porto. The courier is Sam Whitlock.",
                    "住在成都的何清在等一个从苏州寄出的包裹，快递员是方远。",
                ],
            ),
        ),
    ),
    Example(
        "height",
        "Height in metres",
        "The texts give centimetres, feet and Chinese numerals. The description asks for metres, and the bounds "
        "reject 172. A converted height is a judgement and is never marked, so check it: small models convert badly.",
        _load_example_config("person"),
    ),
    Example(
        "review",
        "A product review",
        "The sentiment must be one of three choices, and the rating is optional, from 1 to 5. Select a cell to see "
        "its passage. Words that the review does not hold are kept, but marked as unsupported.",
        _load_example_config("review"),
    ),
    Example(
        "jokes",
        "Nested jokes",
        "A list of records becomes a table of its own. Switch between the tables above the rows. Each joke keeps "
        "its document and its place in the list.",
        _load_example_config("jokes"),
    ),
    Example(
        "union",
        "A joke or a reply",
        "The answer is a union of two records, and the model picks one for each text. The table has columns for "
        "both, and fills only those of the one that was picked.",
        _load_example_config("joke_or_reply"),
    ),
    Example(
        "many",
        "Many records",
        "The schema describes one contact, and “Many records” asks for a list of them. Each gets its own row, "
        "and its own passages in the text.",
        ExampleConfig(
            load_example_schemas()["contact"].source,
            create_numbered_documents(
                "note",
                [
                    "For the launch 🎉 write to Ida Brandt (ida@larkmill.example) or ring Kofi Mensah on 555-0177.",
                    "报名请联系苏晚，电话 555-0123；发票问题请联系江屿，电话 555-0168。",
                ],
            ),
            multiple_records=True,
        ),
    ),
    Example(
        "cut-off",
        "A reply that is cut off",
        "A limit of 12 tokens ends the reply in the middle. The raw reply, the missing parsed value and the error "
        "are shown together, and half an object never becomes a row. Retry runs it without that limit.",
        ExampleConfig(
            load_example_schemas()["invoice"].source,
            create_numbered_documents("invoice", [load_example_schemas()["invoice"].samples[0]]),
            settings={"max_tokens": 12},
        ),
    ),
    Example(
        "three-methods",
        "One schema, three methods",
        "One text is read three times. Native schema mode and tool calling give the server the schema, while JSON "
        "mode promises only some JSON. Inspect each row to compare the requests. All three are validated alike.",
        ExampleConfig(
            load_example_schemas()["contact"].source,
            [Document(label, load_example_schemas()["contact"].samples[0], "sample") for label in METHODS_BY_LABEL],
            method_overrides=METHODS_BY_LABEL,
        ),
    ),
)
