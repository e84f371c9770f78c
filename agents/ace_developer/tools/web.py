"""HTTP requests, and web search."""

import asyncio
import ipaddress
import os
from collections.abc import Callable
from typing import Any

import httpx

from ace_agent.base.text import clip, storable

_SECONDS = 30
_RESULTS = 5


class WebTools:
    def __init__(self, output_chars: int) -> None:
        self._limit = output_chars
        search = [self.web_search] if os.environ.get("TAVILY_API_KEY") else []
        self.tools: list[Callable[..., Any]] = [self.http_request, *search]

    async def http_request(
        self, url: str, method: str = "GET", body: str = "", headers: list[str] | None = None
    ) -> dict[str, Any]:
        """Send an HTTP request. Each header is "Name: value". A redirect is not followed."""
        split = (line.partition(":") for line in headers or [])
        named = [(name.strip(), value.strip()) for name, _, value in split]
        async with (
            asyncio.timeout(_SECONDS),
            _client(url) as client,
            client.stream(method, url, content=body or None, headers=named) as response,
        ):
            text = ""
            async for chunk in response.aiter_text():
                text += chunk
                if len(text) > self._limit:
                    text = text[: self._limit] + "\n[cut short]"
                    break
        shown = {k: v for k, v in response.headers.items() if k in ("content-type", "location")}
        result = {"status_code": response.status_code, "headers": shown, "body": storable(text)}
        return result | ({"error": response.reason_phrase or "Failed"} if response.is_error else {})

    async def web_search(self, query: str) -> dict[str, Any]:
        """Search the web."""
        url = os.environ.get("TAVILY_BASE_URL", "https://api.tavily.com").rstrip("/") + "/search"
        async with _client(url) as client:
            response = await client.post(
                url,
                json={"query": query, "max_results": _RESULTS},
                headers={"Authorization": f"Bearer {os.environ['TAVILY_API_KEY'].strip()}"},
            )
        if response.is_error:
            return {"error": f"Tavily answered {response.status_code} {response.reason_phrase}."}
        found, room = response.json()["results"][:_RESULTS], self._limit // _RESULTS
        fields = ("title", "url", "content")
        return {"results": [{f: clip(str(r.get(f, "")), room) for f in fields} for r in found]}


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def _client(url: str) -> httpx.AsyncClient:
    # A proxy from the environment cannot reach this machine's servers.
    return httpx.AsyncClient(timeout=_SECONDS, trust_env=not is_loopback(httpx.URL(url)))
