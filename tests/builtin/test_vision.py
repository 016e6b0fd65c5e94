import io

from langchain_core.messages import HumanMessage
from PIL import Image

from turnscope.chat.attachments import encode_data_urls
from turnscope.chat.turn import Question


def test_vision_model_names_the_color_of_an_image(builtin_model, call_model):
    Image.new("RGB", (64, 64), "green").save(image_buffer := io.BytesIO(), "PNG")
    question = Question("What color is this image?", encode_data_urls([("image.png", image_buffer.getvalue())]))
    settings = {"temperature": 0, "max_tokens": 30}
    step = call_model(builtin_model("smolvlm-500m"), [HumanMessage(question.build_content())], settings)
    assert (step.status, step.error) == ("ok", None)
    assert "green" in step.text.lower()
