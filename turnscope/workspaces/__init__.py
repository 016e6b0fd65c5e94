"""Owner and visitor workspaces, quotas and tracing."""
