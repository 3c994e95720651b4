"""Has the binary judge many cases at once, as stdio transcripts."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from cases import Case
from schemas import STATELESS, Json, Kind, Schema, Side
from seeds import smallest

ARROWS = {"client": "-->", "server": "<--"}
# A schema sees one message, and so has no opinion on these.
NEEDING_THE_REQUEST = ("refused-version-misnamed", "listen-result-names-other-id")


def broken_rules(binary: Path, official: Schema, cases: Sequence[Case]) -> list[set[str]]:
    """For each case, the shape rules that it breaks at the level of a MUST."""
    lines = list(_opening(official))
    case_by_line = {}
    for number, case in enumerate(cases):
        lines += _conversation(official, case, number)
        case_by_line[len(lines)] = number
        if case.kind.method == "initialize":
            lines += _opening(official)

    findings = [found for found in _lint(binary, lines) if _is_about_shape(found)]
    # A report lists only the first occurrences of a finding.
    if len(cases) > 1 and any(found["count"] > len(found["occurrences"]) for found in findings):
        half = len(cases) // 2
        return broken_rules(binary, official, cases[:half]) + broken_rules(binary, official, cases[half:])
    broken: list[set[str]] = [set() for _ in cases]
    for found in findings:
        for occurrence in found["occurrences"]:
            if occurrence["line"] not in case_by_line:
                raise SystemExit(f"{found['message']}, outside any case: {lines[occurrence['line'] - 1]}")
            broken[case_by_line[occurrence["line"]]].add(found["rule"])
    return broken


def _is_about_shape(finding: Json) -> bool:
    return finding["area"] == "shape" and finding["level"] == "must" and finding["rule"] not in NEEDING_THE_REQUEST


def _lint(binary: Path, lines: list[str]) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        transcript = Path(folder, "cases.txt")
        transcript.write_text("".join(lines), encoding="utf-8")
        command = [str(binary.resolve()), "lint", str(transcript), "--format", "json"]
        run = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    if run.returncode not in (0, 1):
        raise SystemExit(f"mcplint exited with {run.returncode}: {run.stderr}")
    report = json.loads(run.stdout)
    if report["summary"]["unchecked"] or any("crashed" in note for note in report["notes"]):
        raise SystemExit(f"mcplint did not judge every case: {report['notes']}")
    return list(report["findings"])


def _opening(official: Schema) -> Iterator[str]:
    method = "server/discover" if official.revision == STATELESS else "initialize"
    kind = next(kind for kind in official.kinds if kind.method == method and kind.member == "result")
    yield from _conversation(official, Case(kind, _smallest(official, kind), "seed", ()), "opening")
    if method == "initialize":
        yield _line("client", {"method": "notifications/initialized"})


def _conversation(official: Schema, case: Case, number: int | str) -> Iterator[str]:
    """The case is the last line."""
    kind = case.kind
    if kind.request is None:
        yield _asking(kind, case.value, number)
        return
    params = _smallest(official, kind.request)
    if kind.definition == "CreateTaskResult":
        params = params | {"task": {}}
    yield _asking(kind.request, params, number)
    yield _line(kind.sender, {"id": number, kind.member: case.value})


@cache
def _smallest(official: Schema, kind: Kind) -> Json:
    return smallest(official, kind.schema)


def _asking(kind: Kind, params: Json, number: int | str) -> str:
    identity = {} if kind.method.startswith("notifications/") else {"id": number}
    return _line(kind.sender, identity | {"method": kind.method, "params": params})


def _line(sender: Side, message: Json) -> str:
    return f"{ARROWS[sender]} {json.dumps({'jsonrpc': '2.0'} | message)}\n"
