"""The Models page, and the picker that every page shares."""

import pytest

from components.markdown.escaping import escape_markdown
from components.model_picker import complete_model_name
from tests.contract import mock_providers
from tests.support.mock_model_server import build_error_response
from tests.support.polling import wait_until
from turnscope import model_check
from turnscope.models.model_list import get_model_list


def find_button(app, label):
    return next(button for button in app.button if button.label == label)


def get_displayed_text(app):
    return " ".join(
        element.value for elements in (app.markdown, app.caption, app.warning, app.error) for element in elements
    )


def test_provider_card_shows_its_models_or_the_connection_error(open_page, server, data_directory):
    server.models = ["alpha", "text-embedding-3", "$b$"]
    unreachable_provider_toml = '[providers.unreachable]\nkind = "compatible"\nbase_url = "http://127.0.0.1:9/v1"\n'
    (data_directory / "config.toml").write_text(
        server.format_config() + server.format_config("ollama", "ollama") + unreachable_provider_toml
    )
    page_text = get_displayed_text(open_page("models"))
    assert escape_markdown("$b$, alpha") in page_text
    assert "embedding" not in page_text
    assert "Could not connect" in page_text
    assert "`OPENAI_API_KEY`" in page_text


@pytest.mark.parametrize(
    ("model", "expected_cause"),
    [("nowhere:m", "no provider"), ("m", "provider:model"), ("builtin:huge", "no built-in model")],
)
def test_link_to_an_invalid_model_shows_the_cause(open_page, model, expected_cause):
    warning = open_page("models", view="Check a model", model=model).warning[0].value
    assert expected_cause in warning.replace(":red[]", "").replace("\\", "")


def test_link_to_a_missing_model_offers_a_download_without_starting_it(open_page, monkeypatch, tmp_path):
    monkeypatch.setenv("TURNSCOPE_CACHE", str(tmp_path / "cache"))
    app = open_page("models", view="Check a model", model="builtin:smollm2-360m")
    assert find_button(app, "Download (726 MB)")
    assert not list((tmp_path / "cache").rglob("*.*"))


def test_selected_model_is_stored_in_the_url_and_preferences(open_page, workspace, server):
    server.models = ["m", "n"]
    get_model_list(workspace.get_providers()["lab"], timeout=20)  # the page does not wait for a slow list
    app = open_page("models", view="Check a model", model="lab:m")
    app.selectbox(key="model-box").select("lab:n").run()
    assert app.query_params["model"] in ("lab:n", ["lab:n"])
    assert open_page("tools").selectbox(key="model-box").value == "lab:n"


def test_error_shared_by_every_probe_is_shown_once(open_page, server):
    server.respond = lambda request: build_error_response(401, "No such key")
    app = open_page("models", view="Check a model", model="lab:m")
    find_button(app, "Check this model").click().run()
    page_text = get_displayed_text(app)
    assert (page_text.count("No such key"), page_text.count("Not tried")) == (1, len(model_check.PROBES))


def test_check_shows_a_dated_report_that_determines_page_defaults(
    open_page, workspace, server, data_directory, monkeypatch
):
    monkeypatch.setenv("VENDOR_KEY", mock_providers.API_KEY)
    (data_directory / "config.toml").write_text(server.format_config(api_key_env="VENDOR_KEY"))
    # The provider is configured as a generic server, so no DeepSeek adjustments apply.
    server.respond = mock_providers.create_vendor_responder("deepseek")
    app = open_page("models", view="Check a model", model="lab:deepseek-flash")
    find_button(app, "Check this model").click().run()
    spec = workspace.resolve_model("lab:deepseek-flash")
    wait_until(lambda: len(model_check.get_check_report(workspace, spec).results) == len(model_check.PROBES))
    assert app.subheader[0].value.startswith("Checked on 20")
    assert "No forced choice while thinking" in get_displayed_text(app)
    assert model_check.select_structured_output_method(workspace, spec) == "json_mode"
    assert "when checked on" in model_check.get_unsupported_options(workspace, spec)["tool_choice"]


def test_picker_lists_recent_models_first_and_then_groups_by_provider(open_page, workspace, server):
    server.models = ["a", "b", "c"]
    for provider_name in ("lab", "ollama"):
        get_model_list(workspace.get_providers()[provider_name], timeout=20)
    app = open_page("models", view="Check a model", model="lab:a")
    for model in ("lab:c", "ollama:b"):
        app.selectbox(key="model-box").select(model).run()
    assert app.selectbox(key="model-box").options[:6] == ["ollama:b", "lab:c", "ollama:a", "ollama:c", "lab:a", "lab:b"]


@pytest.mark.parametrize(
    ("user_input", "expected_name"),
    [("LARGE", "lab:coder-large"), ("coder", "coder"), ("lab:coder-l", "lab:coder-l"), ("", "")],
)
def test_typed_text_is_completed_only_if_it_matches_one_model_and_names_no_provider(user_input, expected_name):
    assert complete_model_name(user_input, ["lab:coder-large", "lab:coder-small"], ["lab"]) == expected_name
