"""JSON Schema validation, normalization, and adaptation to each provider's structured output dialect."""
