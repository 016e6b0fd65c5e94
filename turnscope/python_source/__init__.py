"""Converts Python source to JSON Schema and back through the AST, without executing it."""
