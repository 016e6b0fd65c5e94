import json

from tests.pages.extract.page_actions import (
    PERSON_SCHEMA_SOURCE,
    click_button,
    click_menu_buttons,
    get_component_data,
    get_page_text,
    get_table_rows,
    paste_schema,
    upload_files,
    wait_for_results,
)
from tests.support.mock_model_server import MockReply
from turnscope.extraction.prompts import PARTIAL_EXAMPLE_NOTE

ORDER_SCHEMA_SOURCE = (
    "class Line(TypedDict):\n    item: str\n\nclass Order(TypedDict):\n    name: str\n    lines: list[Line]\n"
)


def get_sent_example(server):
    text, values_json = (message["content"] for message in server.requests[-1].messages[1:3])
    return text, json.loads(values_json)


def change_schema(app, source):
    click_menu_buttons(app, "rerun", "Change the schema")
    paste_schema(app, source)


def test_an_example_omits_a_new_field_on_every_rerun_until_it_is_confirmed(open_extraction, workspace, server):
    app = open_extraction("Ada of Paris")
    click_button(app, "Confirm row")
    change_schema(app, PERSON_SCHEMA_SOURCE + "    city: str\n")
    server.respond = lambda request: MockReply('{"name": "Ada", "city": "Paris"}')
    click_button(app, "Extract 1 document")
    for _ in range(2):
        wait_for_results(workspace, app)
        text, values = get_sent_example(server)
        assert "city" not in values and values["name"] == "Ada" and PARTIAL_EXAMPLE_NOTE in text
        click_menu_buttons(app, "rerun", "Rerun with corrected rows")
    wait_for_results(workspace, app)
    click_button(app, "Confirm row")
    click_menu_buttons(app, "rerun", "Rerun with corrected rows")
    wait_for_results(workspace, app)
    assert get_sent_example(server) == ("Ada of Paris", {"name": "Ada", "age": None, "city": "Paris"})


def test_a_rerun_shows_its_changes_and_score_after_a_rename(open_extraction, workspace, server):
    app = open_extraction("Ada 36", "Bo 40")
    wait_for_results(workspace, app).correct_cell("0", "/name", "Ada L")
    change_schema(app, PERSON_SCHEMA_SOURCE.replace("name", "person"))
    assert app.selectbox(key="extract-rename:/name").value == "person"
    app.text_area(key="extract-instructions").set_value("Add initials.").run()
    names_by_text = {"Ada 36": "Ada L", "Bo 40": "Bo K"}
    server.respond = lambda request: MockReply(json.dumps({"person": names_by_text[request.messages[-1]["content"]]}))
    click_button(app, "Extract 2 documents")
    wait_for_results(workspace, app)
    assert server.requests[-1].messages[0]["content"].endswith("Add initials.")
    assert get_sent_example(server)[1] == {"person": "Ada L"}
    cells = [row[2] for row in get_component_data(app, "label", "Results")["rows"]]
    assert (cells[0]["flags"], cells[1]["tooltip"]) == (["corrected"], "Before the rerun: Bo")
    assert "**1 of 1** :gray[(before: 0 of 1; 1 row sent in" in get_page_text(app)
    click_button(app, ":green[**Δ** 1 value changed")
    assert [row[0] for row in get_table_rows(app)] == ["1"]


def test_a_correction_that_cannot_be_inherited_is_shown_and_does_not_block_the_run(open_extraction, workspace, server):
    app = open_extraction("Ada")
    click_button(app, "Confirm row")
    change_schema(app, PERSON_SCHEMA_SOURCE.replace("name: str", "name: int"))
    server.enqueue_replies('{"name": 3}')
    click_button(app, "Extract 1 document")
    assert wait_for_results(workspace, app).rows["0"].result.values == {"name": 3}
    assert get_table_rows(app, "Dropped corrections") == [["0", "name", "Ada", "Invalid in the new schema"]]


def test_unsupported_filter_selects_each_nested_cell_and_tab_counts_cover_all_pages(app, workspace, server):
    def build_reply(request):
        name = request.messages[-1]["content"].split()[0]
        return MockReply(json.dumps({"name": name, "lines": [{"item": "tea"}, {"item": "jam"}]}))

    server.respond = build_reply
    paste_schema(app, ORDER_SCHEMA_SOURCE)
    texts = [*["Ada tea jam"] * 25, "Bo tea", "Cy jam"]
    upload_files(app, orders_csv="\n".join(["text", *texts]).encode())
    app.selectbox(key="extract-column").set_value("text").run()
    click_button(app, "Extract 27 documents")
    assert wait_for_results(workspace, app).job.title == "Order from orders.csv"
    assert app.button_group(key="extract-table").options == ["results :gray[27]", "lines :gray[54]"]
    for row_number, pointer in ((26, "/lines/1/item"), (27, "/lines/0/item"), (26, "/lines/1/item")):
        click_button(app, ":orange[:material/warning: 2 to check")
        table = get_component_data(app, "label", "Results")
        assert table["selected"] == [f"orders.csv#{row_number}", pointer]
    assert [name for name, _ in table["columns"]] == ["document", "item number", "item"]
