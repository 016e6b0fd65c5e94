"""ASGI middleware: host and origin validation, the owner link, the session cookie and API routing."""
