from pydantic import BaseModel, Field


class Person(BaseModel):
    """What a text says about one person."""

    name: str | None = Field(None, description="The person's name")
    age: int | None = Field(None, ge=0, le=130, description="Their age in years")
    hair_colour: str | None = Field(None, description="The colour of their hair")
    height_in_metres: float | None = Field(
        None,
        ge=0.3,
        le=2.8,
        description="Their height, converted to metres",
        json_schema_extra={"x-judgement": True},
    )


TITLE = "Person, with height in metres"
SCHEMA = Person
SAMPLES = (
    "Ines Varga, 34, has red hair and is 172 cm tall.",
    "At six feet, Callum Reyes was easy to spot in the crowd.",
    "周以宁今年28岁，黑色短发，身高一米六五。",
)
