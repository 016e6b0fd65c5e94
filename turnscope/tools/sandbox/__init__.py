"""Sandboxed execution of pasted Python tools."""
