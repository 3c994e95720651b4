"""How long `probe` and `exam` keep their user waiting."""

import json
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from programs import HOST, MCPLINT, Invalid, free_port, run, scratch, serving

PROJECT = Path(__file__).resolve().parents[2]
PEERS = PROJECT / "tests/interop/peers"
EVERYTHING = PEERS / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
SERVER = ["node", "--import", str(PEERS / "loopback.mjs"), str(EVERYTHING)]
# One prints the environment, and the other fetches a URL. The default rate would hide what the probe itself costs.
PROBE = ["probe", "--rate", "2000", "--skip-tool", "get-env", "--skip-tool", "gzip-file-as-resource"]


def timed(name: str, subcommand: list[str], target: list[str], at_most: float) -> Figure:
    with scratch() as folder:
        done = run([MCPLINT, *subcommand, "--format", "json", *target], folder)
    if not done.output:
        raise Invalid(f"{name} gave no report, and exited with {done.status}")
    exchanges = json.loads(done.output)["summary"]["exchanges"]
    return Figure(name, done.seconds, " s", f"{exchanges:,} exchanges", at_most=at_most)


def exercising() -> Iterator[Figure]:
    port = free_port()
    with scratch() as folder, serving(["env", f"PORT={port}", *SERVER, "streamableHttp"], port, folder):
        yield timed("`probe` of server-everything, HTTP", PROBE, [f"http://{HOST}:{port}/mcp"], 10)
    yield timed("`probe` of server-everything, stdio", PROBE, ["--", *SERVER, "stdio"], 10)
    yield timed("`exam` of a command that does nothing", ["exam"], ["--", "true"], 30)
