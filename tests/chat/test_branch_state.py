"""A request carries what the page shows for the open branch."""

import pytest

from tests.chat.test_page import click_button
from tests.support.polling import wait_until
from turnscope.chat import conversations
from turnscope.chat.chain_config import ChainConfig

IMAGE_URLS = ("data:image/png;base64,QUFB", "data:image/png;base64,QkJC")


@pytest.fixture
def turn_versions(chat):
    """Two versions of the first turn, with different system messages, parsers and providers."""
    chat.configure_chain(system="Old", parser="string")
    first_turn = chat.send_message("hi", model="ollama:m")
    chat.configure_chain(system="New")
    return first_turn, chat.send_message("hi", model="deepseek:m", parent=None)


def get_captions(app):
    return " ".join(caption.value for caption in app.caption)


def test_older_branch_uses_its_own_system_message_parser_and_model(workspace, open_page, server, chat, turn_versions):
    workspace.store.save_item("preference", "model", "deepseek:m")
    app = open_page("chat", job=chat.job.id, run=turn_versions[0].run.id)
    assert "StrOutputParser" in get_captions(app)
    click_button(app, "Regenerate")
    wait_until(lambda: len(server.requests) == 3)
    assert (server.requests[-1].path, server.requests[-1].messages[0]["content"]) == ("/api/chat", "Old")


def test_branch_of_a_removed_provider_is_not_sent_to_another(data_directory, open_page, server, chat, turn_versions):
    (data_directory / "config.toml").write_text(server.format_config())
    app = open_page("chat", job=chat.job.id)
    click_button(app, "Regenerate")
    assert len(server.requests) == 2
    assert "deepseek" in app.warning[0].value.lower()


def test_unsent_system_message_survives_a_version_switch(workspace, open_page, server, chat, turn_versions):
    conversations.save_chain_config(workspace.store, chat.job, ChainConfig(system="Typed"))
    app = open_page("chat", job=chat.job.id, model="lab:m")
    click_button(app, "Previous version")
    click_button(app, "Regenerate")
    wait_until(lambda: len(server.requests) == 3)
    assert server.requests[-1].messages[0]["content"] == "Typed"
    click_button(app, "Previous version")
    assert "New" in get_captions(app) and "Typed" not in get_captions(app)


def test_edited_reply_can_be_regenerated(open_page, server, chat, get_last_request_messages):
    chat.send_message("hi")
    app = open_page("chat", job=chat.job.id)
    click_button(app, "Edit")
    app.text_area[0].set_value("Go away.")
    click_button(app, "Save")
    click_button(app, "Regenerate")
    wait_until(lambda: len(server.requests) == 2)
    assert get_last_request_messages() == [("user", "hi")]


def test_attached_image_can_be_removed(open_page, server, chat):
    chat.send_message("Which?", images=IMAGE_URLS)
    app = open_page("chat", job=chat.job.id)
    click_button(app, "Edit", 0)
    app.checkbox[0].check()
    click_button(app, "Save and send")
    wait_until(lambda: len(server.requests) == 2)
    text_block, image_block = server.requests[-1].messages[0]["content"]
    assert (text_block["text"], image_block["image_url"]["url"]) == ("Which?", IMAGE_URLS[1])
