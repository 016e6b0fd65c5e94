"""Components of the Tools page."""
