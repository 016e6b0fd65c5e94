"""Safe, incremental Markdown rendering."""
