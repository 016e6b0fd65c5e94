from turnscope.extraction.config import Example
from turnscope.extraction.example_selection import MAX_EXAMPLE_CHARACTERS, MAX_SELECTED_EXAMPLES, select_examples


def create_examples(example_count):
    return [Example(text=f"Text {index}", values={"index": index}) for index in range(example_count)]


def test_only_the_latest_short_examples_are_selected():
    reviewed_examples = create_examples(MAX_SELECTED_EXAMPLES + 2)
    long_example = Example(text="x" * (MAX_EXAMPLE_CHARACTERS + 1), values={})
    assert select_examples([], [*reviewed_examples, long_example]) == reviewed_examples[2:]


def test_a_reviewed_example_replaces_a_configured_one_with_the_same_text():
    reviewed_examples = [Example(text="Text 0", values={"index": 7})]
    assert select_examples(create_examples(1), reviewed_examples) == reviewed_examples


def test_configured_examples_can_exceed_the_limit():
    configured_examples = create_examples(MAX_SELECTED_EXAMPLES + 2)
    assert select_examples(configured_examples, []) == configured_examples
