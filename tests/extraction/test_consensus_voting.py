import json

import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.extraction import extractor, pipeline
from turnscope.extraction.config import Example, ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.storage.records import Run

FIELD_SCHEMAS = {
    "city": {"type": ["string", "null"], "description": "A town."},
    "country": {"type": ["string", "null"]},
    "guests": {"type": ["string", "null"]},
    "nights": {"type": ["integer", "null"], "maximum": 30},
}
BOOKING_SCHEMA = {"type": "object", "properties": FIELD_SCHEMAS, "required": list(FIELD_SCHEMAS)}
NULL_VALUES = dict.fromkeys(FIELD_SCHEMAS)
EXAMPLES = [Example(text=f"A room in {city}", values={"city": city}) for city in ("Oslo", "Rome", "Lima", "Graz")]

read_result = EXTRACT_JOB.read_run_data


@pytest.fixture
def run_extraction(workspace, server):
    """The `*_field_by_phrase` arguments script the mock's phrase list and field name responses."""
    server.model_details["model_info"]["general.parameter_count"] = 1_500_000_000

    def run_extraction(
        text,
        initial_values,
        listed_field_by_phrase=(),
        named_field_by_phrase=(),
        examples=EXAMPLES,
        schema=BOOKING_SCHEMA,
    ):
        def build_reply(request):
            if "details" in request.body["format"]["properties"]:
                return MockReply(
                    json.dumps(
                        {
                            "details": [
                                {"text": phrase, "field": listed_field_by_phrase[phrase]}
                                for phrase in listed_field_by_phrase
                            ]
                        }
                    )
                )
            return MockReply(
                json.dumps({"field": named_field_by_phrase[request.messages[-1]["content"].split('"')[-2]]})
            )

        server.queued_replies.insert(0, MockReply(json.dumps(NULL_VALUES | initial_values)))
        server.respond = build_reply
        bound_extractor = extractor.create_extractor(
            workspace, ExtractionConfig(json_schema=schema, examples=examples), workspace.resolve_model("ollama:m")
        )
        return workspace.worker.start_run(
            Run(kind="extract"), lambda run: pipeline.extract_document(bound_extractor, run, text)
        ).result(60)

    return run_extraction


def get_supported_values(run):
    assert (run.status, run.error) == ("ok", None)
    values = read_result(run).values.items()
    return {
        name: value for name, value in values if value is not None and f"/{name}" not in read_result(run).unsupported
    }


def test_two_votes_move_a_value_and_the_outvoted_value_is_unsupported(run_extraction):
    run = run_extraction("Off to Peru", {"city": "Peru"}, {"Peru": "country"}, {"Peru": "country"})
    assert get_supported_values(run) == {"country": "Peru"}
    assert (read_result(run).values["city"], read_result(run).spans) == ("Peru", {"/country": (7, 11)})


def test_missed_phrase_needs_two_votes_and_a_span(run_extraction):
    listed_field_by_phrase = {"three nights": "nights", "Bath": "city", "Wales": "country"}
    run = run_extraction(
        "three nights in Bath", {}, listed_field_by_phrase, {"three nights": "nights", "Bath": "guests"}
    )
    assert get_supported_values(run) == {"nights": 3}


def test_field_is_not_filled_with_one_of_several_phrases(run_extraction):
    fields_by_phrase = dict.fromkeys(["Ann", "Bo", "Cy"], "guests")
    assert (
        get_supported_values(run_extraction("For Ann, Bo and Cy today", {}, fields_by_phrase, fields_by_phrase)) == {}
    )


def test_two_agreeing_votes_skip_the_field_name_query(run_extraction, server):
    assert get_supported_values(run_extraction("Off to Peru", {"country": "Peru"}, {"Peru": "country"})) == {
        "country": "Peru"
    }
    assert len(server.requests) == 2


ENCLOSING_VALUES = {"guests": "three nights", "nights": 3, "city": "Lima Peru", "country": "Peru"}


def test_without_examples_a_value_that_encloses_another_is_unsupported(run_extraction):
    run = run_extraction("three nights in Lima, Peru", ENCLOSING_VALUES, examples=[])
    assert get_supported_values(run) == {"nights": 3, "country": "Peru"}
    assert read_result(run).values == ENCLOSING_VALUES


@pytest.mark.parametrize("reason", ["example", "large model", "repeated value"])
def test_value_may_enclose_another(run_extraction, server, reason):
    example = Example(text="A room in Graz, Austria", values={"city": "Graz, Austria", "country": "Austria"})
    if reason == "large model":
        server.model_details["model_info"]["general.parameter_count"] = 8_000_000_000
    text = "three nights in Lima, Peru" + (". Peru for three." if reason == "repeated value" else "")
    run = run_extraction(text, ENCLOSING_VALUES, examples=[example] if reason == "example" else [])
    assert get_supported_values(run) == ENCLOSING_VALUES


def test_examples_are_not_grounded_for_a_large_model(run_extraction, server, monkeypatch):
    server.model_details["model_info"]["general.parameter_count"] = 8_000_000_000
    monkeypatch.setattr("turnscope.extraction.extractor.find_enclosing_pointers", None)
    monkeypatch.setattr("turnscope.extraction.small_models.consensus_voting.create_voting_context", None)
    assert get_supported_values(run_extraction("three nights in Lima, Peru", ENCLOSING_VALUES)) == ENCLOSING_VALUES


def build_schema_with_descriptions(**descriptions):
    field_schemas = {
        name: {"type": ["string", "null"], "description": description} for name, description in descriptions.items()
    }
    return {"type": "object", "properties": FIELD_SCHEMAS | field_schemas}


def test_phrase_from_a_description_or_an_example_never_fills_a_field(run_extraction):
    schema = build_schema_with_descriptions(room="Kind of room, such as single, double or suite.")
    assert get_supported_values(run_extraction("No suite, and not in Lima", {}, schema=schema)) == {}


def test_agreed_phrase_is_not_extended(run_extraction):
    schema = build_schema_with_descriptions(when="")
    run = run_extraction("The offer will last Friday only", {"when": "Friday"}, {"Friday": "when"}, schema=schema)
    assert get_supported_values(run) == {"when": "Friday"}


def test_separately_listed_number_and_unit_are_joined(run_extraction):
    run = run_extraction(
        "At 2 pm", {}, {"2": "when", "pm": "when"}, {"2 pm": "when"}, schema=build_schema_with_descriptions(when="")
    )
    assert get_supported_values(run) == {"when": "2 pm"}


def test_agreed_number_outranks_a_phrase_from_one_response(run_extraction):
    initial_values = {"nights": 4, "guests": "a stay of 4"}
    assert get_supported_values(
        run_extraction("For a stay of 4", initial_values, {"4": "nights"}, {"a stay of 4": "guests"})
    ) == {"nights": 4}


def test_phrase_from_both_responses_outranks_an_agreed_number(run_extraction):
    initial_values, listed_field_by_phrase = {"nights": 2, "guests": "2 aunts"}, {"2": "nights", "2 aunts": "guests"}
    assert (
        get_supported_values(run_extraction("A weekend with 2 aunts", initial_values, listed_field_by_phrase))
        == initial_values
    )


def test_lists_are_not_voted_on(run_extraction):
    schema = {"type": "object", "properties": FIELD_SCHEMAS | {"tags": {"type": "array", "items": {"type": "string"}}}}
    assert get_supported_values(run_extraction("A quiet room", {"tags": ["quiet"]}, schema=schema)) == {
        "tags": ["quiet"]
    }


def test_duplicate_phrases_in_one_response_count_as_one_vote(run_extraction, server):
    server.enqueue_replies(
        json.dumps(NULL_VALUES),
        json.dumps({"details": [{"text": phrase, "field": "city"} for phrase in ("Peru", "Peru", "peru")]}),
    )
    assert get_supported_values(run_extraction("Off to Peru", {}, named_field_by_phrase={"Peru": "country"})) == {}


@pytest.mark.parametrize("has_nested_example", [False, True])
def test_spans_may_overlap_if_they_overlap_in_an_example(run_extraction, has_nested_example):
    nested_example = Example(text="To Panama City", values={"city": "Panama City", "country": "Panama"})
    initial_values, named_field_by_phrase = (
        {"city": "Kuwait City", "country": "Kuwait"},
        {"Kuwait City": "city", "Kuwait": "country"},
    )
    run = run_extraction(
        "To Kuwait City",
        initial_values,
        named_field_by_phrase=named_field_by_phrase,
        examples=EXAMPLES + [nested_example] * has_nested_example,
    )
    assert get_supported_values(run) == (initial_values if has_nested_example else {"city": "Kuwait City"})


def test_numbers_and_repeated_phrases_are_exempt_from_voting(run_extraction):
    initial_values = {"city": "Monaco", "country": "Monaco", "nights": 2}
    assert get_supported_values(run_extraction("2 nights in Monaco, Monaco", initial_values)) == initial_values


@pytest.mark.parametrize("text", ["Paris not Rome", "Paris or Rome", "Paris. Rome", "Paris昨天Rome"])
def test_words_between_two_phrases_are_never_included_in_a_value(run_extraction, text):
    fields_by_phrase = dict.fromkeys(["Paris", "Rome"], "city")
    assert get_supported_values(run_extraction(text, {"city": "Paris"}, fields_by_phrase, fields_by_phrase)) == {
        "city": "Paris"
    }


def test_a_phrase_never_replaces_a_date_or_a_converted_number(run_extraction):
    schema = {"type": "object", "properties": FIELD_SCHEMAS | {"day": {"type": ["string", "null"], "format": "date"}}}
    fields_by_phrase = {"next Friday": "day", "2 weeks": "nights"}
    run = run_extraction(
        "2 weeks from next Friday", {"nights": 14, "day": None}, fields_by_phrase, fields_by_phrase, schema=schema
    )
    assert (read_result(run).values["nights"], read_result(run).values["day"], read_result(run).unsupported) == (
        14,
        None,
        ["/nights"],
    )


def test_vote_never_violates_the_schema(run_extraction):
    assert get_supported_values(run_extraction("400 nights", {}, {"400": "nights"}, {"400": "nights"})) == {}


def test_initial_values_are_retained_if_voting_fails(run_extraction, server):
    server.enqueue_replies(build_error_response(400, "No"))
    run = run_extraction("Off to Peru", {"city": "Peru"})
    assert get_supported_values(run) == {"city": "Peru"}
    assert (run.steps[-1].name, run.steps[-1].status) == (pipeline.VOTING_STEP_NAME, "error")


@pytest.mark.parametrize(
    ("parameter_count", "examples", "text"),
    [(8e9, EXAMPLES, "To Peru"), (1e9, EXAMPLES[:3], "To Peru"), (1e9, EXAMPLES, "To Peru" + " and on" * 60)],
    ids=["large model", "few examples", "long text"],
)
def test_voting_is_skipped_for_large_model_few_examples_or_long_text(
    run_extraction, server, parameter_count, examples, text
):
    server.model_details["model_info"]["general.parameter_count"] = parameter_count
    assert get_supported_values(run_extraction(text, {"city": "Peru"}, examples=examples)) == {"city": "Peru"}
    assert len(server.requests) == 1
