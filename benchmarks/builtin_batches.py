"""Times a batch of extractions and one long generation on a built-in model, for each llama.cpp server setting.

    python -m benchmarks.builtin_batches SCHEMA ROWS [SETTING...]

ROWS is JSON Lines of {"text", "gold"}. Its first four rows are the examples, the fifth warms the server, and the next
four are timed.
"""

import json
import multiprocessing
import os
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from langchain_core.messages import convert_to_openai_messages

from turnscope.extraction import prompts
from turnscope.extraction.config import Example
from turnscope.json_schema.request_adapter import adapt_schema
from turnscope.models import structured_output
from turnscope.models.builtin import catalog, server_pool, server_process

MODEL = catalog.get_model("smollm2-1.7b")
STORY_REQUEST = {"messages": [{"role": "user", "content": "Write a long story about a lighthouse."}], "max_tokens": 100}


def keep_defaults(params, llama_cpp):
    pass


def disable_prefix_reuse(params, llama_cpp):
    params.cache_prompt = False


def use_four_slots(params, llama_cpp):
    params.n_parallel = 4


def enable_drafting(params, llama_cpp):
    params.speculative.types = [llama_cpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 3, 7


def enable_flash_attention(params, llama_cpp):
    params.flash_attn_type = llama_cpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED


def measure_setting(apply_setting, warm_up_request, batch_requests):
    import xllamacpp

    params = server_process.build_server_params(MODEL, api_key := secrets.token_hex(), str(MODEL.template))
    apply_setting(params, xllamacpp)
    server = xllamacpp.Server(params)

    def time_requests(*request_bodies):
        def send_request(body):
            url, headers = f"{server.listening_address}/v1/chat/completions", {"Authorization": f"Bearer {api_key}"}
            httpx.post(url, json=body | {"temperature": 0}, headers=headers, timeout=600).raise_for_status()

        start_time = time.perf_counter()
        with ThreadPoolExecutor(params.n_parallel) as pool:
            list(pool.map(send_request, request_bodies))
        return f"{time.perf_counter() - start_time:.1f}"

    durations = [time_requests(STORY_REQUEST), time_requests(warm_up_request), time_requests(*batch_requests)]
    print(f"| {apply_setting.__name__} | {' | '.join(durations)} |", flush=True)
    os._exit(0)


def main(schema_path, rows_path, *setting_names):
    adapted_schema = adapt_schema(json.loads(Path(schema_path).read_bytes()), "grammar")
    cases = [json.loads(line) for line in Path(rows_path).read_bytes().splitlines()]
    prefix_messages = prompts.build_prefix_messages(
        adapted_schema.schema,
        [Example(text=case["text"], values=adapted_schema.encode_example(case["gold"])) for case in cases[:4]],
    )
    warm_up_request, *batch_requests = [
        {"messages": convert_to_openai_messages([*prefix_messages, prompts.build_document_message(case["text"])])}
        | structured_output.build_options("json_schema", adapted_schema.schema)
        for case in cases[4:9]
    ]
    os.environ.update(server_pool.THREAD_ENVIRONMENT)
    print("| Setting | Story, s | First text, s | Next four, s |\n|---|---|---|---|", flush=True)
    for apply_setting in (keep_defaults, disable_prefix_reuse, use_four_slots, enable_drafting, enable_flash_attention):
        if not setting_names or apply_setting.__name__ in setting_names:
            process = multiprocessing.get_context("spawn").Process(
                target=measure_setting, args=(apply_setting, warm_up_request, batch_requests)
            )
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
