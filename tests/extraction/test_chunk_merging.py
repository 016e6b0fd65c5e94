"""Each record of a chunked document is extracted exactly once, given a model that reads each chunk correctly."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.mock_model_server import MockReply
from turnscope.extraction import chunking, extractor, pipeline
from turnscope.extraction.chunk_merging import merge_chunk_results
from turnscope.extraction.chunk_values import build_value_tree, find_last_record_offset
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.extraction.run_data import ChunkResult
from turnscope.json_schema.normalization import normalize_schema
from turnscope.storage.records import Run

NULLABLE_STRING, NULLABLE_NUMBER = {"type": ["string", "null"]}, {"type": ["number", "null"]}
NAME_STRATEGY = st.sampled_from(["Tea", "Iced Tea", "Bus fare", "豆浆"])
PRICE_STRATEGY = st.sampled_from([1.0, 2.5, 2.5, 12.5])
HYPOTHESIS_SETTINGS = settings(derandomize=True, deadline=None, max_examples=40)


def build_list_schema(**fields):
    return {"type": "array", "items": {"type": "object", "properties": fields}}


EXPENSES_SCHEMA = build_list_schema(item=NULLABLE_STRING, price=NULLABLE_NUMBER)
ORDERS_SCHEMA = build_list_schema(order=NULLABLE_STRING, lines={"type": "array", "items": {"type": "string"}})


def extract_in_chunks(text, schema, read_chunk, max_tokens):
    """Chunk and merge as the pipeline does, with `read_chunk` as the model."""
    schema, chunk_results, chunk_start = normalize_schema(schema), [], 0

    def read_span(span):
        return ChunkResult(value=read_chunk(text[slice(*span)]), span=span)

    while not chunk_results or chunk_results[-1].span[1] < len(text):
        span = chunking.find_chunk_span(text, (chunk_start, len(text)), max_tokens)
        chunk_results.append(read_span(span))
        record_offset = find_last_record_offset(build_value_tree(chunk_results[-1], schema, text), sum(span) // 2 + 1)
        chunk_start = chunking.find_next_chunk_start(text, span, record_offset)
    overlaps = merge_chunk_results(chunk_results, schema, text).ambiguous_overlaps
    merge_result = merge_chunk_results(chunk_results, schema, text, [read_span(span) for span in overlaps])
    assert not merge_result.conflicts
    return merge_result.values


def read_expenses(text):
    return [{"item": item, "price": float(price)} for item, price in re.findall(r"Paid (.+): (\S+)", text)]


def read_labelled_fields(text):
    records = []
    for label, value in re.findall(r"^(Item|Price): (.+)", text, re.MULTILINE):
        if label == "Item" or not records:
            records.append({"item": None, "price": None})
        records[-1][label.lower()] = float(value) if label == "Price" else value
    return records


def read_orders(text):
    orders = []
    for label, value in re.findall(r"^(Order|Line) (.+)", text, re.MULTILINE):
        if label == "Order" or not orders:
            orders.append({"order": value if label == "Order" else None, "lines": []})
        orders[-1]["lines"] += [value] * (label == "Line")
    return orders


@HYPOTHESIS_SETTINGS
@given(
    st.lists(
        st.tuples(st.sampled_from(["Paid", "Paid", "Quoted"]), NAME_STRATEGY, PRICE_STRATEGY), min_size=20, max_size=80
    ),
    st.integers(60, 200),
)
def test_equal_records_are_counted_despite_equal_surrounding_text(lines, max_tokens):
    text = "".join(f"{verb} {name}: {price:.2f}\n" for verb, name, price in lines)
    assert extract_in_chunks(text, EXPENSES_SCHEMA, read_expenses, max_tokens) == read_expenses(text)


@HYPOTHESIS_SETTINGS
@given(st.lists(st.tuples(PRICE_STRATEGY, PRICE_STRATEGY), min_size=20, max_size=80), st.integers(60, 200))
def test_equal_scalars_are_counted_despite_equal_surrounding_text(lines, max_tokens):
    def read_amounts(text):
        return [float(amount) for amount in re.findall(r"EUR (\S+)", text)]

    text = "".join(f"EUR {amount} tax {tax}\n" for amount, tax in lines)
    assert extract_in_chunks(
        text, {"type": "array", "items": NULLABLE_NUMBER}, read_amounts, max_tokens
    ) == read_amounts(text)


@HYPOTHESIS_SETTINGS
@given(
    st.lists(st.tuples(NAME_STRATEGY, PRICE_STRATEGY, st.integers(0, 3)), min_size=10, max_size=40),
    st.integers(90, 200),
    st.booleans(),
)
def test_multiline_records_are_joined(records, max_tokens, omits_fragments):
    def read_chunk(text):
        return [record for record in read_labelled_fields(text) if not omits_fragments or all(record.values())]

    text = "".join(
        f"Item: {name}\n{'No remarks\n' * filler_line_count}Price: {price}\n"
        for name, price, filler_line_count in records
    )
    assert extract_in_chunks(text, EXPENSES_SCHEMA, read_chunk, max_tokens) == read_labelled_fields(text)


@HYPOTHESIS_SETTINGS
@given(st.lists(st.lists(NAME_STRATEGY, max_size=40), min_size=2, max_size=8), st.integers(60, 200))
def test_nested_lists_of_any_length_are_joined(orders, max_tokens):
    text = "".join(
        f"Order PO-{index}\n" + "".join(f"Line {line}\n" for line in lines) for index, lines in enumerate(orders)
    )
    assert extract_in_chunks(text, ORDERS_SCHEMA, read_orders, max_tokens) == read_orders(text)


@HYPOTHESIS_SETTINGS
@given(st.lists(NAME_STRATEGY, min_size=20, max_size=80), st.integers(60, 200), st.booleans())
def test_judgements_may_be_worded_differently_in_each_chunk(names, max_tokens, has_copied_field):
    def read_chunk(text):
        return [
            {"name": name if has_copied_field else None, "summary": f"{name} in {len(text)} characters"}
            for name in re.findall(r"Bought (.+)", text)
        ]

    schema = build_list_schema(name=NULLABLE_STRING, summary=NULLABLE_STRING | {"x-judgement": True})
    records = extract_in_chunks("".join(f"Bought {name}\n" for name in names), schema, read_chunk, max_tokens)
    assert [record["summary"].split(" in ")[0] for record in records] == names


def test_fields_further_apart_than_a_chunk_are_joined():
    text = f"Item: Tea\n{'No remarks\n' * 80}Price: 2.5\nItem: Jam\nPrice: 4.0\n"
    assert extract_in_chunks(text, EXPENSES_SCHEMA, read_labelled_fields, 80) == read_labelled_fields(text)


def test_value_longer_than_the_overlap_is_joined():
    text = "one two three four five"
    chunk_results = [ChunkResult(value=[text[slice(*span)]], span=span) for span in [(0, 13), (8, 23)]]
    assert merge_chunk_results(chunk_results, normalize_schema({"items": NULLABLE_STRING}), text).values == [text]


def test_unique_items_are_deduplicated_by_value():
    chunk_results = [ChunkResult(value=["Tea"], span=span) for span in [(0, 4), (4, 7)]]
    schema = normalize_schema({"items": NULLABLE_STRING, "uniqueItems": True})
    assert merge_chunk_results(chunk_results, schema, "Tea Tea").values == ["Tea"]


def test_hallucinated_value_does_not_conflict_with_a_grounded_value():
    chunk_results = [
        ChunkResult(value={"name": "Unknown"}, span=(0, 7)),
        ChunkResult(value={"name": "Ada"}, span=(7, 10)),
    ]
    merge_result = merge_chunk_results(
        chunk_results, normalize_schema({"properties": {"name": NULLABLE_STRING}}), "Hello. Ada"
    )
    assert (merge_result.values, merge_result.conflicts) == ({"name": "Ada"}, {})


@pytest.mark.parametrize("line", ["Paid Tea: 2.50\n", "Paid Tea: 2.50\nQuoted Tea: 2.50\n"])
def test_pipeline_retains_equal_records_and_always_sends_the_same_schema(data_directory, server, workspace, line):
    (data_directory / "config.toml").write_text(server.format_config(context=2048))
    server.respond = lambda request: MockReply([json.dumps(read_expenses(request.messages[-1]["content"]))])
    bound_extractor = extractor.create_extractor(
        workspace, ExtractionConfig(json_schema=EXPENSES_SCHEMA), workspace.resolve_model("lab:m")
    )
    run = workspace.worker.start_run(
        Run(kind="extract"), lambda run: pipeline.extract_document(bound_extractor, run, line * 120)
    ).result(60)
    result = EXTRACT_JOB.read_run_data(run)
    assert (run.status, result.values) == ("ok", [{"item": "Tea", "price": 2.5}] * 120)
    assert len({json.dumps(request.body["response_format"]) for request in server.requests}) == 1
    assert len(set(result.spans.values())) == 240
    assert (len(server.requests) == result.chunk_count) == ("Quoted" not in line)
