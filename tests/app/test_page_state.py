from dataclasses import dataclass, field
from typing import Literal

import pytest
from pydantic import Field, NonNegativeInt
from streamlit.testing.v1 import AppTest

from components import url_state
from components.page_state import QueryParams, SessionState
from components.tools.page_state import ToolsQuery
from turnscope.base_model import map_stored_keys


@dataclass
class SampleState(SessionState):
    run_indexes: list[int] = field(default_factory=list)


class SampleQuery(QueryParams):
    model_config = map_stored_keys(step_index="at", models="model")

    job: str | None = None
    step_index: NonNegativeInt | None = None
    view: Literal["step", "messages"] = "step"
    models: list[str] = Field(default_factory=list)


def render_page(callback):
    import streamlit as st

    st.session_state["result"] = callback()


def run_in_page(callback, **query_params):
    app = AppTest.from_function(render_page, args=[callback], default_timeout=30)
    app.query_params.update(query_params)
    assert not app.run().exception
    return app


def test_session_state_persists_across_reruns_and_is_not_shared_between_sessions():
    def record_run():
        run_indexes = SampleState.load().run_indexes
        run_indexes.append(len(run_indexes))
        return list(run_indexes)

    assert run_in_page(record_run).run().session_state["result"] == [0, 1]
    assert run_in_page(record_run).session_state["result"] == [0]


@pytest.mark.parametrize(
    ("query_params", "expected"),
    [
        ({}, SampleQuery()),
        ({"at": "3", "model": ["a", "b"], "job": ["x", "y"]}, SampleQuery(step_index=3, models=["a", "b"], job="y")),
        ({"at": "-1", "view": "other", "job": "x", "unknown": "1"}, SampleQuery(job="x")),
    ],
)
def test_query_is_parsed_with_defaults_for_missing_and_invalid_parameters(query_params, expected):
    assert run_in_page(SampleQuery.from_url, **query_params).session_state["result"] == expected


def test_update_url_changes_only_the_provided_fields():
    def update_query():
        SampleQuery(job=None, step_index=0, models=["a", "b"]).update_url()

    app = run_in_page(update_query, job="x", view="messages")
    assert app.query_params == {"view": "messages", "at": "0", "model": ["a", "b"]}


def test_replace_url_removes_parameters_that_are_not_kept():
    def replace_query():
        SampleQuery(job="y", step_index=None).replace_url(keep=["model"])

    app = run_in_page(replace_query, job="x", at="2", model=["a", "b"], unknown="1")
    assert app.query_params == {"model": ["a", "b"], "job": "y"}


@pytest.mark.parametrize(
    ("initial_query", "requested_query", "expected_query"),
    [
        ({"job": "x"}, {"job": "x"}, {"job": "y", "at": "2"}),
        ({"job": "x"}, {"job": "y"}, {"job": "y", "at": "2"}),
        ({"job": "x"}, {"job": "z"}, {"job": "z"}),
        ({}, {}, {}),
    ],
    ids=["before both changes", "between them", "another URL", "navigation bar"],
)
def test_request_with_an_outdated_url_does_not_undo_a_change(initial_query, requested_query, expected_query):
    pending_changes = [SampleQuery(job="y"), SampleQuery(step_index=2)]

    def apply_changes():
        while pending_changes:
            pending_changes.pop(0).update_url()
        return SampleQuery.from_url().job

    app = run_in_page(apply_changes, **initial_query)
    app.query_params = requested_query
    assert (app.run().session_state["result"], app.query_params) == (expected_query.get("job"), expected_query)


def test_link_can_return_to_an_earlier_url(monkeypatch):
    monkeypatch.setattr("streamlit.page_link", lambda page, query_params: None)
    pending_changes = [SampleQuery(job="y")]

    def apply_changes_and_show_link():
        while pending_changes:
            pending_changes.pop().update_url()
        url_state.show_page_link("pages/tools.py", {"job": "x"})
        return SampleQuery.from_url().job

    app = run_in_page(apply_changes_and_show_link, job="x")
    app.query_params = {"job": "x"}
    assert app.run().session_state["result"] == "x"


def test_tools_navigation_keeps_a_parameter_that_is_bound_to_a_widget():
    def show_bound_widget_and_navigate():
        from streamlit import text_input

        text_input("Tab", key="inspect-tab", bind="query-params")
        ToolsQuery(job_id="y").update_navigation_parameters()

    app = run_in_page(show_bound_widget_and_navigate, job="x", run="r", **{"inspect-tab": "Wire"})
    assert app.query_params == {"job": "y", "inspect-tab": "Wire"}
