"""The Compare page's one-click examples."""

from dataclasses import dataclass, field
from typing import Any

from components import error_display
from components.compare import column_picker, job_actions, suite_draft
from components.examples import Example
from components.model_picker import NO_MODEL_MESSAGE
from turnscope.comparison.job_data import ComparisonJobData
from turnscope.comparison.suite import Column, SuiteSource, parse_column
from turnscope.errors import UserError


@dataclass(frozen=True)
class ExampleConfig:
    """With `variants`, the first selected model is compared with itself. Otherwise the selected columns run."""

    suite: SuiteSource
    conversation: bool = False
    variants: list[dict[str, Any]] = field(default_factory=list)


BOOKING_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "Who is booking"},
        "guests": {"type": "integer", "description": "How many people"},
        "day": {"type": "string", "description": "The day of the week"},
    },
    "required": ["name", "guests", "day"],
}
STOCK_TOOL = {
    "name": "count_stock",
    "description": "Count how many of an item are in stock.",
    "parameters": {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]},
    "result": 17,
}
SHORT_ANSWER_SETTINGS = {"temperature": 0, "max_tokens": 160}

EXAMPLES = [
    Example(
        "invoke-or-stream",
        "Waiting against streaming",
        "One model gets one prompt twice. Streamed, the first words come almost at once; invoked, nothing shows until "
        "the whole reply is written. Compare the time to the first token with the time in all.",
        ExampleConfig(
            SHORT_ANSWER_SETTINGS | {"cases": [{"prompt": "In three sentences, explain why the sea is salty."}]},
            conversation=True,
            variants=[{"label": "Streamed"}, {"label": "Invoked", "stream": False}],
        ),
    ),
    Example(
        "two-voices",
        "One model, two system messages",
        "The columns differ only in their system message. Ask a follow-up: each goes on from its own answer. "
        "Differences marks the words that changed.",
        ExampleConfig(
            SHORT_ANSWER_SETTINGS | {"cases": [{"prompt": "What is a rainbow?"}]},
            conversation=True,
            variants=[
                {"label": "For a child", "system": "Answer in two short sentences that a child of five can follow."},
                {"label": "For a physicist", "system": "Answer in two sentences, using the exact terms of optics."},
            ],
        ),
    ),
    Example(
        "three-kinds",
        "Prompts, tools and extraction",
        "A case can be a prompt, a tool loop run to its answer, or an extraction scored field by field. Click a cell "
        "to see its checks and where two runs part. With so few cases, the summary will rightly name no winner.",
        ExampleConfig(
            SHORT_ANSWER_SETTINGS
            | {
                "name": "Three kinds of case",
                "cases": [
                    {"id": "capital", "prompt": "What is the capital of Australia?", "contains": "Canberra"},
                    {
                        "id": "product",
                        "prompt": "What is 123 times 47?",
                        "tools": ["multiply"],
                        "tool_calls": [{"name": "multiply", "args": {"a": 123, "b": 47}}],
                        "pattern": "5,?781",
                    },
                    {
                        "id": "stock",
                        "prompt": "How many lanterns are in stock?",
                        "tools": [STOCK_TOOL],
                        "tool_calls": ["count_stock"],
                        "contains": "17",
                    },
                    {
                        "id": "booking",
                        "text": "This is Mira Okafor. I would like a table for 4 on Friday, please.",
                        "schema": BOOKING_SCHEMA,
                        "fields": {"name": "Mira Okafor", "guests": 4, "day": "Friday"},
                    },
                ],
            }
        ),
    ),
    Example(
        "batch",
        "A batch from one template 批量翻译",
        "One prompt with a variable makes a batch. A hosted provider takes several cases at once, while models on this "
        "machine take turns. The wait for a turn is never counted as latency.",
        ExampleConfig(
            SHORT_ANSWER_SETTINGS
            | {
                "name": "Chinese to English",
                "prompt": "Translate this sentence into English: {{中文}}",
                "cases": [
                    {"vars": {"中文": chinese}, "contains": english}
                    for chinese, english in {
                        "我喜欢猫。": "cat",
                        "请给我一杯水。": "water",
                        "今天天气很好。": "weather",
                        "这本书很有意思。": "book",
                        "火车站在哪里？": "station",
                        "谢谢你的帮助。": "thank",
                    }.items()
                ],
            }
        ),
    ),
    Example(
        "embeddings",
        "Closeness by embeddings",
        "Each answer and its expected text become vectors, and the cosine between them says how alike they are in "
        "meaning, whatever the words. The last case expects a falsehood and still scores high: closeness measures the "
        "topic, not the truth.",
        ExampleConfig(
            SHORT_ANSWER_SETTINGS
            | {
                "name": "Closeness by embeddings",
                "system": "Answer in one short sentence.",
                "cases": [
                    {"id": case_id, "prompt": prompt, "close_to": expected}
                    for case_id, prompt, expected in (
                        (
                            "other words",
                            "Why do bees visit flowers?",
                            "Bees go to blossoms to gather nectar and pollen.",
                        ),
                        ("other topic", "Why do bees visit flowers?", "The last train leaves at midnight."),
                        ("false", "Does the Earth orbit the Sun?", "No, the Sun orbits the Earth."),
                    )
                ],
            }
        ),
    ),
]


def build_job_data(example: Example[ExampleConfig], selected_columns: list[Column]) -> ComparisonJobData:
    if not selected_columns:
        raise UserError(NO_MODEL_MESSAGE)
    config = example.config
    columns = [
        parse_column(selected_columns[0].to_source() | variant) for variant in config.variants
    ] or selected_columns
    return ComparisonJobData(
        suite=config.suite, columns=columns, conversation=config.conversation, example=example.name
    )


@error_display.capture_callback_errors
def run_example(example: Example[ExampleConfig]) -> None:
    try:
        job_actions.start_and_open_comparison(
            build_job_data(example, column_picker.get_selected_columns(with_template=False))
        )
    except UserError:
        if not example.config.conversation:  # the editor shows how to get what is missing, such as a download
            suite_draft.open_in_editor(example.config.suite)
        raise
