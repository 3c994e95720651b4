"""`lint` beside mcp-trace-validator, on one stdio conversation in the validator's own format."""

from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from programs import MCPLINT, Invalid, Run, confirm_report, run, scratch
from traffic import HANDSHAKE, catalog, handshake, listing, numbered, spell, tool_calls

CALLS = 100_000
ROUNDS = 5
MIB = 1024 * 1024


def conversation(calls: int) -> Iterator[tuple[str, str]]:
    """Who sent each message, and its text."""
    tools = catalog(20_000)
    opening = [handshake(), listing(tools, revision=HANDSHAKE)]
    # The larger half, which makes 1.5 KB a call.
    larger = [call for call in tool_calls(tools, 2500, HANDSHAKE) if len(call.response()) > 930]
    texts = [(call.request(), call.response()) for call in opening + larger]
    for number in range(calls + len(opening)):
        request, response = texts[number if number < len(texts) else len(opening) + number % len(larger)]
        yield "client", numbered(request, number)
        yield "server", numbered(response, number)
        if number == 0:
            yield "client", spell({"jsonrpc": "2.0", "method": "notifications/initialized"})


def write_trace(path: Path, calls: int) -> Path:
    with path.open("w", encoding="utf-8") as trace:
        for sequence, (sender, text) in enumerate(conversation(calls)):
            direction = "client-to-server" if sender == "client" else "server-to-client"
            about = f'"seq":{sequence},"direction":"{direction}","transport":"stdio","kind":"message"'
            trace.write(f'{{{about},"payload":{text}}}\n')
    return path


def write_capture(path: Path, calls: int) -> Path:
    """As `wrap` would have."""
    creator = {"name": "bench", "version": "1"}
    header = {"type": "capture", "version": 1, "creator": creator, "source": "wrap", "fromStart": True}
    with path.open("w", encoding="utf-8") as capture:
        print(spell(header), file=capture)
        for sequence, (sender, text) in enumerate(conversation(calls)):
            frame = {"type": "frame", "from": sender, "kind": "line", "text": text, "at": sequence * 500}
            print(spell(frame), file=capture)
    return path


def lint(path: Path, calls: int) -> Run:
    done = run([MCPLINT, "lint", str(path), "--format", "json"])
    confirm_report(done.output, calls)
    return done


def validate(path: Path) -> Run:
    done = run(["mcp-trace-validator", "validate", str(path)])
    if done.status != 0:
        raise Invalid(f"mcp-trace-validator exited with {done.status}: {done.output[-500:]!r}")
    return done


def middle(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda done: done.seconds)[len(runs) // 2]


def linting() -> Iterator[Figure]:
    with scratch() as folder:
        trace, capture = write_trace(folder / "trace.jsonl", CALLS), write_capture(folder / "capture.jsonl", CALLS)
        rounds = [(lint(trace, CALLS), validate(trace), lint(capture, CALLS)) for _ in range(ROUNDS)]
        ours, theirs, native = (middle(list(runs)) for runs in zip(*rounds))
        size, native_size = trace.stat().st_size / 1e6, capture.stat().st_size / 1e6
        large = lint(write_trace(trace, 10 * CALLS), 10 * CALLS)
    basis = f"{size:.0f} MB in {theirs.seconds:.2f} s and {ours.seconds:.2f} s"
    yield Figure("`lint`: time, mcp-trace-validator / mcplint", theirs.seconds / ours.seconds, "×", basis, at_least=10)
    basis = f"{theirs.cpu_seconds:.2f} s and {ours.cpu_seconds:.2f} s"
    yield Figure("`lint`: CPU, mcp-trace-validator / mcplint", theirs.cpu_seconds / ours.cpu_seconds, "×", basis)
    basis = f"mcp-trace-validator takes {theirs.peak_memory / MIB:,.0f} MiB"
    yield Figure("`lint`: peak memory", ours.peak_memory / MIB, " MiB", basis, at_most=64)
    yield Figure("`lint`: the same calls as a capture", native.seconds, " s", f"{native_size:.0f} MB")
    basis = f"{large.seconds:.1f} s, in {large.peak_memory / MIB:.1f} MiB"
    yield Figure("Growth: `lint` of 1,000,000 calls / 100,000", large.seconds / ours.seconds, "×", basis)
