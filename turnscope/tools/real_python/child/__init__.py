"""The program of a child process. It runs in the user's interpreter, so it needs Python 3.10 and no Turnscope."""
