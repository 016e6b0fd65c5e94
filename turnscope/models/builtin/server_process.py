"""The child process that runs llama.cpp's server."""

import sys
import threading
from pathlib import Path
from typing import Any

# Lazy, so that ParentConnection redirects the standard streams before the native library loads.
lazy import xllamacpp  # type: ignore[import-untyped]

from turnscope.models.builtin.catalog import EMBEDDING_MODEL, BuiltinModel, get_model
from turnscope.models.builtin.subprocess_ipc import ParentConnection


def build_server_params(model: BuiltinModel, api_key: str, template_path: str | None) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path = str(model.path)
    if model.projector_path:
        params.mmproj.path = str(model.projector_path)
    params.model_alias = {model.name}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [api_key]
    params.cors_origins = ""
    params.cors_credentials = False
    params.ui = False
    params.offline = True
    params.verbosity = 1  # Errors only.
    params.n_ctx = model.context_size
    params.ctx_shift = False
    params.n_parallel = 1
    params.cache_ram_mib = 1024
    params.cpuparams.poll = params.cpuparams_batch.poll = 0
    if sys.platform != "darwin":  # Only the Mac's wheel uses a GPU. On a CPU, flash attention slows every token.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if model == EMBEDDING_MODEL:
        params.embedding = True
    else:
        params.n_batch = params.n_ubatch = 128  # The server notices a closed connection only between batches.
    if template_path:
        params.chat_template = Path(template_path).read_text(encoding="utf-8")
    if model.sampling_defaults:
        params.sampling.temp, params.sampling.top_p = model.sampling_defaults
    return params


def main() -> None:
    parent = ParentConnection()
    model = get_model(parent.arguments["name"])
    server = xllamacpp.Server(build_server_params(model, parent.arguments["api_key"], parent.arguments["template"]))
    parent.send_message(url=server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    main()
