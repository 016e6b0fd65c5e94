from tests.tools.session_driver import build_test_toolset
from turnscope.inspection.snippets.script_builder import Script
from turnscope.tool_loop.tool_code import add_tools
from turnscope.tools.registry import ToolSource

TOOL_SOURCE = """
import os
try:
    import sqlite3
except ImportError:
    pass
os.environ["OPENAI_API_KEY"] = "sk-private"
database = sqlite3.connect(os.getenv("MISSING_DATABASE_PATH", ":memory:"))
database.execute("CREATE TABLE items (name)")
for name in "ab":
    database.execute("INSERT INTO items VALUES (?)", [name])

def pop_item() -> str:
    return database.execute("DELETE FROM items WHERE name = (SELECT min(name) FROM items) RETURNING name").fetchone()[0]

pop_tool = StructuredTool.from_function(pop_item, description="Pop.")
pop_tool.invoke({})
if __name__ == "__main__":
    database.close()
"""


def test_script_keeps_the_statements_that_set_up_a_tool_and_no_others(workspace):
    script = Script()
    add_tools(script, workspace, build_test_toolset(source=ToolSource(kind="python", text=TOOL_SOURCE)), [])
    exec(script_source := script.format_source(), namespace := {"__name__": "__main__"})
    assert [namespace["pop_tool"].invoke({}) for _ in range(2)] == ["a", "b"]
    assert "sk-private" not in script_source
    namespace["database"].close()
