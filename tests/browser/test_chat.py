import io
import re

import pytest
from PIL import Image

from tests.browser.fixtures import open_loopback_page, run_app
from tests.browser.page_actions import wait_until_idle
from tests.support.mock_model_server import MockModelServer, MockReply, build_error_response
from tests.support.polling import wait_until

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def page_and_server(chromium, tmp_path_factory):
    server, data_directory = MockModelServer(), tmp_path_factory.mktemp("chat")
    server.models = ["m", "other"]
    (data_directory / "config.toml").write_text(server.format_config())
    with run_app(data_directory) as app, open_loopback_page(chromium) as page:
        page.goto(f"{app.url}/?model=lab:m")
        yield page, server
        assert "Traceback" not in app.log_path.read_text()
    server.close()


@pytest.fixture
def model_server(page_and_server):
    server = page_and_server[1]
    server.requests.clear()
    server.queued_replies.clear()
    return server


@pytest.fixture
def chat_page(page_and_server):
    page = page_and_server[0]
    page.keyboard.press("Escape")
    get_button(page, "New chat").click()
    expect(page.get_by_text("See what a chat model really does")).to_be_visible()
    wait_until_idle(page)
    return page


def get_button(page, name):
    return page.get_by_role("button", name=name)


def get_stop_button(page):
    """Return the toolbar's Stop button. Streamlit's own Stop is visible in a new tab until the style sheet loads."""
    return get_button(page.locator(".st-key-toolbar-chat"), "Stop")


def get_message_text(page, text):
    return page.get_by_test_id("stChatMessage").get_by_text(text)


def send_message(page, text):
    chat_input = page.get_by_test_id("stChatInputTextArea")
    chat_input.fill(text)
    chat_input.press("Enter")


def get_last_request_contents(server):
    return [message["content"] for message in server.requests[-1].messages]


def test_reply_survives_rerun_navigation_reload_and_second_tab_with_one_request(chat_page, model_server):
    model_server.enqueue_replies(MockReply("So far so good", reasoning="Pondering it", chunk_interval=0.02, hang=True))
    send_message(chat_page, " Two  spaces {braces}\nand a line ")
    expect(get_message_text(chat_page, "So far so good")).to_be_visible()
    expect(chat_page.get_by_text("See what a chat model really does")).to_have_count(0)
    expect(get_message_text(chat_page, "Pondering it")).to_be_hidden()
    get_button(chat_page, "System").click()
    expect(chat_page.get_by_role("textbox", name="System message")).to_be_visible()
    chat_page.keyboard.press("Escape")
    chat_page.get_by_test_id("stTopNavLink").filter(has_text="History").click()
    expect(get_message_text(chat_page, "So far so good")).to_have_count(0)
    wait_until_idle(chat_page)
    chat_page.get_by_test_id("stTopNavLink").filter(has_text="Chat").click()
    expect(get_message_text(chat_page, "So far so good")).to_be_visible()
    chat_page.reload()
    expect(get_message_text(chat_page, "So far so good")).to_be_visible()
    with chat_page.context.new_page() as second_page:
        second_page.goto(chat_page.url)
        get_stop_button(second_page).click()
        assert model_server.requests[0].client_disconnected.wait(10)
    expect(get_message_text(chat_page, "Stopped")).to_be_visible()
    expect(get_stop_button(chat_page)).to_have_count(0)
    expect(get_message_text(chat_page, "So far so good")).to_be_visible()
    assert len(model_server.requests) == 1 and get_last_request_contents(model_server) == [
        " Two  spaces {braces}\nand a line "
    ]


def test_an_example_runs_once_and_can_be_stopped(chat_page, model_server):
    model_server.enqueue_replies(MockReply("Le train", hang=True))
    chat_page.get_by_role("button", name="Try an example").click()
    expect(get_message_text(chat_page, "Le train")).to_be_visible()
    get_stop_button(chat_page).click()
    expect(get_message_text(chat_page, "Stopped")).to_be_visible()
    assert len(model_server.requests) == 1 and model_server.requests[0].client_disconnected.wait(10)


def test_retries_and_queueing_show_and_stop_works_before_the_first_token(chat_page, model_server):
    model_server.enqueue_replies(build_error_response(429, "Slow down", {"Retry-After": "60"}))
    send_message(chat_page, "Hello")
    expect(get_message_text(chat_page, "Trying again")).to_be_visible()
    send_message(chat_page, "Anyone?")
    expect(get_message_text(chat_page, "Queued until")).to_be_visible()
    get_stop_button(chat_page).click()
    expect(get_button(chat_page, "Retry")).to_have_count(2)
    wait_until_idle(chat_page)
    get_button(chat_page, "Retry").first.click()
    expect(get_message_text(chat_page, "Hello there.")).to_be_visible()
    assert get_last_request_contents(model_server) == ["Hello"]


def test_regenerating_with_another_model_creates_a_branch_without_stale_elements(chat_page, model_server):
    model_server.enqueue_replies(
        "First answer\n\n```\nold code\n```", "Follow-up answer", MockReply("Second answer", hang=True)
    )
    send_message(chat_page, "Question")
    expect(get_button(chat_page, "Regenerate")).to_be_visible()
    send_message(chat_page, "Follow-up")
    expect(get_button(chat_page, "Regenerate")).to_have_count(2)
    chat_page.get_by_role("combobox", name="Model").click()
    chat_page.get_by_role("option", name="lab:other").click()
    expect(chat_page).to_have_url(re.compile("other"))
    wait_until_idle(chat_page)  # a rerun draws the last turn first
    get_button(chat_page, "Regenerate").first.click()
    expect(get_message_text(chat_page, "Second answer")).to_be_visible()
    expect(get_message_text(chat_page, re.compile("Follow-up|old code"))).to_have_count(0)
    get_stop_button(chat_page).click()
    get_button(chat_page, "Previous version").click()
    expect(get_message_text(chat_page, "Follow-up answer")).to_be_visible()
    assert [request.body["model"] for request in model_server.requests] == ["m", "m", "other"]


def test_page_scrolls_with_a_reply_and_to_the_next_message(chat_page, model_server):
    model_server.enqueue_replies("Line\n\n" * 40 + "First end", "Second end")
    send_message(chat_page, "Top of it")
    expect(get_message_text(chat_page, "First end")).to_be_in_viewport()
    wait_until_idle(chat_page)
    chat_page.mouse.move(700, 300)
    wait_until(
        lambda: chat_page.mouse.wheel(0, -5000) or get_message_text(chat_page, "Top of it").bounding_box()["y"] > 0
    )
    send_message(chat_page, "More")
    expect(get_message_text(chat_page, "Second end")).to_be_in_viewport()


def test_chain_can_be_inspected_and_configured(chat_page, model_server):
    get_button(chat_page, "Chain").click()
    template_input = chat_page.get_by_role("textbox", name="Prompt template")
    template_input.fill("{input.__class__}")
    template_input.press("Control+Enter")
    expect(chat_page.get_by_text("is not a plain variable")).to_be_visible()
    template_input.fill("In {language}: {input}")
    template_input.press("Control+Enter")
    chat_page.get_by_role("textbox", name="language").fill("Chinese")
    chat_page.get_by_role("radio", name="Sentences").click()
    expect(chat_page.get_by_test_id("stCode")).to_contain_text("StrOutputParser() | sentences")
    chat_page.get_by_role("tab", name="Types").click()
    expect(chat_page.get_by_role("cell", name="StrOutputParser")).to_be_visible()
    chat_page.keyboard.press("Escape")
    model_server.enqueue_replies(MockReply(list("你好。再见！")))
    send_message(chat_page, "greet")
    expect(chat_page.get_by_test_id("stChatMessage").get_by_role("listitem")).to_have_text(["你好。", "再见！"])
    assert get_last_request_contents(model_server) == ["In Chinese: greet"]


def test_tool_call_and_result_can_be_written_manually(chat_page, model_server):
    for message_kind, field_values in (
        ("Tool call", {"Tool": "weather", "Arguments": "{}"}),
        ("Tool result", {"Text": "Snow"}),
    ):
        get_button(chat_page, "Write").click()
        chat_page.get_by_role("radio", name=message_kind).click()
        for field_label, value in field_values.items():
            chat_page.get_by_role("textbox", name=field_label).fill(value)
        chat_page.get_by_role("button", name="Add", exact=True).click()
        expect(chat_page.get_by_test_id("stPopoverBody")).to_have_count(0)
    get_button(chat_page, "Get a reply").click()
    expect(get_message_text(chat_page, "Hello there.")).to_be_visible()
    assert [message["role"] for message in model_server.requests[0].messages] == ["assistant", "tool"]


def test_invalid_image_is_rejected_keeping_the_text_and_valid_image_is_sent(chat_page, model_server):
    def submit_attachment(data):
        with chat_page.expect_response(re.compile("upload_file")):
            chat_page.get_by_test_id("stChatInput").locator("input[type=file]").set_input_files(
                {"name": "a.png", "mimeType": "image/png", "buffer": data}
            )
        chat_page.get_by_test_id("stChatInputSubmitButton").click()

    chat_page.get_by_test_id("stChatInputTextArea").fill("What is this?")
    submit_attachment(b"not a picture")
    expect(chat_page.get_by_text("a.png is not a valid PNG")).to_be_visible()
    expect(chat_page.get_by_test_id("stChatInputTextArea")).to_have_value("What is this?")
    Image.new("RGB", (8, 8), "red").save(image_buffer := io.BytesIO(), "PNG")
    submit_attachment(image_buffer.getvalue())
    expect(chat_page.get_by_test_id("stChatMessage").locator("img")).to_be_visible()
    assert [block["type"] for block in wait_until(lambda: model_server.requests)[0].messages[0]["content"]] == [
        "text",
        "image_url",
    ]


def test_a_conversation_can_be_renamed_found_exported_deleted_and_imported(chat_page, model_server, tmp_path):
    model_server.enqueue_replies("A rare axolotl")
    send_message(chat_page, "Name an animal")
    expect(get_button(chat_page, "Regenerate")).to_be_visible()
    get_button(chat_page, "Manage").click()
    chat_page.get_by_role("textbox", name="Name").fill("Zoo *notes*")
    chat_page.keyboard.press("Enter")
    expect(get_button(chat_page, "Zoo *notes*")).to_be_visible()
    with chat_page.expect_download() as download:
        get_button(chat_page, "Export").click()
    download.value.save_as(tmp_path / "zoo.json")
    get_button(chat_page, "Delete").click()
    get_button(chat_page, "Delete for good").click()
    expect(get_button(chat_page, "Zoo *notes*")).to_have_count(0)
    get_button(chat_page, "Import").click()
    chat_page.get_by_test_id("stFileUploaderDropzoneInput").set_input_files(tmp_path / "zoo.json")
    expect(get_message_text(chat_page, "A rare axolotl")).to_be_visible()
    get_button(chat_page, "New chat").click()
    chat_page.get_by_placeholder("Search").fill("AXOLOTL")
    expect(chat_page.locator(".st-key-chat-list button")).to_have_count(1)
    get_button(chat_page, "Zoo *notes*").click()
    expect(get_message_text(chat_page, "A rare axolotl")).to_be_visible()
    assert len(model_server.requests) == 1


def test_double_click_on_regenerate_sends_one_request(chat_page, model_server):
    model_server.enqueue_replies("First answer", MockReply("Second answer", hang=True))
    send_message(chat_page, "Question")
    expect(get_button(chat_page, "Regenerate")).to_be_visible()
    wait_until_idle(chat_page)
    get_button(chat_page, "Regenerate").dblclick(delay=20)
    expect(get_message_text(chat_page, "Second answer")).to_be_visible()
    get_stop_button(chat_page).click()
    expect(get_message_text(chat_page, "2 / 2")).to_be_visible()
    assert len(model_server.requests) == 2


def test_setting_survives_escape_and_a_reload(chat_page, model_server):
    get_button(chat_page, "Settings").click()
    chat_page.get_by_label("Token limit").fill("77")
    chat_page.keyboard.press("Escape")
    expect(chat_page.get_by_text("Token limit 77").first).to_be_visible()
    chat_page.reload()
    expect(chat_page.get_by_text("Token limit 77").first).to_be_visible()
    model_server.enqueue_replies("| Plan |\n|-|\n| Museum<br>Park |")
    send_message(chat_page, "Plan my day")
    expect(chat_page.get_by_role("cell")).to_have_js_property("innerText", "Museum\nPark")
    assert model_server.requests[0].body["max_tokens"] == 77


def test_stop_stays_available_on_another_version(chat_page, model_server):
    model_server.enqueue_replies("First version", MockReply("Second version", hang=True))
    send_message(chat_page, "Hello")
    expect(get_button(chat_page, "Regenerate")).to_be_visible()
    first_version_url = chat_page.url
    get_button(chat_page, "Regenerate").click()
    expect(chat_page.get_by_text("Second version")).to_be_visible()
    chat_page.goto(first_version_url)
    expect(chat_page.get_by_text("First version")).to_be_visible()
    get_stop_button(chat_page).click()
    assert model_server.requests[1].client_disconnected.wait(20)
