"""Generates code that repeats a recorded call without Turnscope, from the request body that was sent."""
