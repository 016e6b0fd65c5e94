from enum import StrEnum

from pydantic import BaseModel, Field


class Sentiment(StrEnum):
    POSITIVE = "positive"
    MIXED = "mixed"
    NEGATIVE = "negative"


class Review(BaseModel):
    """A customer's review of a product."""

    product: str = Field(description="The product reviewed")
    rating: int | None = Field(None, ge=1, le=5, description="The stars given, out of five")
    sentiment: Sentiment = Field(description="How the customer feels", json_schema_extra={"x-judgement": True})
    pros: list[str] = Field(description="What they liked, in their own words")
    cons: list[str] = Field(description="What they disliked, in their own words")
    summary: str = Field(description="The review in one short sentence", json_schema_extra={"x-judgement": True})


TITLE = "Product review"
SCHEMA = Review
SAMPLES = (
    "The Brewlark kettle boils fast and looks great, but the lid rattles. 4 stars.",
    "My Trailmoth headlamp arrived with a cracked lens and the battery died in an hour. Never again.",
    "云杉保温杯保温效果好，也不漏水，就是有点重。给4星。",
)
