import base64
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope import event_loop
from turnscope.chat import attachments
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.sentence_splitter import split_sentence_stream
from turnscope.chat.turn import Question, Turn
from turnscope.errors import UserError
from turnscope.storage.records import ChainStep, Run


def collect_sentences(chunks):
    async def generate_chunks():
        for chunk in chunks:
            yield chunk

    async def consume_stream():
        return [sentence async for sentence in split_sentence_stream(generate_chunks())]

    return event_loop.run_blocking(consume_stream())


def create_image(image_format="PNG", size=(40, 40)):
    image_buffer = io.BytesIO()
    Image.effect_noise(size, 50).save(image_buffer, image_format)
    return image_buffer.getvalue()


@pytest.mark.parametrize(
    "expected_sentences",
    [
        ["One. ", "Two? ", "Three"],
        ["春天来了。", "他说：“真的吗？！”", "是的。"],
        ["Pi is 3.14, says Dr. Lee, e.g. on example.com. ", '"Really?" ', "So am I. ", "Yes."],
        ["1. First line\n", "2. Second line\n\n", "Wait... ", "what?"],
    ],
)
def test_text_is_split_at_sentence_boundaries(expected_sentences):
    assert (
        collect_sentences(["".join(expected_sentences)])
        == collect_sentences("".join(expected_sentences))
        == expected_sentences
    )


@given(st.lists(st.text('aA1 .!?。？”"\n', max_size=6)))
def test_sentences_concatenate_to_the_input_regardless_of_chunk_boundaries(chunks):
    assert "".join(collect_sentences(chunks)) == "".join(chunks)
    assert collect_sentences(chunks) == collect_sentences(["".join(chunks)])


@pytest.mark.parametrize(
    "template",
    [
        *("{input.__class__}", "{input[0]}", "{input!r}", "{input:>999999999}", "{input:{x}}", "{input} {}"),
        *("{input} {0}", "{input} {", '{input} {"a": 1}', "{input} {% if x %}", "no input", "{input} {history}"),
    ],
)
def test_template_accepts_only_plain_variables(template):
    with pytest.raises(UserError, match="template"):
        ChainConfig.validate_user_input({"template": template}, "Not changed")


def test_template_is_formatted_once_and_history_stores_the_sent_text(chat, get_last_request_messages):
    chat.configure_chain(template="{{ {语言} }}: {input}", values={"语言": "{input}"})
    turn = chat.send_message("{语言}")
    assert (
        get_last_request_messages()
        == [("user", "{ {input} }: {语言}")]
        == [("user", turn.get_input_messages()[0].text)]
    )
    assert turn.get_submission() == ([], Question("{语言}"))


def test_missing_variable_is_reported_before_any_request(chat, server):
    chat.configure_chain(template="{tone}: {input}")
    with pytest.raises(UserError, match="no value for tone"):
        chat.start_turn("hi")
    assert not server.requests


@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize(
    ("parser", "parser_step_names"),
    [("message", []), ("string", ["StrOutputParser"]), ("sentences", ["StrOutputParser", "sentences"])],
)
def test_each_runnable_is_recorded_as_a_step(chat, server, parser, parser_step_names, is_streamed):
    server.enqueue_replies("One. Two.")
    chat.configure_chain(parser=parser, streamed=is_streamed)
    turn = chat.send_message("hi")
    assert [getattr(step, "name", "model") for step in turn.run.steps] == [
        "ChatPromptTemplate",
        "model",
        *parser_step_names,
    ]
    assert all(step.status == "ok" and step.finished for step in turn.run.steps)
    assert bool(server.requests[0].body.get("stream")) is is_streamed
    assert turn.run.messages[-1].text == "One. Two."
    if parser == "sentences":
        assert turn.run.steps[-1].output == (["One. ", "Two."] if is_streamed else "One. Two.")


def test_sentences_stream_and_stop_preserves_the_buffered_text(chat, server, workspace):
    server.enqueue_replies(MockReply("好。 Half a sen", hang=True))
    chat.configure_chain(parser="sentences")
    run = chat.start_turn("hi")
    wait_until(lambda: run.steps and getattr(run.steps[-1], "output", None) == ["好。 "] and "sen" in run.steps[1].text)
    workspace.worker.stop(run.id)
    assert chat.wait_for_turn(run).sentences == ["好。 ", "Half a sen"]


@pytest.mark.parametrize("text", ["What is {this}?", ""])
@pytest.mark.parametrize("model", ["lab:m", "openai:m", "ollama:m"])
def test_an_image_reaches_the_provider_unchanged(chat, server, model, text):
    server.model_details["capabilities"].append("vision")
    image_bytes = create_image("JPEG")
    image_urls = attachments.encode_data_urls([("wrongly-named.png", image_bytes)])
    turn = chat.send_message(text, model, image_urls)
    assert image_urls[0].startswith("data:image/jpeg;") and base64.b64encode(image_bytes) in server.requests[0].raw_body
    assert turn.model_step.messages[-1].content == turn.get_input_messages()[0].content
    assert turn.get_submission() == ([], Question(text, image_urls))


def test_image_sent_to_a_text_only_model_does_not_block_later_turns(chat):
    assert (
        "cannot see images"
        in chat.send_message("Look", "ollama:m", attachments.encode_data_urls([("a.png", create_image())])).run.error
    )
    assert chat.send_message("Never mind", "ollama:m").run.status == "ok"


@pytest.mark.parametrize(
    ("file_contents", "expected_message"),
    [
        ([b"<svg/>"], "not a valid"),
        ([b""], "not a valid"),
        ([create_image()[:-200]], "not a valid"),
        ([create_image("BMP")], "not a valid"),
        ([create_image() + bytes(attachments.MAX_ATTACHMENT_MB * 2**20)], "Scale it down"),
        ([create_image()] * (attachments.MAX_ATTACHMENTS + 1), "at most"),
    ],
)
def test_invalid_or_oversized_images_are_rejected(file_contents, expected_message):
    with pytest.raises(UserError, match=expected_message):
        attachments.encode_data_urls([("a.png", image_bytes) for image_bytes in file_contents])


def test_only_the_sentence_splitter_step_has_a_role(chat):
    chat.configure_chain(parser="sentences")
    steps = chat.send_message("hi").run.steps
    assert [step.role for step in steps if isinstance(step, ChainStep)] == [None, None, "sentence_splitter"]


def test_sentences_are_read_from_a_stored_step_without_a_role():
    # Version 0.2.1 identified the step by its name only.
    stored_step = {"kind": "chain", "status": "ok", "name": "sentences", "output": ["One. ", "Two."]}
    run = Run.model_validate({"kind": "chat", "status": "ok", "steps": [stored_step]})
    assert Turn(run).sentences == ["One. ", "Two."]


def test_structured_parser_falls_back_if_the_model_rejects_a_native_schema(chat, server):
    chat.configure_chain(parser="structured", output_schema="class Joke(BaseModel):\n    setup: str")
    server.enqueue_replies(
        build_error_response(400, "This model does not support response format `json_schema`."),
        MockReply(calls=[("answer", {"setup": "Why?"})]),
    )
    turn = chat.send_message("Tell a joke")
    assert (turn.run.error, turn.parsed_output) == (None, {"setup": "Why?"})
    assert turn.run.messages[-1].text == '{"setup": "Why?"}'
