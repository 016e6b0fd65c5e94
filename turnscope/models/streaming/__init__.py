"""Protocol-independent parsing of streamed responses."""
