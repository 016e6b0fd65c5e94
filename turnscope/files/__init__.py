"""File input and output for every feature."""
