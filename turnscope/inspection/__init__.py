"""Request diffs, anonymization and code generation for the inspector."""
