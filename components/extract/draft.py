"""The inputs of the next extraction. They are stored outside the widgets, which lose their state when hidden."""

import itertools
import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from schemas import load_example_schemas
from turnscope.errors import UserError
from turnscope.extraction.config import Example, ExtractionConfig, MethodChoice
from turnscope.extraction.documents import Document, read_documents
from turnscope.extraction.example_selection import migrate_examples
from turnscope.extraction.schema_changes import find_renames
from turnscope.extraction.uploads import Upload
from turnscope.json_values import JsonSchema
from turnscope.python_source.field_rows import FieldRow, convert_rows_to_schema
from turnscope.python_source.schema_parser import AmbiguousSchemaError, parse_schema

DEFAULT_SCHEMA_NAME = "contact"
SPLIT_PATTERNS = {"One document": None, "One per paragraph": r"\n\s*\n", "One per line": r"\n"}


@dataclass(frozen=True)
class SchemaDraft:
    """A schema being edited, as source text or as field editor rows. Either may be invalid."""

    source: str = ""
    rows: tuple[FieldRow, ...] | None = None
    title_and_description: tuple[str, str] = ("", "")  # schema metadata, which `rows` cannot represent
    origin: str | None = None  # its option in the schema picker; None once edited

    @cached_property
    def _parse_result(self) -> JsonSchema | UserError:
        try:
            if self.rows is None:
                return parse_schema(self.source)
            return convert_rows_to_schema(self.rows, *self.title_and_description)
        except UserError as error:
            return error

    @property
    def error_message(self) -> str | None:
        return str(self._parse_result) if isinstance(self._parse_result, UserError) else None

    @property
    def candidate_names(self) -> list[str]:
        """The schemas to choose from, if the source defines several."""
        return self._parse_result.names if isinstance(self._parse_result, AmbiguousSchemaError) else []

    @property
    def schema(self) -> JsonSchema:
        if isinstance(self._parse_result, UserError):
            raise UserError(f"The schema is invalid. {self._parse_result}")
        return self._parse_result


@dataclass(frozen=True)
class DocumentSet:
    """The documents of a draft, with cached statistics."""

    documents: list[Document]
    are_samples: bool = False

    @cached_property
    def failed_documents(self) -> list[Document]:
        return [document for document in self.documents if document.error]

    @cached_property
    def notes(self) -> list[str]:
        return [note for document in self.documents for note in document.notes]

    @cached_property
    def readable_count(self) -> int:
        return sum(bool(document.text.strip()) for document in self.documents)

    @cached_property
    def character_count(self) -> int:
        return sum(len(document.text) for document in self.documents)


@dataclass
class ExtractionDraft:
    schema_draft: SchemaDraft
    samples: tuple[str, ...]
    unsaved_schemas: list[SchemaDraft] = field(default_factory=list)
    multiple_records: bool = False
    method: MethodChoice = "auto"
    examples: list[Example] = field(default_factory=list)
    uses_examples: bool = True
    instructions: str = ""
    previous_schema: JsonSchema | None = None  # the schema of `examples` and of the previous job's corrected rows
    rename_overrides: dict[str, str | None] = field(default_factory=dict)  # by field path in `previous_schema`
    schema_description: str = ""
    generation_run_id: str | None = None  # the run that is generating a schema

    uploads: list[Upload] = field(default_factory=list)
    reused_documents: list[Document] = field(default_factory=list)  # from an earlier extraction
    pasted_text: str = ""
    split_mode: str = next(iter(SPLIT_PATTERNS))
    text_column: str | None = None
    previous_job_id: str | None = None  # the job whose corrections the next extraction inherits
    submitted_documents: DocumentSet | None = None  # the documents that a job already contains
    _file_cache: tuple[object, list[Document]] = (None, [])  # each cache is a pair of inputs and their result
    _document_cache: tuple[object, DocumentSet] | None = None

    def build_config(self) -> ExtractionConfig:
        """Return the config, with `examples` converted to its schema. Raise UserError if the schema is invalid."""
        config = ExtractionConfig(
            json_schema=self.schema_draft.schema,
            multiple_records=self.multiple_records,
            method=self.method,
            instructions=self.instructions.strip(),
        )
        if self.previous_schema is not None:
            renames = find_renames(self.previous_schema, config.document_schema, self.rename_overrides)
            config.examples = migrate_examples(self.examples, self.previous_schema, config.document_schema, renames)
        return config

    def clear_submitted_documents(self) -> None:
        """Remove the draft's documents if a job already contains them. Documents never extracted are retained."""
        if self.submitted_documents is self.get_documents():
            self.uploads, self.reused_documents, self.pasted_text, self.previous_job_id = [], [], "", None

    def replace_schema(self, schema_draft: SchemaDraft) -> None:
        """Replace the schema, adding the current one to `unsaved_schemas` for Undo if it has unsaved edits."""
        if self.schema_draft.origin is None and self.schema_draft != schema_draft:
            self.unsaved_schemas.append(self.schema_draft)
        self.schema_draft = schema_draft

    def get_documents(self) -> DocumentSet:
        """Return the user's documents, or the samples if there are none. Files are parsed once per change."""
        if self._file_cache[0] != (file_inputs := (list(self.uploads), self.text_column)):
            self._file_cache = file_inputs, read_documents(self.uploads, self.text_column)
        inputs = (file_inputs, self.reused_documents, self.pasted_text, self.split_mode, self.samples)
        if not self._document_cache or self._document_cache[0] != inputs:
            self._document_cache = inputs, self._build_document_set()
        return self._document_cache[1]

    def _build_document_set(self) -> DocumentSet:
        split_pattern = SPLIT_PATTERNS[self.split_mode]
        texts = [
            text.strip()
            for text in (re.split(split_pattern, self.pasted_text) if split_pattern else [self.pasted_text])
        ]
        user_documents = _merge_documents(
            self.reused_documents,
            self._file_cache[1],
            create_numbered_documents("pasted", [text for text in texts if text]),
        )
        if user_documents:
            return DocumentSet(user_documents)
        return DocumentSet(create_numbered_documents("sample", list(self.samples)), are_samples=True)


def create_numbered_documents(id_prefix: str, texts: list[str]) -> list[Document]:
    return [Document(f"{id_prefix} {number}", text, f"{id_prefix} text") for number, text in enumerate(texts, 1)]


def _merge_documents(*document_groups: list[Document]) -> list[Document]:
    """Concatenate `document_groups`, appending "*" to any id that an earlier group already uses."""
    documents_by_id: dict[str, Document] = {}
    for document in itertools.chain(*document_groups):
        while document.id in documents_by_id:
            document = replace(document, id=f"{document.id}*")
        documents_by_id[document.id] = document
    return list(documents_by_id.values())


def load_example_schema(name: str) -> SchemaDraft:
    return SchemaDraft(load_example_schemas()[name].source, origin=f"example:{name}")


def create_default_draft() -> ExtractionDraft:
    samples = load_example_schemas()[DEFAULT_SCHEMA_NAME].samples
    return ExtractionDraft(load_example_schema(DEFAULT_SCHEMA_NAME), samples)
