"""The base class of errors that pages and commands display unchanged."""


class UserError(Exception):
    """An error that the user can fix. The message says what happened and what to do next."""
