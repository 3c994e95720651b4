"""A server on whichever official Python SDK is installed. Its progress rises by the number in the file `step`.

Usage: counting.py streamable-http PORT, or counting.py stdio
"""

import sys
from pathlib import Path

import mcp
from mcp.types import ToolAnnotations

IS_DUAL_ERA = hasattr(mcp, "Client")
STEP = int(Path("step").read_text())
transport = sys.argv[1]
address = {"port": int(sys.argv[2])} if transport != "stdio" else {}

if IS_DUAL_ERA:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("counting", version="1.0.0", log_level="WARNING")
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("counting", log_level="WARNING", **address)


@server.tool(annotations=ToolAnnotations.model_validate({"readOnlyHint": True}))
async def search(context: Context) -> str:
    """Finds tickets, and reports its progress."""
    await context.report_progress(1, 2)
    await context.report_progress(1 + STEP, 2)
    return f"stepped by {STEP}"


server.run(transport, **(address if IS_DUAL_ERA else {}))
