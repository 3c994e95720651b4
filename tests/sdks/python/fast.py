"""A minimal server on FastMCP. Usage: fast.py stdio, or fast.py http PORT"""

import sys
from typing import Annotated

from fastmcp import FastMCP
from mcp.types import ToolAnnotations
from pydantic import Field

server = FastMCP("words", version="1.0.0")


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
    server.run("http", port=int(sys.argv[2]), show_banner=False)
else:
    server.run(show_banner=False)
