"""Probes a minimal correct server on each SDK, and compares what it finds with `rules/known/sdks.toml`.

Over stdio the probe must pass, with a short report. Over HTTP a named setting must cure each error.
It needs Linux, Node, uv and cargo.
"""

import argparse
import fnmatch
import json
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "published"))

from packages import install
from sandbox import Finding, Result, Server, probe

Behaviour = dict[str, str]

KNOWN: dict[str, Any] = tomllib.loads((HERE / "../../rules/known/sdks.toml").read_text())
PYTHON = {"python-1": ("mcp", "v1.py"), "python-2": ("mcp", "v2.py"), "fastmcp": ("fastmcp", "fast.py")}
TYPESCRIPT = {"typescript-1": ("sdk", "v1"), "typescript-2": ("server", "v2")}
MOST_LINES = 20
PORT = 3917


def build(sdk: str, folder: Path) -> str:
    """Builds the server on the version that the data names, and returns its command."""
    version, date = KNOWN[sdk]["version"], KNOWN[sdk]["date"]
    if sdk in PYTHON:
        package, file = PYTHON[sdk]
        programs = install(f"pypi {package}=={version}", date, folder / sdk)
        return f"FASTMCP_CHECK_FOR_UPDATES=off '{programs}/python' '{HERE}/python/{file}'"
    if sdk in TYPESCRIPT:
        package, file = TYPESCRIPT[sdk]
        pinned = json.loads((HERE / "typescript/package.json").read_text())["dependencies"]
        if pinned[f"@modelcontextprotocol/{package}"] != version:
            sys.exit(f"tests/sdks/typescript/package.json does not pin {version}")
        project = folder / "typescript"
        programs = install(" ".join(["npm", *(f"{name}@{pin}" for name, pin in pinned.items())]), date, project)
        shutil.copytree(HERE / "typescript", project, dirs_exist_ok=True)
        subprocess.run([programs / "tsc"], cwd=project, check=True)
        return f"node '{project}/dist/{file}.js'"
    if f'"={version}"' not in (HERE / "rmcp/Cargo.toml").read_text():
        sys.exit(f"tests/sdks/rmcp/Cargo.toml does not pin {version}")
    subprocess.run(["cargo", "build", "-q", "--locked", "--target-dir", folder / sdk], cwd=HERE / "rmcp", check=True)
    return f"'{folder / sdk}/debug/words'"


def behaviours(sdk: str, transport: str) -> list[Behaviour]:
    return [known for known in KNOWN[sdk]["behaviours"] if known.get("transport", transport) == transport]


def shows(result: Result, known: Behaviour) -> bool:
    findings = [finding for finding in result.findings if finding["rule"] == known["rule"]]
    messages = [seen["message"] for finding in findings for seen in finding["occurrences"]]
    return any(fnmatch.fnmatchcase(message, known.get("says", "*")) for message in messages)


def described(finding: Finding) -> str:
    return f"{finding['rule']} ({finding['message']})"


def differences(run: str, results: dict[str, Result]) -> Iterator[str]:
    sdk, kind = run.split(".")
    result, transport = results[run], kind.replace("cured", "http")
    if result.status != 0 and (kind != "http" or not result.errors):
        yield f"the probe ended with status {result.status}"
    if kind == "stdio" and len(result.lines) > MOST_LINES:
        yield f"the report has {len(result.lines)} lines"
    for finding in result.findings:
        if [owner["name"] for owner in finding["known"]] != [sdk]:
            yield f"{described(finding)} is not reported as known behaviour of this SDK alone"
    cured = [known["rule"] for known in behaviours(sdk, kind) if "setting" in known]
    yield from (f"no setting cures {described(error)}" for error in result.errors if error["rule"] not in cured)
    for known in behaviours(sdk, transport):
        if shows(result, known) == (kind == "cured" and "setting" in known):
            yield f"{known} is {'still' if shows(result, known) else 'no longer'} found"
        successor = results.get(f"{known.get('fixed-in')}.{kind}")
        if successor and shows(successor, known):
            yield f"{known} is found in its successor too"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the mcplint to run")
    parser.add_argument("--folder", type=Path, default=Path("target/sdks"), help="for installs and reports")
    parser.add_argument("--jobs", type=int, default=2, help="how many servers to probe at once")
    parser.add_argument("names", nargs="*", default=["*"], help="only these runs, such as rmcp.http or '*.stdio'")
    options = parser.parse_args()
    folder = options.folder.resolve()
    runs = [f"{sdk}.{kind}" for sdk in KNOWN for kind in ("stdio", "http")]
    runs += [f"{sdk}.cured" for sdk in KNOWN if any("setting" in known for known in behaviours(sdk, "http"))]
    runs = [run for run in runs if any(fnmatch.fnmatch(run, pattern) for pattern in options.names)]
    if not runs:
        parser.error("no run has such a name")
    commands = {sdk: build(sdk, folder) for sdk in {run.split(".")[0] for run in runs}}

    def result_of(run: str) -> Result:
        sdk, kind = run.split(".")
        arguments = {"stdio": "stdio", "http": f"http {PORT}", "cured": f"http {PORT} cured"}[kind]
        url = None if kind == "stdio" else f"http://127.0.0.1:{PORT}/mcp"
        result = probe(options.bin.resolve(), Server(f"{commands[sdk]} {arguments}", [], url), folder / "runs" / run)
        errors = ", ".join(error["rule"] for error in result.errors)
        print(f"{run:20} exit {result.status}, {len(result.lines):2} lines  {errors}".rstrip(), flush=True)
        return result

    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(runs, pool.map(result_of, runs), strict=True))
    problems = [f"{run}: {difference}" for run in runs for difference in differences(run, results)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
