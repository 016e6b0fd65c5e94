"""The LCEL chain that answers a turn: prompt | model | parser. Import it lazily: runnables are slow to load."""

import json
import time
from contextlib import aclosing
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompt_values import ChatPromptValue, PromptValue, StringPromptValue
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables import Runnable, RunnableGenerator

from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.completion_prompt import join_messages
from turnscope.chat.sentence_splitter import split_sentence_stream
from turnscope.chat.turn import Question
from turnscope.models.errors import ModelCallError
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.status import Status
from turnscope.storage.records import ChainStep, Run

type Chain = Runnable[Any, Any]
# LangChain's type annotations list every subclass of these classes.
ABSTRACT_BASE_TYPES = (BaseMessage, PromptValue)
# The key in a runnable's metadata whose value becomes `ChainStep.role`.
ROLE_METADATA_KEY = "turnscope_step_role"


def _build_prompt(chain_config: ChainConfig, question: Question | None) -> ChatPromptTemplate:
    """Build the prompt template. If `question` is None, the prompt ends with the history."""
    message_templates: list[Any] = [SystemMessage(chain_config.system)] if chain_config.system else []
    message_templates.append(MessagesPlaceholder("history"))
    if question:
        text = chain_config.template if not question.attachments or chain_config.format_template(question.text) else ""
        content = Question(text, question.attachments).build_content(_get_attachment_variables(question))
        message_templates.append(("human", content))
    return ChatPromptTemplate(message_templates)


def _get_attachment_variables(question: Question | None) -> dict[str, str]:
    return {f"_attachment{index}": url for index, url in enumerate(question.attachments if question else ())}


def _build_completion_prompt(chain_config: ChainConfig, question: Question | None) -> PromptTemplate:
    """Build a string template, whose `history` is the text before the question."""
    return PromptTemplate.from_template("{history}" + (chain_config.template if question else ""))


def _format_completion_history(chain_config: ChainConfig, history: list[BaseMessage], question: Question | None) -> str:
    system_messages = [SystemMessage(chain_config.system)] if chain_config.system else []
    # The template supplies the question's text. This message adds a line break, and fails on an attachment.
    question_messages = [HumanMessage(Question("", question.attachments).build_content())] if question else []
    return join_messages([*system_messages, *history, *question_messages])


def _build_parsers(chain_config: ChainConfig) -> list[Chain]:
    if chain_config.parser == "message":
        return []
    if chain_config.parser == "string":
        return [StrOutputParser()]
    splitter = RunnableGenerator(split_sentence_stream, name="sentences")
    return [StrOutputParser(), splitter.with_config(metadata={ROLE_METADATA_KEY: "sentence_splitter"})]


def build_chain(
    chain_config: ChainConfig, model: Any, question: Question | None, method: StructuredOutputMethod = "json_schema"
) -> Chain:
    """Build the chain. `method` applies to the "structured" parser."""
    if schema := chain_config.parse_output_schema():
        if method == "json_mode":  # only the prompt can tell the model the schema
            instructions = f"Reply in JSON with this schema: {json.dumps(schema, ensure_ascii=False)}"
            chain_config = chain_config.model_copy(
                update={"system": f"{chain_config.system}\n\n{instructions}".strip()}
            )
        return _build_prompt(chain_config, question).pipe(model.with_structured_output(schema, method=method))
    build_prompt = _build_completion_prompt if chain_config.is_completion else _build_prompt
    return build_prompt(chain_config, question).pipe(model, *_build_parsers(chain_config))


def get_type_names(annotation: Any) -> list[str]:
    """Return the short names of the types that a runnable's InputType or OutputType allows."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return get_type_names(members[0])
    if origin in (Union, UnionType):
        return list(dict.fromkeys(name for member in members for name in get_type_names(member)))
    for base_type in ABSTRACT_BASE_TYPES:
        if isinstance(annotation, type) and issubclass(annotation, base_type):
            return [base_type.__name__]
    return [getattr(origin or annotation, "__name__", str(annotation))]


async def run_chain(
    run: Run,
    chain_config: ChainConfig,
    model: Chain,
    history: list[BaseMessage],
    question: Question | None,
    method: StructuredOutputMethod,
) -> None:
    """Run the chain, recording each runnable in it as a step of `run`."""
    template_values = chain_config.variables | {"input": question.text} if question else {}
    history_input = (
        _format_completion_history(chain_config, history, question) if chain_config.is_completion else history
    )
    chain_input = template_values | _get_attachment_variables(question) | {"history": history_input}
    recorder = _ChainStepRecorder(run, template_values | {"history": f"{len(history)} earlier messages"})
    chain = build_chain(chain_config, model, question, method)
    if not chain_config.streamed:
        await chain.ainvoke(chain_input, {"callbacks": [recorder]})
        return
    stream: Any = chain.astream(chain_input, {"callbacks": [recorder]})
    async with aclosing(stream):
        async for chunk in stream:
            if chain_config.parser == "sentences":
                recorder.sentences.append(chunk)


class _ChainStepRecorder(BaseCallbackHandler):
    """Records a step for the prompt and for each parser. The worker records the model step."""

    run_inline = True
    ignore_llm = ignore_chat_model = True

    def __init__(self, run: Run, template_values: dict[str, str]) -> None:
        self.sentences: list[str] = []
        self._run, self._template_values = run, template_values
        self._steps_by_run_id: dict[UUID, ChainStep] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **details: Any) -> None:
        if details.get("parent_run_id"):
            step = self._steps_by_run_id[run_id] = ChainStep(
                name=details["name"],
                role=(details.get("metadata") or {}).get(ROLE_METADATA_KEY),
                input=None if self._steps_by_run_id else self._template_values,
            )
            if step.role == "sentence_splitter":
                step.output = self.sentences
            self._run.steps.append(step)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if step := self._finish_step(run_id, "ok"):
            if isinstance(outputs, ChatPromptValue):
                step.output = f"{len(outputs.messages)} messages, which the model's step shows"
            elif isinstance(outputs, StringPromptValue):
                step.output = f"{len(outputs.text):,} characters, which the model's step shows"
            elif not step.output:
                step.output = outputs if isinstance(outputs, dict) else str(outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        error_status = error.status if isinstance(error, ModelCallError) else "error"
        self._finish_step(run_id, error_status if isinstance(error, Exception) else "stopped")

    def _finish_step(self, run_id: UUID, status: Status) -> ChainStep | None:
        if step := self._steps_by_run_id.get(run_id):
            step.status, step.finished = status, time.time()
        return step
