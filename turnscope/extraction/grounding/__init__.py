"""Locating extracted values in the source text."""
