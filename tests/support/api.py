"""Calls the API's routes in this process."""

import asyncio

import httpx

from stallwatch_collector.api.app import create_app
from stallwatch_collector.api.context import Context


def api(database, now_ms, tokens=None, **context):
    app = create_app(Context(database, now_ms=lambda: now_ms, **context), tokens, loopback=True)

    def request(path, method="GET", **options):
        async def call():
            transport = httpx.ASGITransport(app)
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
                return await http.request(method, path, **options)

        return asyncio.run(call())

    return request
