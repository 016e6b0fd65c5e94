"""The CLI subcommands: thin wrappers around the code that the pages use."""
