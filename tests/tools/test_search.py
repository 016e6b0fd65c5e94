import asyncio

from aiohttp import web
from aiohttp.test_utils import TestServer

from turnscope.event_loop import run_blocking
from turnscope.tools import tavily_search
from turnscope.tools.execution import execute_tool_call

SEARCH_RESULT = {"title": "Oslo", "url": "https://weather.example", "content": "Snow", "score": 0.9}


async def handle_search(request):
    query = (await request.json())["query"]
    if request.headers["Authorization"] != "Bearer valid-key":
        return web.json_response({"detail": {"error": f"Revoked: {request.headers['Authorization']}"}}, status=401)
    if query == "slow":
        await asyncio.Future()
    return web.json_response({"results": [SEARCH_RESULT] if query == "oslo" else []})


def execute_search(query, api_key="valid-key"):
    async def serve_and_search():
        app = web.Application()
        app.router.add_post("/search", handle_search)
        async with TestServer(app, host="127.0.0.1") as server:
            tool = tavily_search.create_search_tool(api_key, f"http://127.0.0.1:{server.port}")
            return await execute_tool_call([tool], tool.name, {"query": query})

    return run_blocking(serve_and_search())


def test_content_has_the_pages_and_artifact_has_the_full_response():
    result = execute_search("oslo")
    assert "Snow" in result.content
    assert "score" not in result.content
    assert result.artifact == {"results": [SEARCH_RESULT]}


def test_empty_result_is_not_an_error():
    result = execute_search("nothing")
    assert (result.is_error, result.content) == (False, "The search found nothing. Try other words.")


def test_rejected_api_key_is_redacted_from_the_error():
    result = execute_search("oslo", api_key="revoked-key")
    assert result.is_error
    assert "401" in result.detail
    assert "Revoked" in result.detail
    assert "revoked-key" not in repr(result)


def test_search_uses_the_configured_proxy(monkeypatch):
    async def search_through_proxy():
        app = web.Application()
        app.router.add_post("/search", handle_search)
        async with TestServer(app, host="127.0.0.1") as proxy:
            monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
            tool = tavily_search.create_search_tool("valid-key", "http://search.invalid")
            return await execute_tool_call([tool], tool.name, {"query": "oslo"})

    assert "Snow" in run_blocking(search_through_proxy()).content


def test_slow_search_times_out(monkeypatch):
    monkeypatch.setattr(tavily_search, "TIMEOUT_SECONDS", 0.1)
    assert "too long" in execute_search("slow").content
