from pydantic import BaseModel, Field


class Joke(BaseModel):
    setup: str = Field(description="The question or opening line")
    punchline: str = Field(description="The line that ends the joke")


class Jokes(BaseModel):
    """Every joke told in a text."""

    jokes: list[Joke] = Field(description="The jokes, in the order they are told")


TITLE = "Jokes, as a nested list"
SCHEMA = Jokes
SAMPLES = (
    "Priya opened with: Why did the calendar look nervous? Its days were numbered. "
    "Then Owen tried: What does a cloud wear to work? A rain coat and tie.",
    "小孟讲了两个笑话。键盘为什么睡不着？因为它有两个班要换。数学书为什么发愁？因为它的问题太多了。",
)
