import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.errors import UserError
from turnscope.extraction import chunking, extractor, pipeline
from turnscope.extraction.config import Example, ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.models.spec import Settings
from turnscope.storage.records import Run

PERSON_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "Given name only."},
        "age": {"type": ["integer", "null"], "minimum": 0},
        "city": {"type": ["string", "null"]},
    },
    "required": ["name", "age", "city"],
}
ADA_VALUES = {"name": "Ada", "age": 36, "city": None}
FILLER_TEXT = "Nothing of note happened on that day, as far as anyone can tell.\n" * 100

read_result = EXTRACT_JOB.read_run_data


@pytest.fixture
def run_extraction(workspace):
    def run_extraction(text="Ada is 36.", model="lab:m", settings=None, schema=PERSON_SCHEMA, **config_fields):
        bound_extractor = extractor.create_extractor(
            workspace, ExtractionConfig(json_schema=schema, **config_fields), workspace.resolve_model(model, settings)
        )
        run = workspace.worker.start_run(
            Run(kind="extract"), lambda run: pipeline.extract_document(bound_extractor, run, text)
        ).result(60)
        return workspace.store.get_run(run.id)

    return run_extraction


@pytest.fixture
def small_context_model(data_directory, server, workspace):
    (data_directory / "config.toml").write_text(server.format_config("small", context=2048) + server.format_config())
    return "small:m"


def get_last_message_text(request):
    return request.messages[-1]["content"]


@pytest.mark.parametrize("method", ["auto", "json_schema", "function_calling", "json_mode"])
@pytest.mark.parametrize("provider", ["lab", "openai", "azure", "deepseek", "ollama"])
def test_every_method_sends_descriptions_and_accepts_plain_json(run_extraction, server, provider, method):
    server.enqueue_replies('{"name": "Ada", "age": 36, "city": "Rome"}')
    run = run_extraction(model=f"{provider}:m", method=method)
    assert (run.status, read_result(run).values) == ("ok", ADA_VALUES | {"city": "Rome"})
    assert (read_result(run).spans, read_result(run).unsupported) == ({"/name": (0, 3), "/age": (7, 9)}, ["/city"])
    assert "Given name only." in json.dumps(server.requests[0].messages)


def test_tool_call_is_parsed_and_omitted_field_becomes_null(run_extraction, server):
    server.enqueue_replies(MockReply(calls=[("answer", {"name": "Ada", "age": 36})]))
    assert read_result(run_extraction(method="function_calling")).values == ADA_VALUES


@pytest.mark.parametrize(
    "invalid_reply", ['{"name": "Ada", "age": -1}', '{"name": "Ada", "age": 3', "Sure!", '{"age": 36}']
)
def test_invalid_response_is_retried_with_the_validation_error(run_extraction, server, invalid_reply):
    server.enqueue_replies(invalid_reply, json.dumps(ADA_VALUES))
    run = run_extraction()
    validation_step = run.steps[1]
    assert (run.status, read_result(run).values, validation_step.input, validation_step.status) == (
        "ok",
        ADA_VALUES,
        invalid_reply,
        "error",
    )
    assert validation_step.error in get_last_message_text(server.requests[1])


def test_retries_are_limited_and_invalid_values_are_discarded(run_extraction, server):
    server.respond = lambda request: MockReply('{"name": "Ada", "age": "old"}')
    run = run_extraction(max_retries=2)
    assert (run.status, read_result(run).values, len(server.requests)) == ("error", None, 3)
    assert run.steps[-1].output["age"] == "old"
    assert "/age" in run.error


def test_missing_required_value_is_an_error_that_retains_other_values(run_extraction, server):
    server.respond = lambda request: MockReply('{"name": null, "age": 36}')
    run = run_extraction()
    assert (run.status, read_result(run).values) == ("error", {"age": 36, "city": None})
    assert "'name'" in run.error


@pytest.mark.parametrize(
    ("reply", "expected_status"),
    [
        (MockReply('{"name": "Ada", "age": 3', finish_reason="length"), "cut_off"),
        (MockReply(json.dumps(ADA_VALUES), finish_reason=None), "cut_off"),
        (MockReply(""), "empty"),
        (build_error_response(401, "Bad key"), "error"),
        (build_error_response(400, "The maximum context length is 8 tokens"), "error"),
    ],
)
def test_failed_model_call_yields_no_values_and_is_not_retried(run_extraction, server, reply, expected_status):
    server.enqueue_replies(reply)
    run = run_extraction()
    assert (run.status, read_result(run).values, len(server.requests)) == (expected_status, None, 1)


def test_local_model_defaults_to_token_limit_and_zero_temperature(run_extraction, server):
    server.respond = lambda request: MockReply(json.dumps(ADA_VALUES))
    run_extraction(model="ollama:m")
    run_extraction(model="ollama:m", settings=Settings(temperature=0.7, max_tokens=9000))
    default_options, user_options = (request.body["options"] for request in server.requests)
    assert (default_options["temperature"], user_options["temperature"], user_options["num_predict"]) == (0, 0.7, 9000)
    assert default_options["num_predict"] <= 1024


@pytest.mark.parametrize("reply", [[ADA_VALUES], {"items": [ADA_VALUES]}])
def test_multiple_records_yield_a_list_and_references_resolve(run_extraction, server, reply):
    server.enqueue_replies(json.dumps(reply))
    run = run_extraction(schema={"$ref": "#/$defs/person", "$defs": {"person": PERSON_SCHEMA}}, multiple_records=True)
    assert (run.status, read_result(run).values, list(read_result(run).spans)) == (
        "ok",
        [ADA_VALUES],
        ["/0/name", "/0/age"],
    )


def test_examples_are_sent_as_turns_in_the_response_format(run_extraction, server, data_directory):
    dated_version_config = server.format_config("dated", "azure", api_version="2024-10-21")
    (data_directory / "config.toml").write_text(server.format_config() + dated_version_config)
    server.respond = lambda request: MockReply(json.dumps(ADA_VALUES))
    examples = [Example(text="Bo of Oslo", values={"city": "Oslo", "name": "Bo"})]
    run_extraction(examples=examples)
    run_extraction(model="dated:m", examples=examples)
    assert [request.messages[-2]["content"] for request in server.requests] == [
        '{"name": "Bo", "age": null, "city": "Oslo"}'
    ] * 2
    with pytest.raises(UserError, match="Example 1 does not match the schema: /age"):
        run_extraction(examples=[Example(text="Bo", values={"name": "Bo", "age": "nine"})])


def respond_with_labelled_values(request):
    patterns_by_field = {"name": "Name: (\\w+)", "city": "City: (\\w+)"}
    return MockReply(
        json.dumps(
            {
                field_name: match[1]
                for field_name, pattern in patterns_by_field.items()
                if (match := re.search(pattern, get_last_message_text(request)))
            }
        )
    )


def test_a_long_text_is_split_and_merged_and_a_conflict_is_reported(run_extraction, server, small_context_model):
    server.respond = respond_with_labelled_values
    text = f"City: Rome\n{FILLER_TEXT}Name: Ada\n{FILLER_TEXT}City: Oslo"
    run = run_extraction(text, small_context_model)
    assert (run.status, read_result(run).values) == ("ok", {"name": "Ada", "age": None, "city": "Rome"})
    assert read_result(run).conflicts == {"/city": ["Rome", "Oslo"]}
    assert text[slice(*read_result(run).spans["/name"])] == "Ada"
    assert read_result(run).chunk_count == len(server.requests) > 2


def test_failed_chunk_is_reported_as_an_error(run_extraction, server, small_context_model):
    server.respond = lambda request: (
        build_error_response(400, "No")
        if "City: O" in get_last_message_text(request)
        else respond_with_labelled_values(request)
    )
    text = f"Name: Ada\n{FILLER_TEXT}City: Oslo"
    run = run_extraction(text, small_context_model)
    assert (run.status, read_result(run).values["name"]) == ("error", "Ada")
    assert "could not be read" in run.error
    assert read_result(run).failed_chunks[0].span[1] == len(text)


def test_context_window_error_reduces_the_chunk_size(run_extraction, server):
    context_error = build_error_response(400, "This model's maximum context length is 1024 tokens")
    server.respond = lambda request: (
        context_error if len(get_last_message_text(request)) > 2500 else respond_with_labelled_values(request)
    )
    run = run_extraction(f"Name: Ada\n{FILLER_TEXT * 3}City: Oslo")
    assert (run.status, read_result(run).values) == ("ok", {"name": "Ada", "age": None, "city": "Oslo"})
    assert sum(step.status == "error" for step in run.model_steps) <= 5


@pytest.mark.parametrize("max_reply_records", [1000, 120])
def test_records_in_overlapping_chunks_are_deduplicated(run_extraction, server, small_context_model, max_reply_records):
    def build_reply(request):
        people = [
            {"name": name, "age": int(age)}
            for name, age in re.findall(r"(\w+) is (\d+)\.", get_last_message_text(request))
        ]
        return MockReply([json.dumps(people)], finish_reason="length" if len(people) > max_reply_records else "stop")

    server.respond = build_reply
    people = [(f"P{index}", index % 7) for index in range(150)]
    people[140] = people[2]
    text = "".join(f"{name} is {age}. So they say.\n" for name, age in people)
    run = run_extraction(text, small_context_model if max_reply_records > 150 else "lab:m", multiple_records=True)
    assert [(person["name"], person["age"]) for person in read_result(run).values] == people


def test_value_with_an_invalid_format_is_retried(run_extraction, server):
    server.enqueue_replies('{"day": "Corner Shop"}', '{"day": "2026-03-04"}')
    run = run_extraction("Corner Shop, 4 March 2026", schema={"properties": {"day": {"format": "date"}}})
    assert (run.status, read_result(run).values) == ("ok", {"day": "2026-03-04"})
    assert "not a valid date" in get_last_message_text(server.requests[1])


@given(st.text("ab .\n中。1", min_size=1, max_size=400), st.integers(8, 60))
def test_chunks_respect_the_token_limit_and_cover_the_text(text, max_tokens):
    spans = [chunking.find_chunk_span(text, (0, len(text)), max_tokens)]
    while spans[-1][1] < len(text):
        start = chunking.find_next_chunk_start(text, spans[-1])
        spans.append(chunking.find_chunk_span(text, (start, len(text)), max_tokens))
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(previous_span[0] < next_span[0] <= previous_span[1] for previous_span, next_span in pairwise(spans))
    assert all(chunking.estimate_tokens(text[start:end]) <= max_tokens + 1 for start, end in spans)


@pytest.mark.parametrize(
    ("tiebreak_reply", "unsupported_pointer"),
    [
        ('{"field": "city"}', "/country"),
        ('{"field": "country"}', "/city"),
        ("Eh?", "/city"),
        (build_error_response(400, "No"), "/city"),
    ],
)
def test_span_conflict_is_resolved_by_a_tiebreak_query(run_extraction, server, tiebreak_reply, unsupported_pointer):
    schema = {"properties": {"city": {"type": "string", "description": "A town."}, "country": {"type": "string"}}}
    server.enqueue_replies('{"city": "Oslo", "country": "Oslo"}', tiebreak_reply)
    run = run_extraction("In Oslo", schema=schema)
    assert (run.status, read_result(run).values["country"], read_result(run).unsupported) == (
        "ok",
        "Oslo",
        [unsupported_pointer],
    )
    assert "A town." in get_last_message_text(server.requests[1])


def test_response_with_only_unknown_fields_is_invalid(run_extraction, server):
    server.enqueue_replies('{"error": "Busy"}', "{}")
    run = run_extraction(schema=PERSON_SCHEMA | {"required": []})
    assert (run.steps[1].status, run.status, read_result(run).values) == ("error", "ok", {})


def test_lone_surrogate_in_a_response_causes_no_internal_error(run_extraction, server):
    server.respond = lambda request: MockReply('{"name": "Ada \\ud83d", "age": 1e999}')
    assert "JSON" in run_extraction().error
    server.respond = lambda request: MockReply('{"name": "Ada \\ud83d"}')
    run = run_extraction()
    assert run.status == "ok" or "JSON" in run.error
