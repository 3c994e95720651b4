"""A server on whichever official Python SDK is installed, with the tools that the tours call.

The names are those of server-everything. Usage: server.py (streamable-http|sse) PORT, or server.py stdio
"""

import asyncio
import sys
from typing import Annotated

import mcp
from pydantic import BaseModel

IS_DUAL_ERA = hasattr(mcp, "Client")
transport = sys.argv[1]
address = {"port": int(sys.argv[2])} if transport != "stdio" else {}

if IS_DUAL_ERA:
    from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve

    server = MCPServer("python-2", version="1.0.0", log_level="WARNING")
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("python-1", log_level="WARNING", **address)


class Weather(BaseModel):
    temperature: float
    conditions: str


class Person(BaseModel):
    name: str


@server.tool()
def echo(message: str) -> str:
    """Repeats a message."""
    return f"Echo: {message}"


@server.tool(name="get-structured-content")
def weather(location: str) -> Weather:
    """Reports the weather."""
    return Weather(temperature=21.5, conditions=f"Clear in {location}")


@server.tool(name="trigger-long-running-operation")
async def work(duration: float, steps: int, ctx: Context) -> str:
    """Reports progress."""
    for step in range(steps):
        await ctx.report_progress(step + 1, steps)
        await asyncio.sleep(duration / steps)
    return "Done"


if IS_DUAL_ERA:

    def ask() -> Elicit[Person]:
        return Elicit("Who are you?", Person)

    @server.tool(name="trigger-elicitation-request")
    def greet(person: Annotated[Person, Resolve(ask)]) -> str:
        """Asks for a name."""
        return f"Hello, {person.name}"

else:

    @server.tool(name="trigger-elicitation-request")
    async def greet(ctx: Context) -> str:
        """Asks for a name."""
        return f"Hello, {(await ctx.elicit('Who are you?', Person)).data.name}"


@server.resource("notes://welcome")
def welcome() -> str:
    """A note."""
    return "Welcome"


@server.prompt(name="simple-prompt")
def simple_prompt() -> str:
    """A prompt without arguments."""
    return "Say hello"


server.run(transport, **(address if IS_DUAL_ERA else {}))
