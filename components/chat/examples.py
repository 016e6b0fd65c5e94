"""The Chat page's examples."""

import io
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
lazy from PIL import Image, ImageDraw

from components import current_workspace, error_display, model_settings
from components.chat import actions
from components.chat.page_state import SETTINGS_KEY, ChatQuery
from components.examples import Example, apply_output_limit
from turnscope.chat import attachments, conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question
from turnscope.errors import UserError
from turnscope.storage.records import Run
lazy from turnscope.request_parsing.pasted_request import parse_pasted_request


@dataclass(frozen=True)
class ChatExample:
    """The question is sent once with each of `chain_configs`, creating versions of the same turn."""

    question: str
    chain_configs: tuple[ChainConfig, ...] = (ChainConfig(),)
    manual_messages: tuple[BaseMessage, ...] = ()
    has_image: bool = False
    pasted_messages: str = ""  # Python source of messages that follow `manual_messages`
    logprobs: int | None = None


_EXPLAIN_CONFIG = ChainConfig(
    template="Explain {input} to {reader}, in two sentences.", values={"reader": "a child of six"}
)

_PASTED_MESSAGES = (
    '[SystemMessage("Answer in one sentence."), HumanMessage("My dog is called Pepper."), '
    '{"role": "assistant", "content": "Pepper is a fine name."}]'
)
_JOKE_SCHEMA = """class Joke(BaseModel):
    setup: str = Field(max_length=120, description="The question that opens the joke")
    punchline: str = Field(max_length=120, description="The answer that ends it")
    rating: int = Field(ge=1, le=10, description="How funny it is")
"""

EXAMPLES = [
    Example(
        "translator",
        "A translator",
        "A system message sets the task, so the human message can be just the text. Inspect the reply to see each "
        "message as a LangChain object and as a dict, and every field that came back.",
        ChatExample(
            "The cat is sleeping in the garden.",
            (ChainConfig(system="Translate the user's text into French. Give only the translation."),),
        ),
    ),
    Example(
        "few-shot",
        "A history written by hand",
        "No model wrote the first two answers: they were put into the history to show the pattern, with no "
        "instruction at all. Edit one and send again, or add your own under Write.",
        ChatExample(
            "我喜欢猫",
            manual_messages=(
                HumanMessage("我喝茶"),
                AIMessage("I drink tea"),
                HumanMessage("天很冷"),
                AIMessage("It is cold"),
            ),
        ),
    ),
    Example(
        "pasted",
        "Pasted messages",
        f"The first three messages were parsed from this Python list, without running it: {_PASTED_MESSAGES}. "
        "Paste your own, a request body or a curl command under Import on the start screen.",
        ChatExample("What is my dog called?", pasted_messages=_PASTED_MESSAGES),
    ),
    Example(
        "image",
        "Ask about a picture",
        "This message is a list of content blocks, one of text and one holding the image. It needs a model that can "
        "see, such as builtin:smolvlm-500m. With any other, Turnscope says so instead of dropping the picture.",
        ChatExample("Which shapes are in this picture, and in what colours?", has_image=True),
    ),
    Example(
        "another-model",
        "One question, two models",
        "Pick another model or change the settings below, then press Regenerate. Both replies are kept as versions, "
        "each with its own speed and cost. The chain is the same whichever provider answers.",
        ChatExample("Why is the sea salty? Answer in two sentences."),
    ),
    Example(
        "completion",
        "Text completion or chat",
        "Version 1 used LangChain's OpenAI class: the model got this bare string and continued it until it stopped or "
        "was cut off at 256 tokens. Version 2 sent the same words as a chat message. Inspect each, and compare Prompt.",
        ChatExample("The old lighthouse keeper opened the door and", (ChainConfig(is_completion=True), ChainConfig())),
    ),
    Example(
        "probabilities",
        "Token probabilities",
        "Settings now has Logprobs 5, so the server reports each token's probability and the five most probable "
        "tokens at that position. Point at a token, then Regenerate to see another sample.",
        ChatExample("Suggest a name for a pet goldfish, in one short sentence.", logprobs=5),
    ),
    Example(
        "chain",
        "A template and a parser",
        "A template turned one word into this prompt. Version 1 ends in StrOutputParser and gives a plain string; "
        "version 2 has no parser and gives the whole AIMessage. Expand the output under each. Chain has the graph.",
        ChatExample("gravity", (_EXPLAIN_CONFIG.model_copy(update={"parser": "string"}), _EXPLAIN_CONFIG)),
    ),
    Example(
        "typed-joke",
        "A typed joke",
        "with_structured_output needs no document: here the model invents a value for a Joke class, and the value is "
        "validated. Change the class under Chain. Inspect, then Code, gives the script.",
        ChatExample(
            "Tell me a joke about a cat, as JSON with its setup, its punchline and a rating from 1 to 10.",
            (ChainConfig(parser="structured", output_schema=_JOKE_SCHEMA),),
        ),
    ),
    Example(
        "invoke",
        "Invoke or stream",
        "Version 1 was invoked, so nothing showed until the whole reply was there. Version 2 streamed the same prompt. "
        "Compare their times to the first token.",
        ChatExample(
            "Describe a lighthouse at night in about forty words.", (ChainConfig(streamed=False), ChainConfig())
        ),
    ),
    Example(
        "chunks",
        "A joke in chunks",
        "The reply came as many small chunks that add up to one message. Inspect it: Chunks marks their borders and "
        "plots their arrival, and Wire has the server-sent events beneath them.",
        ChatExample("Tell me a short joke about a penguin."),
    ),
    Example(
        "sentences",
        "Sentence by sentence",
        "A generator at the end of the chain holds chunks back until a sentence is whole. Each numbered line is one "
        "thing that the chain yielded.",
        ChatExample(
            "Write four lines of a song about a paper boat. Give only the lines.", (ChainConfig(parser="sentences"),)
        ),
    ),
    Example(
        "sentences-zh",
        "Chinese sentences (逐句输出)",
        "Chinese ends its sentences with 。！ and ？ and puts no space after them. The same generator splits there "
        "too, and keeps a closing quote with its sentence.",
        ChatExample("请原样重复：春天来了。你听见雨声了吗？小河醒了！", (ChainConfig(parser="sentences"),)),
    ),
    Example(
        "reasoning",
        "A riddle, with reasoning",
        "Reasoning streams into a section of its own, apart from the answer. A reasoning model does this unasked. Here "
        "a system message and one worked answer coax any model into using <think> tags.",
        ChatExample(
            "What has many keys but cannot open a door?",
            (ChainConfig(system="Think inside <think></think> tags first, then give a short answer."),),
            (
                HumanMessage("What has hands but cannot clap?"),
                AIMessage("<think>Hands need not be human. A clock has hands, and it cannot clap.</think>A clock."),
            ),
        ),
    ),
]


@error_display.capture_callback_errors
def run_example(submission_token: str, example: Example[ChatExample]) -> None:
    try:
        spec = actions.get_selected_model()
    except UserError:
        ChatQuery(example=example.name).update_url()  # keeps the example available until a model is selected
        raise
    workspace, chat_example = current_workspace.get_current_workspace(), example.config
    if chat_example.logprobs:
        spec = spec.with_settings(logprobs=chat_example.logprobs)
        model_settings.set_settings(SETTINGS_KEY, spec.settings)
    question = Question(
        chat_example.question,
        attachments.encode_data_urls([("shapes.png", _draw_shapes_image())] if chat_example.has_image else []),
    )

    history = list(chat_example.manual_messages)
    if chat_example.pasted_messages:
        history += parse_pasted_request(chat_example.pasted_messages).messages

    def start_turns() -> Run:
        job = conversations.create_conversation(ChainConfig(), example.name)
        job.title = example.title
        runs = []
        for chain_config in chat_example.chain_configs:
            conversations.save_chain_config(workspace.store, job, chain_config)
            # A text completion has a default limit of its own.
            turn_spec = spec if chain_config.is_completion else apply_output_limit(spec)
            runs.append(turn_actions.start_turn(workspace, job, None, turn_spec, question, history))
        return runs[0]

    actions.submit_turn((submission_token, example.name), start_turns)


def _draw_shapes_image() -> bytes:
    image, file = Image.new("RGB", (480, 200), "white"), io.BytesIO()
    canvas = ImageDraw.Draw(image)
    canvas.ellipse((30, 40, 150, 160), fill="crimson")
    canvas.rectangle((180, 40, 300, 160), fill="royalblue")
    canvas.polygon([(330, 160), (450, 160), (390, 40)], fill="seagreen")
    image.save(file, "PNG")
    return file.getvalue()
