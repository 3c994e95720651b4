"""How long `probe` and `exam` keep their user waiting."""

import json
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from programs import HOST, MCPLINT, Invalid, free_port, run, scratch, serving

PROJECT = Path(__file__).resolve().parents[2]
SERVER = [str(PROJECT / "target/peers/python2/bin/python"), str(PROJECT / "examples/python/server.py")]


def exercising() -> Iterator[Figure]:
    port = free_port()
    with scratch() as folder, serving([*SERVER, str(port)], port, folder):
        probed = run([MCPLINT, "probe", f"http://{HOST}:{port}/mcp", "--format", "json"], folder)
        examined = run([MCPLINT, "exam", "--format", "json", "--", "true"], folder)
    if not probed.output or not examined.output:
        raise Invalid(f"a report is missing; `probe` exited with {probed.status} and `exam` with {examined.status}")
    basis = f"{json.loads(probed.output)['summary']['exchanges']} exchanges"
    yield Figure("`probe` of the Python SDK's server in `examples/`", probed.seconds, " s", basis, at_most=10)
    yield Figure("`exam` of a command that does nothing", examined.seconds, " s", at_most=30)
