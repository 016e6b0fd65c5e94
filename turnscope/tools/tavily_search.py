"""Web search through Tavily."""

import asyncio
import json

from turnscope.errors import UserError
from turnscope.models import http_client
from turnscope.tools.tool import CallContext, Tool, ToolArguments, ToolError, ToolOutput

TAVILY_BASE_URL = "https://api.tavily.com"
MAX_RESULTS = 3
TIMEOUT_SECONDS = 20.0

_SEARCH_PARAMETERS_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What to search for."}},
    "required": ["query"],
}


def create_search_tool(api_key: str, base_url: str = TAVILY_BASE_URL) -> Tool:
    """Return a search tool that sends `api_key` to `base_url`. Its artifact is the full response."""
    headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}

    async def run_tool(args: ToolArguments, _context: CallContext) -> ToolOutput:
        body = json.dumps(args | {"max_results": MAX_RESULTS})
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                http_client.open_request(f"{base_url}/search", headers, body) as response,
            ):
                response_text = http_client.mask_key(await response.text(errors="replace"), api_key)
        except TimeoutError:
            raise ToolError("The search took too long.", f"Timed out after {TIMEOUT_SECONDS:g} seconds.") from None
        except UserError as error:
            detail = f"Tavily could not be reached ({type(error).__name__}). Check the network and HTTPS_PROXY."
            raise ToolError("The search failed.", detail) from None
        if response.status != 200:
            raise ToolError(
                "The search failed.", f"Tavily responded with HTTP {response.status}: {response_text[:1000]}"
            )
        search_response = json.loads(response_text)
        pages = [{key: page.get(key) for key in ("title", "url", "content")} for page in search_response["results"]]
        return ToolOutput(pages or "The search found nothing. Try other words.", artifact=search_response)

    return Tool(
        "tavily_search", "Search the web for current information.", _SEARCH_PARAMETERS_SCHEMA, "builtin", run_tool
    )
