"""Installs and probes the servers of `servers.toml`, and compares their errors with `verdicts.toml`.

It fails on an error that is unlabelled, false or has vanished, and if too few are worth acting on.
It needs Linux, Node 24, uv and micromamba.
"""

import argparse
import fnmatch
import sys
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packages import install
from sandbox import Result, Server, probe
from verdicts import LABELS, Verdict, compare, shortfall

HERE = Path(__file__).parent
LIST = tomllib.loads((HERE / "servers.toml").read_text())
RUNS = {f"{package}.{kind}": run for package, runs in LIST["runs"].items() for kind, run in runs.items()}


def installed(name: str, folder: Path) -> Server:
    run = RUNS[name]
    needed = [name.split(".")[0], *run.get("needs", "").split()]
    programs = [install(LIST["packages"][package], LIST["as-of"], folder / package) for package in needed]
    return Server(run["command"], programs, run.get("url"), run.get("flags", []))


def row(name: str, result: Result) -> str:
    errors = ", ".join(error["rule"] for error in result.errors)
    return f"{name:26} exit {result.status}  {errors}".rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, help="the mcplint to run; without it, the last reports are judged again")
    parser.add_argument("--folder", type=Path, default=Path("target/published"), help="for installs and reports")
    parser.add_argument("--jobs", type=int, default=2, help="how many servers to probe at once")
    parser.add_argument("names", nargs="*", default=["*"], help="only these runs, such as notion.http or 'notion.*'")
    options = parser.parse_args()
    folder = options.folder.resolve()
    names = [name for name in RUNS if any(fnmatch.fnmatch(name, pattern) for pattern in options.names)]
    if not names:
        parser.error("no run has such a name")
    servers = {name: installed(name, folder / "packages") for name in names if options.bin}

    def result_of(name: str) -> Result:
        reports = folder / "runs" / name
        result = probe(options.bin.resolve(), servers[name], reports) if options.bin else Result.read(reports)
        print(row(name, result), flush=True)
        return result

    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(names, pool.map(result_of, names), strict=True))
    verdicts = [Verdict(**fields) for fields in tomllib.loads((HERE / "verdicts.toml").read_text())["errors"]]
    labels, problems = compare(results, verdicts)
    if len(names) == len(RUNS):
        problems += shortfall(labels) + [f"{it.run}: there is no such run" for it in verdicts if it.run not in RUNS]
    severities = Counter(finding["severity"] for result in results.values() for finding in result.findings)
    print(f"\n{len(results)} runs, of which {sum(result.status == 0 for result in results.values())} passed")
    print("Findings:", ", ".join(f"{count} {severity}" for severity, count in severities.most_common()))
    print("Errors:", ", ".join(f"{labels[label]} {label}" for label in LABELS))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
