"""Tours a server with whichever official Python SDK is installed, and prints what it saw as JSON.

Usage: client.py (http|sse) URL, or client.py stdio COMMAND...
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


async def answer(_context, _params):
    return mcp.types.ElicitResult(action="accept", content={"name": "Zoë"})


@asynccontextmanager
async def connect(kind, target):
    if kind == "stdio":
        transport = mcp.stdio_client(mcp.StdioServerParameters(command=target[0], args=target[1:]))
    else:
        transport = (sse_client if kind == "sse" else streamable_http_client)(target[0])
    if hasattr(mcp, "Client"):
        mode = "legacy" if kind == "sse" else "auto"
        async with mcp.Client(transport, elicitation_callback=answer, mode=mode) as client:
            yield client
    else:
        async with transport as streams, mcp.ClientSession(*streams[:2], elicitation_callback=answer) as client:
            await client.initialize()
            yield client


async def tour(kind, target):
    progress = []

    async def on_progress(*update):
        progress.append(update)

    async with connect(kind, target) as client:

        async def call(name, arguments, **options):
            return (await client.call_tool(name, arguments, **options)).model_dump(by_alias=True)

        tools = (await client.list_tools()).tools
        resources = (await client.list_resources()).resources
        prompts = (await client.list_prompts()).prompts
        await call("trigger-long-running-operation", {"duration": 0.3, "steps": 3}, progress_callback=on_progress)
        return {
            "lists": [any(tool.name == "echo" for tool in tools), len(resources), len(prompts)],
            "echo": (await call("echo", {"message": "héllo 世界"}))["content"][0]["text"],
            "large": len((await call("echo", {"message": "x" * 300_000}))["content"][0]["text"]),
            "structured": (await call("get-structured-content", {"location": "Chicago"}))["structuredContent"],
            "elicited": "Zoë" in str((await call("trigger-elicitation-request", {}))["content"]),
            "progressed": bool(progress),
            "resource": str((await client.read_resource(resources[0].uri)).contents[0].uri),
            "prompt": (await client.get_prompt("simple-prompt")).messages[0].role,
        }


print(json.dumps(asyncio.run(tour(sys.argv[1], sys.argv[2:]))))
