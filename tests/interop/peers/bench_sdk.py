"""Every server scenario of `mcplint bench` at once, on version 2 of the Python SDK. Usage: bench_sdk.py PORT"""

import asyncio
import os
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("bench", version="1.0.0", instructions=os.environ["NOTE"], log_level="WARNING")
memory = {}


class Size(BaseModel):
    length: int


class Word(BaseModel):
    word: str


@server.tool()
def divide(a: int, b: int) -> str:
    """Divides, and rounds down."""
    if b == 0:
        raise ToolError("b must not be 0")
    return str(a // b)


@server.tool()
def measure(text: str) -> Size:
    """Counts characters."""
    return Size(length=len(text))


@server.tool()
def reverse(text: str) -> str:
    """Turns a text around."""
    return text[::-1]


@server.tool()
async def work(label: str, ctx: Context) -> str:
    """Works in three steps."""
    for step in range(3):
        await asyncio.sleep(0.05)
        await ctx.report_progress(step + 1, 3)
    return label


@server.tool()
def remember(value: str, ctx: Context) -> str:
    """Keeps a value for this client."""
    memory[ctx.headers.get("mcp-session-id")] = value
    return "Kept"


@server.tool()
def recall(ctx: Context) -> str:
    """Returns this client's value."""
    return memory.get(ctx.headers.get("mcp-session-id"), "")


@server.tool()
def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Returns the region."""
    return region


def first_word() -> Elicit[Word]:
    return Elicit("A word, please", Word)


def second_word(first: Annotated[Word, Resolve(first_word)]) -> Elicit[Word]:
    return Elicit(f"A word to follow {first.word}, please", Word)


@server.tool()
def join(first: Annotated[Word, Resolve(first_word)], second: Annotated[Word, Resolve(second_word)]) -> str:
    """Asks for two words."""
    return f"{first.word} {second.word}"


@server.tool()
def greet(name: Annotated[Word, Resolve(first_word)]) -> str:
    """Asks for a name."""
    return f"Hello, {name.word}!"


@server.resource("note://today")
def note() -> str:
    """Today's note."""
    return os.environ["NOTE"]


@server.resource("echo://{word}")
def echo(word: str) -> str:
    """The word itself."""
    return word


@server.prompt()
def greeting(name: str) -> str:
    """Greets."""
    return f"Hello, {name}!"


server.run("streamable-http", port=int(sys.argv[1]))
