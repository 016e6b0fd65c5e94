"""A Hypothesis strategy that mutates a valid JSON request while it keeps most of its structure."""

import copy
import json

from hypothesis import strategies as st

REQUEST_KEYS = [
    *("type", "role", "content", "text", "name", "id", "url", "detail", "source", "strict", "summary", "images"),
    *("model", "messages", "input", "system", "instructions", "previous_response_id", "stream", "stream_options"),
    *("tools", "tool_calls", "tool_choice", "function", "arguments", "parameters", "format", "response_format"),
    *("thinking", "think", "reasoning", "options", "stop", "seed", "temperature", "top_k", "max_tokens", "dimensions"),
    *("properties", "required", "items", "enum", "anyOf", "$ref", "$defs", "encoding_format"),
]
STRING_VALUES = [
    "user",
    "assistant",
    "system",
    "tool",
    "function",
    "text",
    "image",
    "image_url",
    "file",
    "object",
    "#",
    "none",
]
BOUNDARY_VALUES = [None, True, False, 0, -1, 1.5, 2**64, 10**400, "", " ", "\0", "é\n😀", "data:", "data:,", "{", "[]"]
JSON_VALUE_STRATEGY = st.recursive(
    st.sampled_from([*BOUNDARY_VALUES, *STRING_VALUES]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(REQUEST_KEYS), inner, max_size=2),
    max_leaves=3,
)


def iter_locations(value):
    """Yield the container and the key of each value inside `value`."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_locations(value[key])


@st.composite
def mutate_json(draw, original, value_strategy=JSON_VALUE_STRATEGY):
    """Return a copy of `original` in which up to three values are replaced, deleted, copied, wrapped or added."""
    document = json.loads(json.dumps(original))  # unlike deepcopy, this separates shared objects
    for _ in range(draw(st.integers(1, 3))):
        if not (locations := list(iter_locations(document))):
            break
        index_strategy = st.sampled_from(range(len(locations)))
        container, key = locations[draw(index_strategy)]
        match draw(st.sampled_from(["replace", "delete", "copy", "wrap", "add"])):
            case "replace":
                container[key] = copy.deepcopy(draw(value_strategy))
            case "delete":
                del container[key]
            case "copy":
                source_container, source_key = locations[draw(index_strategy)]
                container[key] = copy.deepcopy(source_container[source_key])
            case "wrap":
                container[key] = [container[key]]
            case "add" if isinstance(container, dict):
                container[draw(st.sampled_from(REQUEST_KEYS))] = copy.deepcopy(draw(value_strategy))
            case "add":
                container.insert(key, copy.deepcopy(draw(st.sampled_from(container))))
    return document
