"""What `wrap` adds to a stdio server, here a `cat` that sends each line back."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

from figures import Figure
from programs import MCPLINT, Invalid, scratch
from traffic import catalog, numbered, tool_calls

ROUNDS = 25
LINES = [f"{numbered(call.response(), at)}\n".encode() for at, call in enumerate(tool_calls(catalog(20_000), 1000))]


def converse(command: list[str]) -> tuple[float, float]:
    """Seconds from the launch to the first answer, and the median round trip after it."""
    start, times = time.perf_counter(), []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        for line in LINES:
            server.stdin.write(line)
            server.stdin.flush()
            if server.stdout.readline() != line:
                raise Invalid(f"{command[0]} changed a line")
            now = time.perf_counter()
            times.append(now - start)
            start = now
    return times[0], median(times[1:])


def wrapping() -> Iterator[Figure]:
    with scratch() as folder:
        rounds = []
        for number in range(ROUNDS):
            capture = folder / f"{number}.jsonl"
            wrap = [MCPLINT, "wrap", "--capture", str(capture), "--", "cat"]
            rounds.append([converse(each) for each in (["cat"], ["sh", "-c", "cat | cat | cat"], wrap)])
        if capture.read_text(encoding="utf-8").count('"kind":"line"') != 2 * len(LINES):
            raise Invalid("`wrap` did not record every line")
    direct, relayed, wrapped = (median(trip for _, trip in runs) * 1e6 for runs in zip(*rounds))
    ours, theirs = wrapped - direct, relayed - direct
    basis = f"{ours:.0f} µs and {theirs:.0f} µs"
    yield Figure("`wrap`: added round trip, mcplint / a `cat` on each pipe", ours / theirs, "×", basis, at_most=2)
    yield Figure("`wrap`: from launch to the first answer", median(r[2][0] for r in rounds) * 1e3, " ms", at_most=10)
