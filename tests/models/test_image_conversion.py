"""An image in a format that the provider cannot read is sent as PNG."""

import base64
import io
import re

import pytest
from langchain_core.messages import HumanMessage
from PIL import Image

from turnscope.chat.turn import Question


@pytest.fixture(autouse=True)
def configured_providers(workspace, server, data_directory):
    provider_tables = [server.format_config("gemini", "gemini"), server.format_config("llamacpp", preset="llamacpp")]
    (data_directory / "config.toml").write_text("".join(provider_tables))


def build_message(image_format, data):
    url = f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
    return HumanMessage(Question("What is this?", (url,)).build_content())


@pytest.mark.parametrize(
    ("model", "image_format", "expected_format"),
    [("gemini:m", "gif", "png"), ("gemini:m", "webp", "webp"), ("llamacpp:m", "webp", "png")],
)
def test_only_an_unsupported_format_is_converted(call_model, server, model, image_format, expected_format):
    Image.new("RGB", (64, 48), "lime").save(image_buffer := io.BytesIO(), image_format, lossless=True)
    message = build_message(image_format, image_buffer.getvalue())
    step = call_model(model, [message])
    image_data_pattern = rf'image/{expected_format}(?:;base64,|","data":")([^"]+)'
    sent_image = Image.open(
        io.BytesIO(base64.b64decode(re.search(image_data_pattern, server.requests[0].raw_body.decode())[1]))
    )
    assert (sent_image.format.lower(), sent_image.size) == (expected_format, (64, 48))
    assert sent_image.convert("RGB").getpixel((0, 0)) == (0, 255, 0)
    assert step.messages[0].content == message.content
    assert [adjustment.code for adjustment in step.adjustments] == ["image_converted"] * (expected_format == "png")


def test_a_damaged_image_is_not_sent(call_model, server):
    assert "damaged" in call_model("llamacpp:m", [build_message("webp", b"RIFF")]).error
    assert not server.requests
