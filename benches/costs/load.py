"""HTTP traffic: nginx answers from a can, wrk makes the load, and one socket takes the latency."""

import itertools
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from programs import HOST, Invalid, Server, nginx, scratch
from traffic import ID, STATELESS, Call, numbered

CONNECTIONS = 32
TOKEN = "mcp_at_7Hq2LxV9rT4kW8zN1cB6yF3dJ5sG0aPeUoMi"
NGINX_PIECE = 900  # Characters, since nginx takes no string over 4 KB.

_id_blocks = itertools.count(0, 2_000_000)


@dataclass(frozen=True)
class Exchange:
    """The upstream finds its answer by `key`, and the id for it in another header."""

    key: str
    call: Call
    as_event: bool = False
    # It has a header that keeps it off mcplint's fast path.
    is_unusual: bool = False

    def request(self) -> str:
        body = self.call.request()
        headers = {
            "Host": HOST,
            "User-Agent": "bench-client/2.4.0",
            "Authorization": f"Bearer {TOKEN}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Content-Length": len(body.encode()),
            "X-Answer": self.key,
            "X-Id": ID,
        }
        if self.call.revision == STATELESS:
            headers |= {"MCP-Protocol-Version": STATELESS, "Mcp-Method": self.call.method}
        if self.call.method == "tools/call":
            headers["Mcp-Name"] = self.call.params["name"]
        if self.is_unusual:
            headers["TE"] = "trailers"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}"

    def answer(self) -> str:
        return f"event: message\ndata: {self.call.response()}\n\n" if self.as_event else self.call.response()


@contextmanager
def upstream(exchanges: list[Exchange]) -> Iterator[Server]:
    pieces, bodies, types, sessions = list[str](), "", "", ""

    def variable(text: str) -> str:
        text = text.replace("\\", "\\\\").replace("$", "${dollar}").replace(ID, "${http_x_id}")
        pieces.append(f"map '' $p{len(pieces)} {{ default '{text}'; }}")
        return f"$p{len(pieces) - 1}"

    for exchange in exchanges:
        parts = re.findall(f"(?:{ID}|.){{1,{NGINX_PIECE}}}", exchange.answer(), re.DOTALL)
        variables = [variable(part) for part in parts]
        groups = ["".join(variables[at : at + 100]) for at in range(0, len(variables), 100)]
        for group in groups:
            pieces.append(f"map '' $p{len(pieces)} {{ default '{group}'; }}")
        whole = "".join(f"$p{number}" for number in range(len(pieces) - len(groups), len(pieces)))
        bodies += f"{exchange.key} '{whole}';\n"
        types += f"{exchange.key} text/event-stream;" if exchange.as_event else ""
        sessions += f"{exchange.key} $request_id;" if exchange.call.method == "initialize" else ""
    maps = [
        "variables_hash_max_size 32768; geo $dollar { default '$'; }",
        *pieces,
        f"map $http_x_answer $answer {{ {bodies} }}",
        f"map $http_x_answer $media {{ default application/json; {types} }}",
        "map $media $buffering { text/event-stream no; }",
        f"map $http_x_answer $session {{ {sessions} }}",
    ]
    headers = ["Content-Type $media", "Mcp-Session-Id $session", "X-Accel-Buffering $buffering"]
    reply = "default_type '';" + "".join(f"add_header {header};" for header in headers) + "return 200 $answer;"
    with nginx("\n".join(maps), reply) as started:
        yield started


def flood(port: int, exchanges: list[Exchange], seconds: float, most_a_second: int | None = None) -> int:
    """Sends the requests in turn on every connection, and returns how many were answered."""
    with scratch() as folder:
        requests = folder / "requests"
        requests.write_bytes(b"".join(exchange.request().encode() + b"\0" for exchange in exchanges))
        script, first_id = Path(__file__).with_name("requests.lua"), numbered(ID, next(_id_blocks))
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d1h", "--timeout", "60s", "-s", str(script)]
        command += [f"http://{HOST}:{port}", "--", str(requests), ID, first_id]
        command.append(str(1000 * CONNECTIONS // most_a_second if most_a_second else 0))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            with suppress(subprocess.TimeoutExpired):
                wrk.wait(seconds)
            wrk.send_signal(signal.SIGINT)
            output = wrk.communicate()[0]
    answered = re.search(r"(\d+) requests in", output)
    if not answered or answered[1] == "0" or "errors" in output or "Non-2xx" in output:
        raise Invalid(f"requests failed: {output}")
    return int(answered[1])


def round_trips(port: int, exchanges: list[Exchange], count: int) -> list[float]:
    """The seconds that each takes when sent alone. Every answer is compared with what the upstream sent."""
    texts = itertools.cycle([(exchange.request(), exchange.answer()) for exchange in exchanges])
    first_id, times = next(_id_blocks), []
    with socket.create_connection((HOST, port)) as connection, connection.makefile("rb") as incoming:
        for number, (request, answer) in zip(range(first_id, first_id + count), texts):
            sent = numbered(request, number).encode()
            start = time.perf_counter()
            connection.sendall(sent)
            body = read_message(incoming)
            times.append(time.perf_counter() - start)
            if body != numbered(answer, number).encode():
                raise Invalid(f"a wrong answer came back: {body[:200]!r}")
    return times


def read_message(incoming: BinaryIO) -> bytes:
    """The body of an HTTP message, if it states a length."""
    length = 0
    while (line := incoming.readline()).strip():
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
    return incoming.read(length)
