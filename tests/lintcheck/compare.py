#!/usr/bin/env python3
"""Lints recordings with two builds of mcplint, and prints what differs. Exits with 1 if anything does."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SUFFIXES = {".har", ".json", ".jsonl", ".log", ".txt"}
LABELS = "cases.json"
# Each run draws its own pseudonyms for secrets.
PSEUDONYM = re.compile(r"redacted-[0-9a-f]{16}")


def recordings(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(file for file in path.rglob("*") if file.suffix in SUFFIXES and file.name != LABELS)
        else:
            yield path


def place(occurrence: dict[str, Any]) -> str:
    return f"{occurrence.get('line', occurrence.get('entry'))}{occurrence['pointer']}"


def verdicts(binary: Path, recording: Path) -> Counter[str]:
    """Returns one line for the exit code, and for each outcome, finding and passed rule."""
    command = [str(binary.absolute()), "lint", "--format", "json", str(recording)]
    run = subprocess.run(command, capture_output=True, env={**os.environ, "MCPLINT_NO_CONFIG": "1"}, check=False)
    lines = [f"exit {run.returncode}"]
    report = json.loads(run.stdout or "{}")
    for outcome in report.get("outcomes", []):
        lines.append("outcome {server}: {status} at {stage}: {cause}".format_map(outcome))
    for finding in report.get("findings", []):
        places = ",".join(map(place, finding["occurrences"]))
        title = "{severity}[{rule}] {side} {level} {revision} x{count}".format_map(finding)
        lines.append(f"{title} at {places}: {finding['message']}")
    passed = (tally for tally in report.get("coverage", []) if tally["status"] == "passed")
    lines.extend("passed[{rule}] {side} {level}".format_map(tally) for tally in passed)
    lines.extend(f"incomplete: {reason}" for reason in report.get("incomplete", []))
    return Counter(PSEUDONYM.sub("redacted", line) for line in lines)


def differences(old: Path, new: Path, recording: Path) -> list[str]:
    before, after = verdicts(old, recording), verdicts(new, recording)
    return [f"- {line}" for line in before - after] + [f"+ {line}" for line in after - before]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the binary from before the change")
    parser.add_argument("new", type=Path, help="the binary from after it")
    parser.add_argument("paths", type=Path, nargs="+", help="recordings, or folders to search for them")
    args = parser.parse_args()
    files = list(recordings(args.paths))
    if not files:
        parser.error("those folders hold no recordings")
    changed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for file, lines in zip(files, pool.map(lambda file: differences(args.old, args.new, file), files), strict=True):
            if lines:
                changed += 1
                print(file, *lines, sep="\n  ")
    print(f"{changed} of {len(files)} recordings differ")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
