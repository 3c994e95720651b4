"""A server with one tool, on Streamable HTTP or, without a port, on stdio. Usage: server.py [PORT]"""

import sys
from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("words", version="1.0.0", log_level="WARNING")


@server.tool()
async def count_words(texts: Annotated[list[str], Field(description="The texts to count")], ctx: Context) -> int:
    """Counts the words in several texts."""
    words = 0
    for done, text in enumerate(texts, start=1):
        words += len(text.split())
        await ctx.report_progress(done, len(texts))
    return words


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run("stdio")
