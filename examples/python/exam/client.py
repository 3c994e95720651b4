"""Takes every scenario of `mcplint exam` with the official Python SDK. Usage: client.py URL"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from login import choose_auth
from mcp import Client, types
from mcp.client.session import ClientRequestContext
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import FileUrl

Step = dict[str, Any]


async def elicit(context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
    """Stands for a user who accepts the form as the program shows it, with the defaults filled in."""
    if isinstance(params, types.ElicitRequestURLParams):
        return types.ElicitResult(action="accept")
    fields = params.requested_schema["properties"]
    content = {
        name: field.get("default", True if field["type"] == "boolean" else "An answer.")
        for name, field in fields.items()
    }
    return types.ElicitResult(action="accept", content=content)


async def sample(context: ClientRequestContext, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    return types.CreateMessageResult(model="none", role="assistant", content=types.TextContent(text="A sample."))


async def list_roots(context: ClientRequestContext) -> types.ListRootsResult:
    return types.ListRootsResult(roots=[types.Root(uri=FileUrl("file:///project"))])


async def find(list_page: Callable[..., Awaitable[Any]], kind: str, name: str) -> Any:
    """The SDK gives one page at a time."""
    items, cursor = [], None
    while True:
        page = await list_page(cursor=cursor)
        items += getattr(page, kind)
        if (cursor := page.next_cursor) is None:
            return {item.name: item for item in items}[name]


async def perform(client: Client, step: Step) -> object:
    match step["method"]:
        case "tools/call":
            tool = await find(client.list_tools, "tools", step["name"])
            timeout = step["timeout_ms"] / 1000 if "timeout_ms" in step else None
            return await client.call_tool(tool.name, step.get("arguments"), timeout)
        case "resources/read":
            resource = await find(client.list_resources, "resources", step["name"])
            return await client.read_resource(resource.uri)
        case "prompts/get":
            prompt = await find(client.list_prompts, "prompts", step["name"])
            return await client.get_prompt(prompt.name, step.get("arguments"))
        case _:
            return client.instructions


async def main(url: str, given: dict[str, Any]) -> None:
    auth, connection = choose_auth(url, given), AsyncExitStack()
    client: Client

    async def connect() -> Client:
        await connection.aclose()
        client = Client(
            url,
            mode="legacy" if os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"] == "2025-11-25" else "auto",
            auth=auth,
            elicitation_callback=elicit,
            sampling_callback=sample,
            list_roots_callback=list_roots,
        )
        return await connection.enter_async_context(client)

    async def attempt(step: Step) -> object:
        """The SDK leaves it to the program to replace an expired session, and to repeat a call whose stream broke."""
        nonlocal client
        try:
            return await perform(client, step)
        except SessionNotFoundError:
            client = await connect()
        except ConnectionClosedError:
            pass
        return await perform(client, step)

    async with connection:
        client, results = await connect(), []
        for step in given["steps"]:
            try:
                results.append(await attempt(step))
            except Exception:
                logging.getLogger(__name__).exception("skipping a step")
        if given["submit"]:
            await client.call_tool("submit", {"text": str(results)})


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], json.loads(os.environ["MCP_CONFORMANCE_CONTEXT"])))
