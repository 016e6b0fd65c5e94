"""Formats a turn's chain as a script that uses only LangChain."""

from pathlib import Path
from typing import Any

from turnscope.chat import conversations, sentence_splitter
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question, Turn
from turnscope.inspection.snippets.script_builder import Script, get_output_method
from turnscope.inspection.snippets.source_formatter import format_assignment, format_value
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, RawCode
from turnscope.storage.records import Run
from turnscope.workspaces.workspace import Workspace

ASYNC_STREAM_CODE = """async def main():
    async for sentence in chain.astream(inputs, config):
        print(sentence.strip())


asyncio.run(main())"""
STREAM_CODE = 'for chunk in chain.stream(inputs, config):\n    print({}, end="", flush=True)\nprint()'


def build_script(workspace: Workspace, run: Run, step: ModelStep) -> str:
    turn, script = Turn(run), Script()
    turn_data, question = turn.data, turn.get_submission()[1]
    history = list(run.messages[bool(turn.system_message) : turn_data.input_end - bool(question)])
    system_template = _escape_braces(turn.system_message)
    runnable_expressions, inputs = ["prompt", "model"], dict[str, Any]()
    if schema := ChainConfig(parser=turn_data.parser, output_schema=turn_data.output_schema).parse_output_schema():
        class_name, _ = script.add_schema_class({"properties": {}} | schema)
        method = get_output_method(step)
        runnable_expressions[1] = f'model.with_structured_output({class_name}, method="{method}")'
        if method != "function_calling":
            system_template = f"{system_template}\n\n{{format_instructions}}".lstrip()
            inputs["format_instructions"] = script.build_schema_instruction(class_name)
    elif turn_data.parser != "message":
        script.add_import("langchain_core.output_parsers", "StrOutputParser")
        runnable_expressions.append("StrOutputParser()")
    if turn_data.parser == "sentences":
        script.add_module(Path(sentence_splitter.__file__).read_text("utf-8").partition("\n\n")[2])
        script.add_import("langchain_core.runnables", "RunnableGenerator")
        script.add_import("asyncio")
        runnable_expressions.append("RunnableGenerator(split_sentence_stream)")
    script.add_import("langchain_core.prompts", "ChatPromptTemplate", "MessagesPlaceholder")
    message_templates = [_format_template("system", system_template)] if system_template else []
    message_templates.append(RawCode('MessagesPlaceholder("history")'))
    inputs["history"] = script.build_message_expressions(history)
    if question:
        template, template_values = _find_template(workspace, turn, question)
        attachment_values = {f"attachment_{number}": url for number, url in enumerate(question.attachments, 1)}
        content = Question(template, question.attachments).build_content(attachment_values)
        message_templates.append(_format_template("human", content))
        inputs |= template_values | attachment_values
    script.add_model(step)
    prompt_code = format_assignment("prompt", CallExpression("ChatPromptTemplate", (message_templates,)))
    script.sections.append(
        f"{prompt_code}\nchain = {' | '.join(runnable_expressions)}\n\n{format_assignment('inputs', inputs)}"
    )
    script.sections.append(_format_chain_invocation(turn))
    return script.format_source()


def _find_template(workspace: Workspace, turn: Turn, question: Question) -> tuple[str, dict[str, str]]:
    """Return the template and its values. If the template has been edited since the turn, return the sent text."""
    job, sent_text = workspace.store.get_job(turn.run.job or ""), turn.get_input_messages()[-1].text
    chain_config = conversations.get_chain_config(job) if job else ChainConfig()
    values = chain_config.variables | {"input": question.text}
    if chain_config.template.format_map(values) == sent_text:
        return chain_config.template, values
    return "{input}", {"input": sent_text}


def _escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _format_template(role: str, content: object) -> RawCode:
    return RawCode(f'("{role}", {format_value(content, 2)})')


def _format_chain_invocation(turn: Turn) -> str:
    parser_name = turn.data.parser
    if parser_name == "sentences":  # the generator is asynchronous
        return ASYNC_STREAM_CODE if turn.data.streamed else "print(asyncio.run(chain.ainvoke(inputs, config)))"
    if parser_name == "structured":
        return "print(repr(chain.invoke(inputs, config)))"
    attribute_suffix = ".text" if parser_name == "message" else ""
    if turn.data.streamed:
        return STREAM_CODE.format(f"chunk{attribute_suffix}")
    return f"print(chain.invoke(inputs, config){attribute_suffix})"
