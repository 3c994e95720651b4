"""What `proxy` holds on to."""

import resource
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from math import inf

from figures import Figure
from load import Exchange, flood, read_message, round_trips, upstream
from programs import HOST, Invalid, Server, mcplint_proxy
from relaying import CALLS, LIST
from traffic import ID, META, Call, handshake, numbered, spell

# Memory counts as flat if ten times the traffic adds no more than a tenth to it.
FLAT = 1.1


def settled_memory(proxy: Server) -> int:
    proxy.cpu_seconds()
    return proxy.memory()


def growth(what: str, exchanges: list[Exchange], total: int, burst_seconds: float) -> Iterator[Figure]:
    with upstream([LIST, *exchanges]) as origin, mcplint_proxy(origin.port) as proxy:
        round_trips(proxy.port, [LIST], 1)
        requests, peaks = 0, []
        for goal in (total // 10, total):
            while requests < goal:
                requests += flood(proxy.port, exchanges, burst_seconds)
            proxy.cpu_seconds()
            peaks.append(proxy.memory("VmHWM"))
        proxy.confirm_judged(requests)
    basis = f"{peaks[1] / 1e6:.1f} MB and {peaks[0] / 1e6:.1f} MB"
    yield Figure(f"Peak memory after {total:,} {what} / a tenth", peaks[1] / peaks[0], "×", basis, at_most=FLAT)


def open_stream(number: int, is_unusual: bool, proxy: Server, listener: socket.socket, stack: ExitStack) -> None:
    """A subscription that is acknowledged, and then silent."""
    wanted = {"notifications": {"toolsListChanged": True}}
    request = Exchange("listen", Call("subscriptions/listen", wanted, {}), is_unusual=is_unusual).request()
    params = wanted | {"_meta": {META + "subscriptionId": int(numbered(ID, number))}}
    event = f"data: {spell({'jsonrpc': '2.0', 'method': 'notifications/subscriptions/acknowledged', 'params': params})}"
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nX-Accel-Buffering: no\r\nTransfer-Encoding: chunked"

    client = stack.enter_context(socket.create_connection((HOST, proxy.port)))
    client.sendall(numbered(request, number).encode())
    server = stack.enter_context(listener.accept()[0])
    with server.makefile("rb") as incoming:
        read_message(incoming)
    server.sendall(f"{head}\r\n\r\n{len(event) + 2:x}\r\n{event}\n\n\r\n".encode())
    with client.makefile("rb") as incoming:
        if not any(line.startswith(b"data:") for line in incoming):
            raise Invalid(f"stream {number} ended")


def idle_streams(wanted: int, is_unusual: bool) -> Iterator[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    total = min(wanted, (most_files - 50) // 2)  # Each has two sockets.
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((HOST, 0)))
        proxy = stack.enter_context(mcplint_proxy(listener.getsockname()[1]))
        open_stream(0, is_unusual, proxy, listener, stack)
        base = settled_memory(proxy)
        for number in range(1, total + 1):
            open_stream(number, is_unusual, proxy, listener, stack)
        each = (settled_memory(proxy) - base) / total
        proxy.confirm_judged(total)
    what, target = (" outside the fast path", inf) if is_unusual else ("", 35)
    yield Figure(f"Memory for each of {total:,} idle streams{what}", each / 1000, " KB", at_most=target)


def memory() -> Iterator[Figure]:
    yield from idle_streams(10_000, is_unusual=False)
    yield from idle_streams(10_000, is_unusual=True)
    yield from growth("calls", CALLS, 1_000_000, 2)
    yield from growth("abandoned sessions", [Exchange("open", handshake())], 100_000, 0.25)
