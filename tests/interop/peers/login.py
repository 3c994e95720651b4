"""Logs in with whichever official Python SDK is installed, calls a tool, outlives its token and calls it again.

Usage: login.py URL BROWSER...
"""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl

import mcp
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import auth

IS_DUAL_ERA = hasattr(mcp, "Client")
REDIRECT_URI = "http://127.0.0.1:1/callback"
url, *browser = sys.argv[1:]
callbacks = []

if IS_DUAL_ERA:
    from httpx2 import AsyncClient
else:
    from httpx import AsyncClient


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def open_browser(location):
    query = await asyncio.to_thread(subprocess.check_output, [*browser, REDIRECT_URI, location], text=True)
    callbacks.append(dict(parse_qsl(query.strip())))


async def await_callback():
    callback = callbacks[-1]
    return auth.AuthorizationCodeResult(**callback) if IS_DUAL_ERA else (callback["code"], callback["state"])


metadata = auth.OAuthClientMetadata(client_name="python", redirect_uris=[REDIRECT_URI], application_type="native")
provider = OAuthClientProvider(url, metadata, Storage(), open_browser, await_callback)


@asynccontextmanager
async def connect():
    async with AsyncClient(auth=provider, timeout=100) as http:
        transport = streamable_http_client(url, http_client=http)
        if IS_DUAL_ERA:
            async with mcp.Client(transport, mode="auto") as client:
                yield client
        else:
            async with transport as streams, mcp.ClientSession(*streams[:2]) as client:
                await client.initialize()
                yield client


async def main():
    async with connect() as client:
        await client.list_tools()
        before = await client.call_tool("echo", {"message": "before"})
        await client.call_tool("expire", {})
        if not IS_DUAL_ERA:
            # It refreshes by the clock alone, and answers a 401 with a new login.
            provider.context.token_expiry_time = 1
        after = await client.call_tool("echo", {"message": "after"})
    print(json.dumps({"echoes": [result.content[0].text for result in (before, after)], "logins": len(callbacks)}))


asyncio.run(main())
