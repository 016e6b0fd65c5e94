"""The Chunks tab: the response's chunk boundaries, their arrival times, and the message that they form."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate, groupby, pairwise
from statistics import median

import streamlit as st

from components.inspector.messages_tab import build_constructor_call, get_reply_message
from components.inspector.widgets import paginate_items, show_download_button, show_text
from components.messages import format_json
from turnscope import formatting
from turnscope.inspection.snippets.source_formatter import format_value
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import Chunk, ModelStep

CHUNKS_PER_PAGE = 1_500
MAX_CHUNK_CHARACTERS = 5_000
MAX_PLOT_POINTS = 400
PREVIEW_CHUNK_COUNT = 3
CHANNEL_LABELS = {"reasoning": "Reasoning", "text": "Text", "call": "Tool arguments"}
CHANNEL_COLORS = ["#808495", "#9a5dff", "#e2660c"]


def show_chunks_tab(step: ModelStep) -> None:
    if not (chunks := list(step.chunks)):
        st.caption("No text has arrived. The Wire tab shows what the server sent.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(_format_summary(step, chunks), width="stretch")
        show_download_button("Download all", "chunks.json", lambda: format_json([chunk._asdict() for chunk in chunks]))
    st.html(_format_chunks_html(chunks[paginate_items(len(chunks), CHUNKS_PER_PAGE, "chunks")]))
    plot_column, concatenation_column = st.columns(2)
    with plot_column:
        st.caption("When they arrived")
        _show_arrival_plot(chunks)
    with concatenation_column:
        st.caption("What they add up to")
        show_text(_format_chunk_concatenation(step, chunks), "python")


def _format_summary(step: ModelStep, chunks: Sequence[Chunk]) -> str:
    if not step.body.get("stream"):
        return f"Not streamed: the whole reply came after {formatting.format_duration(chunks[-1].elapsed_seconds)}."
    if not (
        intervals := [
            chunk.elapsed_seconds - previous_chunk.elapsed_seconds for previous_chunk, chunk in pairwise(chunks)
        ]
    ):
        return f"One chunk, after {formatting.format_duration(chunks[0].elapsed_seconds)}."
    return (
        f"{len(chunks):,} chunks, the first after {formatting.format_duration(chunks[0].elapsed_seconds)}. "
        f"The median interval was {formatting.format_duration(median(intervals))}, "
        f"and the longest {formatting.format_duration(max(intervals))}."
    )


def _format_chunks_html(chunks: Sequence[Chunk]) -> str:
    html_blocks = []
    for channel, channel_chunks in groupby(chunks, lambda chunk: chunk.channel):
        spans_html = "".join(
            f'<span title="{formatting.format_duration(chunk.elapsed_seconds)}">{_format_chunk_text(chunk)}</span>'
            for chunk in channel_chunks
        )
        html_blocks.append(f'<small>{CHANNEL_LABELS[channel]}</small><p class="{channel}">{spans_html}</p>')
    return f'<div class="chunks" tabindex="0">{"".join(html_blocks)}</div>'


def _format_chunk_text(chunk: Chunk) -> str:
    omitted_count = len(chunk.text) - MAX_CHUNK_CHARACTERS
    # Newlines become entities, because st.html dedents its input.
    escaped_text = escape(replace_surrogates(chunk.text[:MAX_CHUNK_CHARACTERS])).replace("\n", "↵&#10;")
    return escaped_text + (f"<em> and {omitted_count:,} more characters</em>" if omitted_count > 0 else "")


def _show_arrival_plot(chunks: Sequence[Chunk]) -> None:
    cumulative_lengths = accumulate(len(chunk.text) for chunk in chunks)
    points = [
        {"seconds": chunk.elapsed_seconds, "characters": character_count, "channel": CHANNEL_LABELS[chunk.channel]}
        for chunk, character_count in zip(chunks, cumulative_lengths, strict=True)
    ]
    points = points[:: -(len(points) // MAX_PLOT_POINTS + 1)][::-1]
    colors_by_channel = dict(zip(CHANNEL_LABELS.values(), CHANNEL_COLORS, strict=True))
    used_channels = list(dict.fromkeys(str(point["channel"]) for point in points))
    color_scale = {"domain": used_channels, "range": [colors_by_channel[name] for name in used_channels]}
    chart_spec = {
        "mark": {"type": "line", "interpolate": "step-after", "point": {"size": 18}, "tooltip": True},
        "encoding": {
            "x": {"field": "seconds", "type": "quantitative", "title": "Seconds", "scale": {"zero": True}},
            "y": {"field": "characters", "type": "quantitative", "title": "Characters so far"},
            "color": {"field": "channel", "title": None, "scale": color_scale, "legend": {"orient": "top"}},
        },
    }
    st.vega_lite_chart(points, chart_spec, height=300, alt="Characters received against seconds since the request")


def _format_chunk_concatenation(step: ModelStep, chunks: Sequence[Chunk]) -> str:
    chunk_expressions = [
        format_value(chunk.text[:200]) if step.is_completion else _format_chunk_constructor(chunk)
        for chunk in chunks[:PREVIEW_CHUNK_COUNT]
    ]
    if (omitted_count := len(chunks) - PREVIEW_CHUNK_COUNT) > 0:
        chunk_expressions.append(f"...  # {omitted_count:,} more")
    if step.is_completion:
        result_source = f"# As one string:\n{format_value(step.text)}"
    else:
        result_source = f"# As a finished message:\n{format_value(build_constructor_call(get_reply_message(step)))}"
    return "  " + "\n+ ".join(chunk_expressions) + f"\n\n{result_source}"


def _format_chunk_constructor(chunk: Chunk) -> str:
    text_literal = format_value(chunk.text[:200])
    if chunk.channel == "reasoning":
        return f'AIMessageChunk("", additional_kwargs={{"reasoning_content": {text_literal}}})'
    if chunk.channel == "call":
        return f'AIMessageChunk("", tool_call_chunks=[{{"args": {text_literal}, ...}}])'
    return f"AIMessageChunk({text_literal})"
