"""Components of the Extract page."""
