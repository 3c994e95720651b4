"""How much longer `doctor` takes than the slowest of ten servers."""

import json
import sys
from collections.abc import Iterator

from figures import Figure
from programs import MCPLINT, Invalid, run, scratch

SERVERS = 10
TOOLS = 30
# It sleeps instead of computing, so that the figure is mcplint's and not that of ten programs on a few cores.
SERVER = """
import json, sys, time
time.sleep(float(sys.argv[1]))
schema = {"type": "object", "properties": {"title": {"type": "string", "description": "The note's title."}}}
tools = [{"name": name, "description": "Finds a note. " * 20, "inputSchema": schema} for name in sys.argv[2:]]
info = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = info if request["method"] == "initialize" else {"tools": tools}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def entry(number: int) -> dict[str, object]:
    tools = [f"find_{number}_{tool}" for tool in range(TOOLS)]
    return {"command": sys.executable, "args": ["server.py", str(1 + number / SERVERS), *tools]}


def diagnosing() -> Iterator[Figure]:
    with scratch() as folder:
        (folder / "server.py").write_text(SERVER, encoding="utf-8")
        servers = {f"server{number}": entry(number) for number in range(SERVERS)}
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
        done = run(["env", f"HOME={folder}", MCPLINT, "doctor", ".mcp.json", "--format", "json"], folder)
    outcomes = json.loads(done.output)["outcomes"] if done.status == 0 else []
    if [outcome["listed"].get("tools") for outcome in outcomes] != [TOOLS] * SERVERS:
        raise Invalid(f"`doctor` did not list every server's tools, and exited with {done.status}")
    slowest = max(outcome["opened"]["milliseconds"] for outcome in outcomes) / 1000
    basis = f"{done.seconds:.2f} s in all; the slowest started in {slowest:.2f} s"
    yield Figure("`doctor` of ten servers, beyond the slowest", done.seconds - slowest, " s", basis, at_most=2)
