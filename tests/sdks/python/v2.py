"""A minimal server on version 2 of the Python SDK. Usage: v2.py stdio, or v2.py http PORT"""

import sys
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("words", version="1.0.0", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
def count_words(text: Annotated[str, Field(description="The text to count")]) -> int:
    """Counts the words in a text."""
    return len(text.split())


@server.resource("words://about", mime_type="text/plain")
def about() -> str:
    """What a word is."""
    return "Spaces separate words."


@server.prompt()
def shorten(text: Annotated[str, Field(description="The text to shorten")]) -> str:
    """Asks for a shorter text."""
    return f"Shorten this: {text}"


if sys.argv[1] == "http":
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()
