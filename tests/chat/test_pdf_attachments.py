import base64

import pytest

from turnscope.chat import attachments
from turnscope.chat.turn import Question

PDF_BYTES = b"%PDF-1.7\n1 0 obj\n<<>>\nendobj\n%%EOF"
PDF_DATA_URLS = attachments.encode_data_urls([("report.pdf", PDF_BYTES)])


@pytest.mark.parametrize(
    ("model", "expected_field"),
    [("claude:m", "document"), ("google:m", "inlineData"), ("openai:m", "input_file"), ("lab:m", "file_data")],
)
def test_a_pdf_is_sent_with_its_question_and_in_later_history(chat, server, data_directory, model, expected_field):
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(server.format_config("claude", "anthropic") + server.format_config("google", "gemini"))
    turn = chat.send_message("Summarize", model, PDF_DATA_URLS)
    assert (turn.run.error, turn.get_submission()) == (None, ([], Question("Summarize", PDF_DATA_URLS)))
    assert chat.send_message("Shorter", model).run.error is None
    for request in server.requests[-2:]:
        assert base64.b64encode(PDF_BYTES) in request.raw_body and f'"{expected_field}"'.encode() in request.raw_body


@pytest.mark.parametrize("model", ["ollama:m", "deepseek:m"])
def test_pdf_is_rejected_for_a_provider_without_pdf_support(chat, model):
    assert "cannot read a PDF" in chat.send_message("Summarize", model, PDF_DATA_URLS).run.error
    assert chat.send_message("Never mind", model).run.status == "ok"
