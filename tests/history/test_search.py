from datetime import date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.inspector.sample_runs import create_chat_run
from tests.support.mock_model_server import MockReply
from turnscope.models.model_step import Attempt, ModelStep, Usage
from turnscope.storage import history_queries, run_groups
from turnscope.storage.history_queries import PartialSum, RunFilter
from turnscope.storage.records import Job, Run


def list_groups(store, search_result, offset=0, limit=99):
    return run_groups.list_groups(store, run_groups.build_group_index(store, search_result), offset, limit)


def search_titles(workspace, **filter_fields):
    search_result = history_queries.search_runs(workspace.store, RunFilter(**filter_fields))
    groups = list_groups(workspace.store, search_result)
    return [run.title for group in groups for run in run_groups.list_group_runs(workspace.store, group, 0, 99)]


def save_run(workspace, title="", tokens=None, cost=None, **fields):
    usage = Usage(input_tokens=tokens, output_tokens=tokens)
    step = ModelStep(model="a:m", provider_kind="openai", usage=usage, cost=cost, attempts=[Attempt(http_status=200)])
    workspace.store.save_run(run := Run(**{"kind": "chat", "status": "ok", "title": title, "steps": [step]} | fields))
    return run


@pytest.mark.parametrize(
    ("search_text", "expected_titles"),
    [
        ("天气", ["北京的天气"]),
        ("晴", ["北京的天气"]),
        ("STRASSE", ["Die Straße"]),
        ("sunny 北京", ["北京的天气"]),
        ("sunny straße", []),
        ("%", ["100% sure"]),
        ("_", []),
        ("*", []),
        ("s?re", []),
        ("[a-z]", []),
        ("'\" OR 1", []),
        ("", ["100% sure", "Die Straße", "北京的天气"]),
    ],
)
def test_search_matches_all_terms_in_prompts_and_responses_in_any_script(
    workspace, server, search_text, expected_titles
):
    server.enqueue_replies(MockReply("今天晴 Sunny"))
    for question in ("北京的天气", "Die Straße", "100% sure"):
        create_chat_run(workspace, question)
    assert search_titles(workspace, text=search_text) == expected_titles


def test_search_is_correct_after_deletions(workspace):
    runs = [save_run(workspace, title) for title in ("apple", "pear", "plum", "fig")]
    workspace.store.delete_records([runs[0].id, runs[3].id])
    save_run(workspace, "peach")
    assert search_titles(workspace, text="pea") == ["peach", "pear"]


def save_job_with_runs(workspace, title, *run_fields):
    workspace.store.save_job(job := Job(kind="chat", title=title))
    return job, [save_run(workspace, job=job.id, **fields) for fields in run_fields]


def test_runs_are_grouped_by_job_and_ordered_by_their_latest_matching_run(workspace):
    save_job_with_runs(
        workspace, "Trip", {"created": 1, "tokens": 3, "cost": 1}, {"created": 5, "tokens": 4, "status": "error"}
    )
    save_run(workspace, "standalone", created=3)
    job_group, standalone_group = list_groups(
        workspace.store, history_queries.search_runs(workspace.store, RunFilter())
    )
    assert (job_group.title, job_group.run_count, sorted(job_group.statuses), standalone_group.title) == (
        "Trip",
        2,
        ["error", "ok"],
        "standalone",
    )
    assert (job_group.totals.input_tokens, job_group.totals.cost) == (7, None)
    groups = list_groups(workspace.store, history_queries.search_runs(workspace.store, RunFilter(statuses=("ok",))))
    assert [(group.title, group.run_count) for group in groups] == [("standalone", 1), ("Trip", 1)]


def test_search_finds_runs_by_the_title_of_their_job(workspace):
    save_job_with_runs(workspace, "Été in Köln", {"title": "first"}, {"title": "second"})
    save_job_with_runs(workspace, "Winter", {"title": "third"})
    assert search_titles(workspace, text="KÖLN été") == ["second", "first"]


def test_group_expands_to_its_runs_and_its_checkbox_selects_them(workspace, open_page):
    job, runs = save_job_with_runs(workspace, "Trip", {"title": "first"}, {"title": "second"})
    save_run(workspace, "standalone")
    app = open_page("history")
    assert "first" not in [button.label for button in app.button]
    app.button(key=f"open-group:{job.id}").click().run()
    app.checkbox(key=f"select-group:{job.id}").check().run()
    assert [app.checkbox(key=f"select:{run.id}").value for run in runs] == [True, True]


def test_filters_combine_with_and(workspace):
    save_run(workspace, "first", kind="tools", model="a:m")
    save_run(workspace, "second", kind="tools", model="b:m", status="error")
    save_run(workspace, "third", model="b:m")
    assert search_titles(workspace, kinds=("tools",)) == ["second", "first"]
    assert search_titles(workspace, kinds=("tools", "chat"), models=("b:m",), statuses=("ok",)) == ["third"]
    assert history_queries.list_models(workspace.store) == ["a:m", "b:m"]


def test_date_range_is_inclusive_in_local_time(workspace):
    for timestamp in ("2026-03-01 23:59:59", "2026-03-02 00:00:00", "2026-03-03 23:59:59", "2026-03-04 00:00:00"):
        save_run(workspace, timestamp, created=datetime.fromisoformat(timestamp).timestamp())
    titles = search_titles(workspace, start_date=date(2026, 3, 2), end_date=date(2026, 3, 3))
    assert titles == ["2026-03-03 23:59:59", "2026-03-02 00:00:00"]


def test_totals_count_unknown_values_separately_and_exclude_recordings(workspace):
    save_run(workspace, tokens=10)
    save_run(workspace, tokens=5)
    save_run(workspace)
    save_run(workspace, tokens=1000, cost=9.0, recorded=True)
    save_run(workspace, steps=[])
    search_result = history_queries.search_runs(workspace.store, RunFilter())
    assert (search_result.run_count, search_result.recorded_count) == (5, 1)
    assert (search_result.input_tokens, search_result.cost) == (PartialSum(15, 1), PartialSum(None, 3))


RUN_FIELDS = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["ok", "error"]),
        "model": st.sampled_from(["a:m", "b:m"]),
        "tokens": st.none() | st.integers(0, 9),
        "cost": st.sampled_from([None, 0.0, 0.1, 0.7e-6]),
        "recorded": st.booleans(),
    }
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("123"), st.none() | RUN_FIELDS), max_size=6))
def test_precomputed_totals_equal_scanned_totals(workspace, actions):
    for run_id, fields in actions:
        save_run(workspace, id=run_id, **fields) if fields else workspace.store.delete_records([run_id])
    for filter_fields in ({}, {"statuses": ("ok",)}, {"models": ("b:m",)}):
        precomputed_result = history_queries.search_runs(workspace.store, RunFilter(**filter_fields))
        scanned_result = history_queries.search_runs(
            workspace.store, RunFilter(**filter_fields, start_date=date(2000, 1, 1))
        )
        assert (precomputed_result.run_count, precomputed_result.recorded_count) == (
            scanned_result.run_count,
            scanned_result.recorded_count,
        )
        assert (precomputed_result.input_tokens, precomputed_result.output_tokens) == (
            scanned_result.input_tokens,
            scanned_result.output_tokens,
        )
        assert precomputed_result.cost == PartialSum(
            scanned_result.cost.known_total and pytest.approx(scanned_result.cost.known_total),
            scanned_result.cost.unknown_count,
        )
        assert list_groups(workspace.store, precomputed_result, 1, 5) == list_groups(
            workspace.store, scanned_result, 1, 5
        )


def test_cached_result_is_invalidated_when_a_run_changes(workspace):
    run = save_run(workspace)
    search_result = history_queries.search_runs(workspace.store, RunFilter(statuses=("ok",)))
    assert history_queries.search_runs(workspace.store, search_result.filter, search_result) is search_result
    workspace.store.save_run(run.model_copy(update={"status": "error"}))
    assert not history_queries.search_runs(workspace.store, search_result.filter, search_result).run_count


def test_query_parameters_set_the_filter_and_page_number(workspace, open_page):
    for index in range(40):
        save_run(workspace, f"run {index}", created=1e9 + index, status="ok" if index % 2 else "error")
    app = open_page("history", q="RUN", status="Error", p="2")
    listed_numbers = [
        button.label.rpartition(" ")[2] for button in app.button if (button.key or "").startswith("open:")
    ]
    assert listed_numbers == ["8", "6", "4", "2", "0"]
    assert {metric.label: metric.value for metric in app.metric}["Cost"] == "unknown"


@pytest.mark.parametrize("query", [{"p": "99"}, {"p": "x"}, {"days": "soon"}, {"status": "Fine"}, {"by": "removed:m"}])
def test_page_renders_with_invalid_query_parameters(workspace, open_page, query):
    for _ in range(20):
        save_run(workspace)
    assert open_page("history", **query).metric[0].value == ("0" if "by" in query else "20")
