from pydantic import BaseModel, Field


class Contact(BaseModel):
    """How to reach one person."""

    name: str = Field(description="The person's full name")
    email: str | None = Field(None, description="Their email address")
    phone: str | None = Field(None, description="Their phone number, as written")
    company: str | None = Field(None, description="The company they work for")


TITLE = "Contact"
SCHEMA = Contact
SAMPLES = (
    "Please send the drawings to Mara Okafor at Bluefern Studio: mara@bluefern.example, or call 020 7946 0321.",
    "Hi, this is Tomas Lindqvist. My inbox is full, so ring me on 555-0142.",
    "我是青禾设计的林晓舟，邮箱是 xiaozhou@qinghe.example，有事请发邮件。",
)
