"""Stands for your own tests, which find the server in MCP_URL."""

import asyncio
import os

from mcp import Client


async def on_progress(progress: float, total: float | None, message: str | None) -> None:
    print(f"counted {progress} of {total}")


async def main() -> None:
    async with Client(os.environ["MCP_URL"]) as client:
        await client.list_tools()
        result = await client.call_tool("count_words", {"texts": ["one two", "three"]}, progress_callback=on_progress)
        assert result.structured_content == {"result": 3}


if __name__ == "__main__":
    asyncio.run(main())
