"""The factory returns a standard LangChain chat model that records its calls, however it is invoked."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_deepseek import ChatDeepSeek
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from pydantic import BaseModel

from tests.support.mock_model_server import MockReply
from turnscope import event_loop
from turnscope.models.errors import ModelCallError
from turnscope.models.factory import get_chat_model
from turnscope.models.recording_chat_model import RecordingChatModel
from turnscope.models.spec import Settings
from turnscope.models.structured_output import SchemaMismatchError
from turnscope.storage.records import Run

CLIENT_CLASSES = {
    "lab": ChatOpenAI,
    "openai": ChatOpenAI,
    "azure": AzureChatOpenAI,
    "deepseek": ChatDeepSeek,
    "ollama": ChatOllama,
    "anthropic": ChatAnthropic,
    "gemini": ChatGoogleGenerativeAI,
}


@pytest.fixture(autouse=True)
def native_providers(workspace, server, data_directory):
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.writelines(server.format_config(kind, kind) for kind in ("anthropic", "gemini"))


class Payment(BaseModel):
    amount: int


@pytest.mark.parametrize(("provider_name", "client_class"), CLIENT_CLASSES.items())
def test_equal_specs_share_one_instance_of_the_langchain_class(workspace, provider_name, client_class):
    model = get_chat_model(workspace.resolve_model(f"{provider_name}:m"))
    assert isinstance(model, client_class)
    assert model is get_chat_model(workspace.resolve_model(f"{provider_name}:m"))
    assert model is not get_chat_model(workspace.resolve_model(f"{provider_name}:m", Settings(temperature=1)))


@pytest.mark.parametrize("method_name", ["_generate", "_agenerate", "_stream", "_astream", "_should_stream"])
def test_overridden_private_methods_have_the_expected_signatures(method_name):
    def get_parameter_names(model_class):
        parameters = inspect.signature(getattr(model_class, method_name)).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]

    assert get_parameter_names(RecordingChatModel) == get_parameter_names(BaseChatModel)


@pytest.mark.parametrize("provider_name", CLIENT_CLASSES)
def test_one_model_serves_any_thread_or_loop_with_one_request_each(workspace, server, provider_name):
    chain = (
        ChatPromptTemplate([("human", "{q}")])
        | get_chat_model(workspace.resolve_model(f"{provider_name}:m"))
        | StrOutputParser()
    )

    async def collect_stream():
        return "".join([chunk async for chunk in chain.astream({"q": "Hi"})])

    def run_on_new_loop(coroutine):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, coroutine).result()  # noqa: TID251

    chain_input = {"q": "Hi"}
    answers = [
        run_on_new_loop(collect_stream()),
        run_on_new_loop(collect_stream()),
        run_on_new_loop(chain.ainvoke(chain_input)),
        event_loop.run_blocking(collect_stream()),
    ]
    answers += [chain.invoke(chain_input), "".join(chain.stream(chain_input))]
    assert answers == ["Hello there."] * 6
    assert len(server.requests) == 6


def test_merged_chunks_equal_the_invoked_reply(workspace, server):
    server.respond = lambda request: MockReply("One two", reasoning="Hm so", calls=[("f", {"a": [1]})])
    model = get_chat_model(workspace.resolve_model("lab:m"))
    first_chunk, *other_chunks = model.stream("Hi")
    merged_chunk, reply = first_chunk + other_chunks, model.invoke("Hi")
    for field_name in ("content", "additional_kwargs", "tool_calls", "usage_metadata", "response_metadata"):
        assert getattr(merged_chunk, field_name) == getattr(reply, field_name)


def test_closing_a_stream_closes_the_connection(workspace, server):
    server.enqueue_replies(MockReply("One two", hang=True))
    stream = get_chat_model(workspace.resolve_model("ollama:m")).stream("Hi")
    assert next(stream).text == "One"
    stream.close()
    assert server.requests[0].client_disconnected.wait(10)


def test_an_agents_calls_stream_and_become_steps_of_the_run(workspace, server):
    def double(number: int) -> int:
        """Double a number."""
        return number * 2

    tokens = []

    async def run_agent(run):
        agent = create_agent(get_chat_model(workspace.resolve_model("deepseek:m")), [double])
        async for chunk, _ in agent.astream({"messages": ["Twice 4?"]}, stream_mode="messages"):
            tokens.append(chunk.text)

    server.enqueue_replies(MockReply(reasoning="Use it.", calls=[("double", {"number": 4})]), "It is 8.")
    run = workspace.worker.start_run(Run(kind="tools"), run_agent).result(30)
    assert (run.status, [step.text for step in run.steps]) == ("ok", ["", "It is 8."])
    assert [token for token in tokens if token] == ["8", "It", " is", " 8."]
    assert server.requests[1].messages[1]["reasoning_content"] == "Use it."


@pytest.mark.parametrize("schema", [Payment, Payment.model_json_schema()])
@pytest.mark.parametrize("provider_name", ["lab", "openai", "ollama", "anthropic", "gemini"])
def test_structured_output_is_never_repaired_and_always_validated(workspace, server, provider_name, schema):
    chain = get_chat_model(workspace.resolve_model(f"{provider_name}:m")).with_structured_output(
        schema, include_raw=True
    )
    server.enqueue_replies(
        '{"amount": 12}', '{"amount": 12', '{"amount": "many"}', MockReply('{"amount": 12', finish_reason="length")
    )
    assert dict(chain.invoke("Pay")["parsed"]) == {"amount": 12}
    for reply_text in ('{"amount": 12', '{"amount": "many"}'):
        result = chain.invoke("Pay")
        assert (result["raw"].text, result["parsed"], type(result["parsing_error"])) == (
            reply_text,
            None,
            SchemaMismatchError,
        )
    with pytest.raises(ModelCallError, match="token limit"):
        chain.invoke("Pay")
