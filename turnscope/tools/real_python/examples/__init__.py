"""Tool files that the Tools page's examples run in real Python."""
