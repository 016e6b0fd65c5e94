import pytest

from components.compare import versions_view
from tests.comparison.page_actions import click_button, get_page_html, get_page_text
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until

ANIMALS = ("cat", "dog", "owl")


def build_suite(system_message):
    cases = [{"id": animal, "vars": {"animal": animal}, "contains": "yes"} for animal in ANIMALS]
    return {"name": "Animals", "system": system_message, "prompt": "{{animal}}", "cases": cases}


@pytest.fixture(autouse=True)
def listed_animal_responder(server):
    """Answer "yes" if the system message contains the user message."""
    server.respond = lambda request: MockReply(
        "yes" if request.messages[-1]["content"] in request.messages[0]["content"] else "<b>never</b>"
    )


@pytest.fixture
def run_version(start_job, wait_for_results):
    def run_version(system_message, **job_options):
        wait_for_results(job := start_job(build_suite(system_message), **job_options))
        return job

    return run_version


def list_changed_cases(app):
    return [button.label.strip("*") for button in app.button if (button.key or "").startswith("open-change:")]


def wait_for_page(app, workspace):
    wait_until(lambda: not workspace.worker.active_job_count)
    assert not app.run().exception, app.exception[0].stack_trace


def test_a_later_version_opens_on_its_regressed_and_fixed_cases(open_page, run_version):
    assert open_page("compare", job=run_version("Accept cat, owl").id).get("bidi_component")
    app = open_page("compare", job=run_version("Accept cat, dog").id)
    assert list_changed_cases(app) == ["owl", "dog"]
    assert all(text in get_page_text(app) for text in ("Regressed (1)", "Fixed (1)", "within noise"))
    assert "<del>owl</del><ins>dog</ins>" in get_page_html(app)
    assert "&lt;b&gt;never" in get_page_html(app) and "<b>never" not in get_page_html(app)
    assert "Version 1" in get_page_text(click_button(app, "**owl**"))


def test_selected_baseline_applies_to_later_versions_until_it_is_deleted(open_page, run_version, workspace):
    first_job, second_job = run_version("cat dog owl"), run_version("cat dog")
    app = open_page("compare", job=second_job.id, view="versions")
    assert "100%" in get_page_text(app) and "67%" in get_page_text(app)
    app.button(key=f"set-baseline:{first_job.id}").click().run()
    third_job = run_version("cat")
    assert list_changed_cases(open_page("compare", job=third_job.id)) == ["dog", "owl"]
    workspace.store.delete_records([first_job.id])
    assert list_changed_cases(open_page("compare", job=third_job.id)) == ["dog"]


def test_any_column_can_be_the_baseline(open_page, run_version):
    columns = [
        {"model": "lab:m", "system": system_message, "replace_system": True} for system_message in ("cat dog", "cat")
    ]
    job = run_version("owl", columns=columns)
    app = open_page("compare", job=job.id, view="changes")
    assert list_changed_cases(app) == ["dog"] and "Regressed (1)" in get_page_text(app)
    app.selectbox(key=f"compare-baseline:{job.id}").set_value(1).run()
    assert "Fixed (1)" in get_page_text(app) and "Regressed" not in get_page_text(app)


def test_only_changed_cells_call_the_model_and_reused_cells_can_be_regenerated(
    open_page, run_version, workspace, server
):
    run_version("cat")
    suite_source = build_suite("cat")
    suite_source["cases"][0]["contains"] = "never"
    suite_source["cases"][1]["vars"] = {"animal": "fox"}
    workspace.store.save_item("draft", "suite", suite_source)
    app = open_page("compare", model="lab:m", mode="suite")
    assert app.toggle(key="compare-reuse").label == "Reuse 2 unchanged cells"
    wait_for_page(click_button(app, "Run 1 cell"), workspace)
    assert len(server.requests) == 4
    assert list_changed_cases(app) == ["cat"] and "checks were edited" in get_page_text(app)
    wait_for_page(click_button(app, "Run 2 reused afresh"), workspace)
    assert len(server.requests) == 6 and "reused" not in get_page_text(app)


def test_recent_entries_have_a_version_number_and_a_score(run_version, workspace, monkeypatch):
    monkeypatch.setattr(versions_view, "get_current_workspace", lambda: workspace)
    jobs = [run_version("cat dog owl"), run_version("cat")]
    assert [*map(versions_view.describe_job, jobs)] == ["version 1 · lab:m 100%", "version 2 · lab:m 33%"]
