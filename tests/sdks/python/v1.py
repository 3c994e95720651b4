"""A minimal server on version 1 of the Python SDK. Usage: v1.py stdio, or v1.py http PORT"""

import sys
from typing import Annotated

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations
from pydantic import Field

server = FastMCP("words", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True, openWorldHint=False))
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
    server.settings.port = int(sys.argv[2])
    server.run("streamable-http")
else:
    server.run()
