import pytest

from turnscope.extraction.config import Example, ExtractionConfig
from turnscope.extraction.correction_inheritance import inherit_corrections
from turnscope.extraction.corrections import Corrections
from turnscope.extraction.documents import Document
from turnscope.extraction.example_selection import migrate_examples
from turnscope.extraction.job_data import ExtractionJobData
from turnscope.extraction.schema_changes import find_renames
from turnscope.extraction.value_pairing import pair_values

STRING_SCHEMA, NUMBER_SCHEMA = {"type": "string"}, {"type": "number"}
DOCUMENTS = [Document("1", "Ada", "notes")]
ORDER_LINES = [{"item": "tea", "price": 2}, {"item": "jam", "price": 5}, {"item": "egg", "price": 1}]


def build_record_schema(**fields):
    return {"type": "object", "properties": fields}


def build_order_schema(list_name="lines", **fields):
    return build_record_schema(**{list_name: {"type": "array", "items": build_record_schema(**fields)}})


def inherit_correction(old_schema, values, pointer, new_schema):
    corrections = Corrections().with_correction(values, old_schema, pointer)
    config = ExtractionConfig(json_schema=old_schema)
    previous_job_data = ExtractionJobData(config=config, documents=DOCUMENTS, corrections={"1": corrections})
    corrections_by_id, dropped_corrections = inherit_corrections(
        previous_job_data, DOCUMENTS, new_schema, find_renames(old_schema, new_schema, {})
    )
    return corrections_by_id.get("1"), [(entry.pointer, entry.value, entry.reason) for entry in dropped_corrections]


def test_corrections_are_inherited_only_by_documents_with_the_same_id_and_text():
    corrections, schema = Corrections(cell_pointers=["/name"], values_by_pointer={"/name": "Ada"}), {"type": "object"}
    document_ids = ("unchanged", "edited", "removed")
    previous_job_data = ExtractionJobData(
        config=ExtractionConfig(json_schema=schema),
        documents=[Document(document_id, "Ada", "notes") for document_id in document_ids],
        corrections=dict.fromkeys(document_ids, corrections),
    )
    texts_by_id = {"unchanged": "Ada", "edited": "Bo", "added": "Ada"}
    documents = [Document(document_id, text, "notes") for document_id, text in texts_by_id.items()]
    corrections_by_id, dropped_corrections = inherit_corrections(previous_job_data, documents, schema, {})
    assert corrections_by_id == {"unchanged": corrections}
    assert [entry.reason for entry in dropped_corrections] == ["text_changed", "document_removed"]


@pytest.mark.parametrize(
    ("new_fields", "expected_name"),
    [
        ({"supplier": STRING_SCHEMA, "total": NUMBER_SCHEMA, "city": STRING_SCHEMA}, "supplier"),
        ({"total": NUMBER_SCHEMA, "city": STRING_SCHEMA, "Vendor": STRING_SCHEMA}, "Vendor"),
        (
            {"city": STRING_SCHEMA, "total": NUMBER_SCHEMA, "seller": STRING_SCHEMA | {"description": "Who sells"}},
            "seller",
        ),
        ({"city": STRING_SCHEMA | {"description": "Where"}, "total": NUMBER_SCHEMA}, None),
        ({"total": NUMBER_SCHEMA, "city": STRING_SCHEMA}, None),
        ({"count": NUMBER_SCHEMA, "total": NUMBER_SCHEMA}, None),
    ],
)
def test_a_rename_is_inferred_from_spelling_description_or_position(new_fields, expected_name):
    old_schema = build_record_schema(vendor=STRING_SCHEMA | {"description": "Who sells"}, total=NUMBER_SCHEMA)
    assert find_renames(old_schema, build_record_schema(**new_fields), {}) == {"/vendor": expected_name}


def test_a_corrected_list_follows_renames_and_takes_a_new_field_from_the_matching_records():
    new_schema = build_order_schema("rows", item=STRING_SCHEMA, cost=NUMBER_SCHEMA, unit=STRING_SCHEMA)
    corrections, dropped_corrections = inherit_correction(
        build_order_schema(item=STRING_SCHEMA, price=NUMBER_SCHEMA),
        {"lines": ORDER_LINES},
        "/lines/1/price",
        new_schema,
    )
    extracted_lines = [{"item": "jam", "cost": 50, "unit": "jar"}, {"item": "tea", "cost": 2, "unit": "box"}]
    expected_lines = [extracted_lines[1], extracted_lines[0] | {"cost": 5}, {"item": "egg", "cost": 1}]
    assert corrections.apply_to({"rows": extracted_lines}, new_schema) == ({"rows": expected_lines}, ["/rows/1/cost"])
    assert not dropped_corrections


def test_a_field_added_to_a_confirmed_list_stays_unconfirmed_until_it_is_edited():
    new_schema = build_order_schema(item=STRING_SCHEMA, price=NUMBER_SCHEMA, unit=STRING_SCHEMA)
    corrections, _ = inherit_correction(
        build_order_schema(item=STRING_SCHEMA, price=NUMBER_SCHEMA), {"lines": ORDER_LINES}, "", new_schema
    )
    values = {"lines": [line | {"unit": "kg"} for line in ORDER_LINES]}
    corrections = corrections.with_correction(values, new_schema, "/lines/0/unit")
    pointers = ["/lines/0/unit", "/lines/1/unit", "/lines/1/item"]
    assert [*map(corrections.create_confirmation_check(), pointers)] == [True, False, True]
    merged_values, _ = corrections.apply_to({"lines": [line | {"unit": "g"} for line in ORDER_LINES]}, new_schema)
    assert [line["unit"] for line in merged_values["lines"]] == ["kg", "g", "g"]
    assert corrections.with_correction(values, new_schema, "").confirms_all(new_schema)


def test_a_retyped_value_is_converted_and_an_invalid_or_removed_one_is_reported():
    old_schema = build_record_schema(total=STRING_SCHEMA, day=STRING_SCHEMA, code=NUMBER_SCHEMA, note=STRING_SCHEMA)
    new_schema = build_record_schema(total=NUMBER_SCHEMA, day=STRING_SCHEMA | {"format": "date"}, code=STRING_SCHEMA)
    values = {"total": "1,070.70", "day": "soon", "code": 7, "note": "paid"}
    corrections, dropped_corrections = inherit_correction(old_schema, values, "", new_schema)
    assert corrections.apply_to({"day": "2026-03-04"}, new_schema)[0] == {
        "total": 1070.7,
        "day": "2026-03-04",
        "code": "7",
    }
    assert dropped_corrections == [("/day", "soon", "invalid"), ("/note", "paid", "field_removed")]
    assert not corrections.create_confirmation_check()("/day")


def test_a_change_from_one_record_to_many_reports_the_corrections_and_drops_the_examples():
    schema = build_record_schema(name=STRING_SCHEMA)
    list_schema = {"type": "array", "items": schema}
    assert inherit_correction(schema, {"name": "Ada"}, "/name", list_schema) == (
        None,
        [("/name", "Ada", "field_removed")],
    )
    assert migrate_examples([Example(text="Ada", values={"name": "Ada"})], schema, list_schema, {}) == []


def test_an_inserted_or_removed_record_does_not_change_its_neighbors():
    new_lines = [{"item": "oil", "price": 9}, ORDER_LINES[0], ORDER_LINES[1] | {"price": 6}]
    assert [tuple(pair) for pair in pair_values(ORDER_LINES, new_lines) if pair.differs] == [
        ("/0/item", None, "oil"),
        ("/0/price", None, 9),
        ("/2/price", 5, 6),
        ("/-", ORDER_LINES[2], None),
    ]
