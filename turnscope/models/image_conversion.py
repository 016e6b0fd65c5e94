"""Converts the images in a request to PNG, if the provider cannot decode their format."""

import asyncio
import base64
import io
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
lazy from PIL import Image

from turnscope.errors import UserError
from turnscope.models.adjustments import RequestAdjustment
from turnscope.models.model_step import ModelStep

PNG_CONVERSION_ADJUSTMENT = RequestAdjustment(
    option="messages",
    code="image_converted",
    message="An image was sent as PNG, since this provider cannot read its format. An animation keeps its first frame.",
)


async def convert_images(step: ModelStep, image_formats: tuple[str, ...]) -> Sequence[BaseMessage]:
    """Return the step's messages with each image in `image_formats`, such as "webp", as a PNG. Record any change."""
    url_prefixes = tuple(f"data:image/{image_format};base64," for image_format in image_formats)

    async def convert_block(block: Any) -> Any:
        match block:
            case {"image_url": {"url": str(url)} as image} if url.startswith(url_prefixes):
                if PNG_CONVERSION_ADJUSTMENT not in step.adjustments:
                    step.adjustments.append(PNG_CONVERSION_ADJUSTMENT)
                return block | {"image_url": image | {"url": await asyncio.to_thread(_convert_to_png, url)}}
        return block

    return [
        message.model_copy(update={"content": [await convert_block(block) for block in message.content]})
        if url_prefixes and isinstance(message.content, list)
        else message
        for message in step.messages
    ]


def _convert_to_png(data_url: str) -> str:
    png_buffer = io.BytesIO()
    try:
        image_bytes = base64.b64decode(data_url.partition(",")[2])
        with Image.open(io.BytesIO(image_bytes), formats=("WEBP", "GIF", "PNG", "JPEG")) as image:
            image.save(png_buffer, "PNG", compress_level=1)
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        raise UserError("An image in the request is damaged or too large. Remove it, or attach it again.") from None
    return f"data:image/png;base64,{base64.b64encode(png_buffer.getvalue()).decode()}"
