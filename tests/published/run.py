"""Probes published servers twice each, and prints the rules that each breaks, for docs/probe-results.md.

It fails if the two reports of a server differ. Each run has a new scratch folder and, through
`unshare`, a network with nothing but loopback, so it needs Linux.
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Server:
    registry: str
    package: str
    version: str
    command: str
    flags: str = ""
    beside: str = ""

    @property
    def name(self) -> str:
        return self.package.removeprefix(OFFICIAL)


OFFICIAL = "@modelcontextprotocol/server-"
SERVERS = [
    Server("npm", OFFICIAL + "everything", "2026.8.31", "mcp-server-everything stdio", "--skip-tool get-env"),
    Server("npm", OFFICIAL + "filesystem", "2026.8.31", "mcp-server-filesystem ."),
    Server("npm", OFFICIAL + "memory", "2026.8.31", "mcp-server-memory", "--env MEMORY_FILE_PATH={scratch}/m.jsonl"),
    Server("npm", OFFICIAL + "sequential-thinking", "2026.8.31", "mcp-server-sequential-thinking"),
    Server("npm", "time-mcp", "1.0.6", "time-mcp", "--allow-tool *"),
    Server("PyPI", "mcp-server-time", "2026.10.19", "mcp-server-time"),
    Server("PyPI", "mcp-server-git", "2026.10.19", "mcp-server-git --repository ."),
    Server("PyPI", "mcp-server-fetch", "2026.10.24", "mcp-server-fetch"),
    Server("PyPI", "mcp-server-sqlite", "2025.4.25", "mcp-server-sqlite --db-path test.db", beside="mcp==1.30.0"),
    Server("PyPI", "excel-mcp-server", "2.2.2", "excel-mcp-server stdio"),
    Server("PyPI", "mcp-server-calculator", "0.2.1", "mcp-server-calculator", "--allow-tool calculate"),
    Server("PyPI", "mcp-text-editor", "1.0.2", "mcp-text-editor", beside="mcp==1.30.0"),
]
ONLY_LOOPBACK = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def install(server: Server, folder: Path) -> Path:
    """Returns the folder of its programs."""
    if server.registry == "npm":
        programs = folder / "npm/node_modules/.bin"
        steps = [["npm", "install", "--prefix", "npm", "--ignore-scripts", f"{server.package}@{server.version}"]]
    else:
        programs = folder / server.name / "bin"
        wanted = [f"{server.package}=={server.version}", *server.beside.split()]
        steps = [[sys.executable, "-m", "venv", server.name], [str(programs / "pip"), "install", *wanted]]
    if not (programs / server.command.split()[0]).exists():
        for step in steps:
            subprocess.run(step, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return programs


def probe(mcplint: Path, server: Server, folder: Path, report: Path) -> None:
    programs, scratch = install(server, folder), folder / "scratch" / server.name
    shutil.rmtree(scratch, ignore_errors=True)
    subprocess.run(["git", "init", "--quiet", scratch], check=True)
    program, *arguments = server.command.split()
    flags = ["--seed", "1", "--max-calls", "100000", "--rate", "2000", "--output", str(report)]
    flags += server.flags.format(scratch=scratch).split()
    home = ["env", f"HOME={scratch}", f"MCPLINT_HOME={folder / 'home'}"]
    command = [*ONLY_LOOPBACK, *home, str(mcplint), "probe", *flags, "--", str(programs / program), *arguments]
    ended = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
    if ended.returncode > 1:
        sys.exit(f"{server.name} could not be probed:\n{ended.stderr}")


def row(server: Server, report: Path) -> str:
    document = json.loads(report.read_text())

    def rules(severity: str) -> str:
        names = {finding["rule"] for finding in document["findings"] if finding["severity"] == severity}
        return ", ".join(f"`{name}`" for name in sorted(names))

    cells = [server.name, server.version, rules("error"), rules("warning"), rules("advice")]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the mcplint to run")
    parser.add_argument("--folder", type=Path, default=Path("target/published"), help="for installs and reports")
    parser.add_argument("names", nargs="*", help="only these servers")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    unstable = []
    for server in SERVERS:
        if options.names and server.name not in options.names:
            continue
        reports = [folder / f"{server.name}.{run}.json" for run in (1, 2)]
        for report in reports:
            probe(options.bin.resolve(), server, folder, report)
        if reports[0].read_bytes() != reports[1].read_bytes():
            unstable.append(server.name)
        print(row(server, reports[0]), flush=True)
    if unstable:
        print(f"the two reports differ for {', '.join(unstable)}", file=sys.stderr)
    return 1 if unstable else 0


if __name__ == "__main__":
    sys.exit(main())
