"""Measures what mcplint costs, and prints the table of docs/performance.md. Exits 1 if a target is missed."""

import argparse
import os
import sys

from diagnosing import diagnosing
from exercising import PROJECT, exercising
from linting import linting
from memory import memory
from programs import Invalid
from relaying import calls, lists
from wrapping import wrapping

PARTS = {
    "calls": calls,
    "lists": lists,
    "lint": linting,
    "wrap": wrapping,
    "memory": memory,
    "exercises": exercising,
    "doctor": diagnosing,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="measure this part alone (repeatable)")
    parts = parser.parse_args().only or PARTS
    os.environ |= {"MCPLINT_NO_CONFIG": "1", "MCPLINT_HOME": str(PROJECT / "target/home")}
    print("| What | Measured | Target | From |\n| --- | --- | --- | --- |")
    status = 0
    for part in parts:
        try:
            for figure in PARTS[part]():
                print(figure.row(), flush=True)
                status = max(status, int(figure.is_missed()))
        except (Invalid, OSError) as error:
            print(f"{part} could not be measured: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
