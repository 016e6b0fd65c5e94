"""Extraction strategies for models under 2B parameters."""
