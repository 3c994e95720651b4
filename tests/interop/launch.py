"""Starts the official SDKs' clients and servers, which `.ci/install-peers` installs."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).resolve().parent / "peers"
ENVIRONMENTS = ROOT / "target" / "peers"
MCPLINT = str(Path(os.environ.get("MCPLINT", ROOT / "target" / "debug" / "mcplint")).resolve())
EVERYTHING = PEERS / "node_modules" / "@modelcontextprotocol" / "server-everything" / "dist" / "index.js"
PATIENCE = 120

os.environ["MCPLINT_NO_CONFIG"] = "1"


def python(major):
    return str(ENVIRONMENTS / f"python{major}" / "bin" / "python")


def client_command(name):
    """`name` is a language and a major version, such as ts2 or py1."""
    if name.startswith("ts"):
        return ["node", str(PEERS / "client.mjs"), name[2]]
    return [python(name[2]), str(PEERS / "client.py")]


def server_command(name, transport, port=0):
    if name == "everything":
        mode = {"http": "streamableHttp"}.get(transport, transport)
        return ["node", "--import", str(PEERS / "loopback.mjs"), str(EVERYTHING), mode]
    return [python(name[2]), str(PEERS / "server.py"), {"http": "streamable-http"}.get(transport, transport), str(port)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    """Runs a server until the block ends, which begins once its port accepts connections."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options)
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            assert process.poll() is None and time.monotonic() < deadline, f"{command} did not start"
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                break
            except OSError:
                time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def serving(name, transport):
    port = free_port()
    with listening(server_command(name, transport, port), port, env=os.environ | {"PORT": str(port)}):
        yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
        **options,
    )


def tour_of(process):
    """What a client printed, among whatever else shared its stdout."""
    tours = [line for line in process.stdout.splitlines() if line.startswith('{"lists"')]
    assert tours, process.stdout + process.stderr
    return json.loads(tours[0])


def lint(capture):
    return json.loads(run(MCPLINT, "lint", capture, "--format", "json").stdout)


def errors_of(report):
    return [
        (found["rule"], found["side"], found["message"]) for found in report["findings"] if found["level"] == "must"
    ]
