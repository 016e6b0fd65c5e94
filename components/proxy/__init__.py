"""The Tools page's controls for a user's own program."""
