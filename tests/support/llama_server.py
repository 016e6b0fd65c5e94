"""Runs llama.cpp's own server, from the xllamacpp build, with its default settings and without Turnscope.

LLAMA_ARG_PORT=PORT python -m tests.support.llama_server MODEL [CONTEXT_SIZE TEMPLATE]
"""

import os
import sys
import threading
from pathlib import Path

import xllamacpp

if __name__ == "__main__":
    params = xllamacpp.CommonParams()
    params.model.path, params.port = sys.argv[1], int(os.environ["LLAMA_ARG_PORT"])
    if sys.argv[2:]:
        params.n_parallel, params.n_ctx, params.chat_template = 1, int(sys.argv[2]), Path(sys.argv[3]).read_text()
    server = xllamacpp.Server(params)
    threading.Event().wait()
