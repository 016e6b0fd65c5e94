"""Runs the owner's tools, schema classes and checks in real Python, in child processes."""
