"""End-to-end tests of the four features, each on the smallest built-in model that can pass."""

import pytest
from playwright.sync_api import expect

from tests.browser.examples import run_example
from tests.browser.fixtures import run_app
from turnscope.workspaces.workspace import Workspace


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with run_app(tmp_path_factory.mktemp("home")) as app:
        yield app


@pytest.fixture
def run_with_real_model(page, app, builtin_model):
    store = Workspace(app.data_directory).store
    return lambda page_name, example_name, *models: run_example(
        page, app, store, page_name, example_name, [*map(builtin_model, models)]
    )[1]


def test_an_answer_streams(page, run_with_real_model):
    (run,) = run_with_real_model("chat", "translator", "smollm2-135m")
    assert run.status == "ok"
    assert len(run.model_steps[0].chunks) > 1
    expect(page.get_by_text("tokens/s")).to_be_visible()


def test_tools_are_called_and_their_results_become_the_answer(page, run_with_real_model):
    (run,) = run_with_real_model("tools", "two-sums", "smollm2-1.7b")
    assert sorted(step.content for step in run.steps if step.kind == "tool") == ["42", "84"]
    assert (run.status, "84" in run.messages[-1].text, "42" in run.messages[-1].text) == ("ok", True, True)
    expect(page.get_by_text(run.messages[-1].text[:20]).first).to_be_visible()


def test_texts_are_extracted_into_a_table(page, run_with_real_model):
    runs = run_with_real_model("extract", "descriptions", "smollm2-135m")
    assert any(run.status == "ok" and run.data["values"] for run in runs)
    expect(page.get_by_role("grid", name="Results")).to_be_visible()


def test_two_models_answer_side_by_side(page, app, builtin_model):
    models = [builtin_model("smollm2-135m"), builtin_model("smollm2-1.7b")]
    page.goto(f"{app.url}/compare?model={models[0]}&model={models[1]}")
    page.get_by_test_id("stChatInputTextArea").fill("Name the capital of France in one word.")
    page.get_by_test_id("stChatInputTextArea").press("Enter")
    expect(page.get_by_role("button", name="Vote blind")).to_be_visible(timeout=120_000)
    runs = sorted(Workspace(app.data_directory).store.list_all_runs("compare"), key=lambda run: run.model, reverse=True)
    assert [(run.model, run.status) for run in runs] == [(model, "ok") for model in models]
    expect(page.get_by_text("Paris").first).to_be_visible()
