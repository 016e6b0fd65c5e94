import json

import pytest

from tests.support.mock_model_server import MockReply
from turnscope.comparison import cell_execution
from turnscope.comparison.job_data import CellResult, get_outcome
from turnscope.comparison.suite import parse_suite
from turnscope.extraction import extractor, pipeline
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.storage.records import Run

STRING_LIST_SCHEMA = {"type": "array", "items": {"type": "string"}}
ORDER_SCHEMA = {
    "type": "object",
    "properties": {"dishes": STRING_LIST_SCHEMA, "drinks": STRING_LIST_SCHEMA, "table": {"type": ["integer", "null"]}},
}
ORDER_TEXT = "Soup, rice and tea for table 4"
COMPLETE_VALUES = {"dishes": ["Soup", "rice"], "drinks": ["tea"], "table": 4}

read_result = EXTRACT_JOB.read_run_data


@pytest.fixture
def run_extraction(workspace, server):
    server.model_details["model_info"]["general.parameter_count"] = 1_500_000_000

    def run_extraction(text=ORDER_TEXT, schema=ORDER_SCHEMA, **config_fields):
        bound_extractor = extractor.create_extractor(
            workspace, ExtractionConfig(json_schema=schema, **config_fields), workspace.resolve_model("ollama:m")
        )
        return workspace.worker.start_run(
            Run(kind="extract"), lambda run: pipeline.extract_document(bound_extractor, run, text)
        ).result(60)

    return run_extraction


def build_repeating_reply(prefix, repeated_chunk):
    return MockReply([prefix, *[repeated_chunk] * 90], finish_reason="length")


def build_streamed_reply(values):
    return MockReply(json.dumps(values).replace(", ", ",\0").split("\0"))


def get_max_items(request):
    return {
        name: field_schema["maxItems"]
        for name, field_schema in request.body["format"]["properties"].items()
        if "maxItems" in field_schema
    }


@pytest.mark.parametrize("repeated_chunk", ['"rice", ', '"Soup", "rice", '])
def test_repeating_list_is_retried_with_max_items(run_extraction, server, repeated_chunk):
    server.enqueue_replies(
        build_repeating_reply('{"dishes": ["Soup", "rice", ', repeated_chunk), json.dumps(COMPLETE_VALUES)
    )
    run = run_extraction()
    assert [get_max_items(request) for request in server.requests] == [{}, {"dishes": 2}]
    assert (run.status, read_result(run).values) == ("cut_off", COMPLETE_VALUES)
    assert "repeating the items of dishes" in run.error and "may be missing" in run.error
    assert [step.status for step in run.model_steps] == ["cut_off", "ok"]


def test_each_repeating_list_gets_its_own_max_items(run_extraction, server):
    first_prefix, second_prefix = '{"dishes": ["Soup", "rice", ', '{"dishes": ["Soup", "rice"], "drinks": ['
    server.enqueue_replies(
        build_repeating_reply(first_prefix, '"rice", '),
        build_repeating_reply(second_prefix, '"tea", '),
        json.dumps(COMPLETE_VALUES),
    )
    assert "dishes, drinks" in run_extraction().error
    assert get_max_items(server.requests[2]) == {"dishes": 2, "drinks": 1}


def test_repetition_is_detected_in_a_single_chunk_response(run_extraction, server):
    server.enqueue_replies(
        MockReply('{"dishes": [' + '"Soup", ' * 40, finish_reason="length"), json.dumps(COMPLETE_VALUES)
    )
    assert read_result(run_extraction()).values == COMPLETE_VALUES


def test_repeating_records_get_max_items(run_extraction, server):
    dish_schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    server.enqueue_replies(build_repeating_reply('{"items": [', '{"name": "Soup"}, '), '{"items": [{"name": "Soup"}]}')
    run = run_extraction(schema=dish_schema, multiple_records=True)
    assert (read_result(run).values, "items of the list" in run.error) == ([{"name": "Soup"}], True)
    assert get_max_items(server.requests[1]) == {"items": 1}


@pytest.mark.parametrize(("method", "expected_request_count"), [("json_schema", 2), ("json_mode", 1)])
def test_repetition_fails_fast_when_max_items_has_no_effect(run_extraction, server, method, expected_request_count):
    server.respond = lambda request: build_repeating_reply('{"dishes": [', '"Soup", ')
    run = run_extraction(method=method)
    assert (run.status, read_result(run).values, len(server.requests)) == ("cut_off", None, expected_request_count)
    assert "repeating the items of dishes" in run.error


@pytest.mark.parametrize("text", [ORDER_TEXT + ", tea" * 59, "Tea daily for two months"])
def test_list_of_equal_items_that_ends_is_never_truncated(run_extraction, server, text):
    values = COMPLETE_VALUES | {"drinks": ["tea"] * 60}
    server.enqueue_replies(build_streamed_reply(values))
    run = run_extraction(text)
    assert (run.status, read_result(run).values) == ("ok", values)


def test_guard_is_disabled_for_a_large_model(run_extraction, server):
    server.model_details["model_info"]["general.parameter_count"] = 8e9
    server.enqueue_replies(build_repeating_reply('{"dishes": [', '"Soup", '))
    assert (run_extraction().status, len(server.requests)) == ("cut_off", 1)


def test_max_items_allows_the_length_of_an_earlier_list(run_extraction, server):
    order_schema = {"type": "object", "properties": {"dishes": STRING_LIST_SCHEMA}}
    server.enqueue_replies(
        build_repeating_reply('{"items": [{"dishes": ["Soup", "rice"]}, {"dishes": [', '"tea", '), '{"items": []}'
    )
    assert "items of dishes" in run_extraction(schema=order_schema, multiple_records=True).error
    assert '"maxItems": 2' in json.dumps(server.requests[1].body["format"])


@pytest.mark.parametrize(
    ("item_schema", "repeated_chunk"), [({"enum": ["hot", "mild"]}, '"hot", '), ({"type": "string"}, '"", ')]
)
def test_repeating_enum_or_empty_items_are_truncated_at_the_first_repeat(
    run_extraction, server, item_schema, repeated_chunk
):
    schema = {"type": "object", "properties": {"tags": {"type": "array", "items": item_schema}}}
    server.enqueue_replies(build_repeating_reply('{"tags": [', repeated_chunk), '{"tags": []}')
    run_extraction(ORDER_TEXT * 3, schema)
    assert get_max_items(server.requests[1]) == {"tags": 1}


def test_error_reports_both_repetition_and_missing_required_value(run_extraction, server):
    schema = {
        "type": "object",
        "properties": {"dishes": STRING_LIST_SCHEMA, "table": {"type": "integer"}},
        "required": ["table"],
    }
    server.enqueue_replies(build_repeating_reply('{"dishes": [', '"Soup", '), '{"dishes": ["Soup"], "table": null}')
    error = run_extraction(schema=schema, max_retries=0).error
    assert "items of dishes" in error and "'table' is a required property" in error


def test_long_text_is_split_again_when_max_items_has_no_effect(run_extraction, server):
    server.enqueue_replies(build_repeating_reply('{"dishes": [', '"Soup", '))
    server.respond = lambda request: MockReply(json.dumps(COMPLETE_VALUES))
    run = run_extraction(ORDER_TEXT + ". Nothing else happened on that day." * 100, method="json_mode")
    assert (run.status, read_result(run).chunk_count) == ("ok", 2)


def test_compare_counts_repetition_as_a_failure_and_not_a_provider_error(run_extraction, workspace, server):
    server.enqueue_replies(build_repeating_reply('{"dishes": [', '"Soup", '), json.dumps(COMPLETE_VALUES))
    spec = workspace.resolve_model("ollama:m")
    cell_config = cell_execution.CellConfig(
        spec, "", extractor.create_extractor(workspace, ExtractionConfig(json_schema=ORDER_SCHEMA), spec)
    )
    case_source = {"text": ORDER_TEXT, "fields": COMPLETE_VALUES}
    (case,) = parse_suite({"schema": ORDER_SCHEMA, "cases": [case_source]}).cases
    run = workspace.worker.start_run(
        Run(kind="compare"), lambda run: cell_execution.execute_cell(workspace, cell_config, case, run, "")
    ).result(60)
    assert get_outcome(run, CellResult(**run.data)) == "failed"
