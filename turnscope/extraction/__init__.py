"""The Extract feature: structured values from documents, validated and located in the source text."""
