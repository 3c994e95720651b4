"""Has Claude Code take one trial of `mcplint bench`, in its sandbox, with a mock model that writes a server.

Usage: bench_trial.py MCPLINT. It needs what run.py needs, and bubblewrap.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from launchers import HOSTS, ROOT, install, offline
from mock_model import Call, Request, serve

HOST = HOSTS["claude-code"]
SERVER = ROOT / "tests/interop/peers/bench_plain.py"


def write_server(request: Request) -> Sequence[Call]:
    if request.results or "start.sh" not in json.dumps(request.body):
        return []
    shell = next(tool for tool in request.tools if tool.name == "Bash")
    start = f'{sys.executable} server.py correct "$1"'
    return [Call(shell, {"command": f"cat > server.py <<'END'\n{SERVER.read_text()}END\necho '{start}' > start.sh"})]


def take_trial(mcplint: str) -> int:
    with serve(write_server) as url:
        agent = ["claude", "--allowedTools", "Bash", "-p", "{prompt}"]
        flags = ["--role", "server", "--scenario", "tools@2025-11-25", "--timeout", "180", "--min-score", "100"]
        variables = os.environ | HOST.setup(url, {}).variables
        return subprocess.run([mcplint, "bench", *flags, "--", *agent], env=variables, check=False).returncode


def main(mcplint: str, *inside: str) -> int:
    if inside:
        return take_trial(mcplint)
    installed = ROOT / "target/hosts"
    folder = installed / "runs/bench"
    install([HOST], installed)
    status = offline(
        [sys.executable, str(Path(__file__).resolve()), str(Path(mcplint).resolve()), "inside"], installed, folder
    )
    print((folder / "log").read_text())
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
