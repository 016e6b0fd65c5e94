"""The error type for storage failures."""

from turnscope.errors import UserError


class StoreError(UserError):
    """The database could not be read or written."""
