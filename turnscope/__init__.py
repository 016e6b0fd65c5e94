"""The engine: models, runs, tools, extraction and comparison, with no interface of its own."""
