"""The typed form of an extraction run's `data`."""

from typing import Any

from pydantic import BaseModel, Field

from turnscope.base_model import map_stored_keys
from turnscope.extraction.grounding.number_parser import Span
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.status import TerminalStatus


class FailedChunk(BaseModel):
    span: Span
    status: TerminalStatus
    error: str


class ChunkResult(BaseModel):
    """The value extracted from the chunk at `span`."""

    value: Any
    span: Span


class ChunkCheckpoint(BaseModel):
    """The chunk results that a retry reuses, and the spans that it extracts again."""

    results: list[ChunkResult] = Field(default_factory=list)
    overlap_results: list[ChunkResult] = Field(default_factory=list)
    pending_spans: list[Span] = Field(default_factory=list)


class ExtractionResult(BaseModel):
    """The values extracted from one document. JSON Pointers refer to `values`, and spans to the document's text."""

    model_config = map_stored_keys(chunk_count="parts", failed_chunks="failed_parts")

    values: Any = None
    spans: dict[str, Span] = Field(default_factory=dict)
    unsupported: list[str] = Field(default_factory=list)  # pointers of the values that do not occur in the text
    conflicts: dict[str, list[Any]] = Field(default_factory=dict)  # the chunks' differing values, the selected first
    chunk_count: int = 1
    failed_chunks: list[FailedChunk] = Field(default_factory=list)
    method: StructuredOutputMethod | None = None
    checkpoint: ChunkCheckpoint | None = Field(default=None, exclude_if=lambda checkpoint: checkpoint is None)
