"""Formats an extraction as a script: a Pydantic class, `with_structured_output` and a function that takes a text."""

from typing import Any

from turnscope.extraction import prompts
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.job_data import load_metadata
from turnscope.inspection.snippets.script_builder import Script, get_output_method
from turnscope.inspection.snippets.source_formatter import format_assignment, format_value
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, RawCode
from turnscope.storage.records import Run
from turnscope.workspaces.workspace import Workspace

FUNCTION_TEMPLATE = '''def extract_data(text: str) -> {annotation}:
    """Return the data in `text`, validated by Pydantic."""
    return extractor.invoke([*prefix_messages, HumanMessage(text)], config){attribute}


if __name__ == "__main__":
    text = {text}
    print(repr(extract_data(text)))'''


def build_script(workspace: Workspace, run: Run, step: ModelStep) -> str:
    with workspace.store.database.connect() as connection:
        config = load_metadata(connection, run.job or "").config
    script, first_step = Script(), run.model_steps[0]
    class_name, is_class = script.add_schema_class(config.json_schema)
    has_multiple_records = config.document_schema is not config.json_schema
    annotation = f"list[{class_name}]" if has_multiple_records else class_name
    needs_wrapper = has_multiple_records or not is_class  # providers accept only an object at the root
    if needs_wrapper:
        class_name = "ExtractedData"
        script.add_import("pydantic", "BaseModel")
        script.sections.append(f"class {class_name}(BaseModel):\n    items: {annotation}")
    script.add_model(step)
    script.add_import("langchain_core.messages", "HumanMessage", "SystemMessage")
    instructions = "\n\n".join(filter(None, [prompts.EXTRACTION_INSTRUCTIONS, config.instructions.strip()])) + "\n\n"
    system_text = RawCode(f"instructions + {script.build_schema_instruction(class_name)}")
    example_expressions = script.build_message_expressions(_build_example_messages(config, needs_wrapper))
    lines = [
        format_assignment("instructions", instructions),
        format_assignment("prefix_messages", [CallExpression("SystemMessage", (system_text,)), *example_expressions]),
        f'extractor = model.with_structured_output({class_name}, method="{get_output_method(first_step)}")',
    ]
    text_literal = format_value(first_step.messages[-1].text)
    function_source = FUNCTION_TEMPLATE.format(
        annotation=annotation, attribute=".items" if needs_wrapper else "", text=text_literal
    )
    script.sections += ["\n".join(lines), function_source]
    return script.format_source()


def _build_example_messages(config: ExtractionConfig, needs_wrapper: bool) -> list[Any]:
    messages: list[Any] = []
    for example in config.examples:
        values = [example.values] if config.multiple_records and isinstance(example.values, dict) else example.values
        reply = {"items": values} if needs_wrapper else values
        messages += prompts.build_example_messages(example.model_copy(update={"values": reply}))
    return messages
