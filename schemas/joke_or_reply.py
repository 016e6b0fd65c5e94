from pydantic import BaseModel, Field


class Joke(BaseModel):
    """A joke, when the text tells one."""

    setup: str = Field(description="The question or opening line")
    punchline: str = Field(description="The line that ends the joke")


class Reply(BaseModel):
    """A plain reply, when the text tells no joke."""

    reply: str = Field(description="A short, friendly reply to the text", json_schema_extra={"x-judgement": True})


class Response(BaseModel):
    """Either the joke in a text or a reply to it."""

    answer: Joke | Reply


TITLE = "A joke or a plain reply"
SCHEMA = Response
SAMPLES = (
    "Why did the ladder get promoted? It kept taking things a step further.",
    "Good morning! How is your day going?",
    "今天天气真好，你那边怎么样？",
)
