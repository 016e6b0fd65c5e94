"""The built-in provider: downloads models and manages local llama.cpp server processes."""
