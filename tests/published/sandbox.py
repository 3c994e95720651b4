"""Probes one server with a scratch home, an empty environment and a network that has only loopback. It needs Linux."""

import itertools
import json
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Finding = dict[str, Any]

# A namespace of processes ends whatever the server has started, when the probe ends.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SYSTEM_PATH = ["/usr/bin", "/bin", "/usr/sbin", "/sbin"]


@dataclass(frozen=True)
class Server:
    # It may begin with `NAME=VALUE`, and `{home}` in it stands for the scratch home.
    command: str
    programs: Sequence[Path]
    # Without one, the server speaks on stdio.
    url: str | None = None
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Result:
    status: int
    # What the probe printed.
    lines: list[str]
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def apps_warnings(self) -> list[Finding]:
        return [it for it in self.findings if it["severity"] == "warning" and it.get("area") == "apps"]

    @staticmethod
    def read(folder: Path) -> "Result":
        report = folder / "report.json"
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
        # The line that names the JSON file is not in a default run's report.
        lines = [line for line in (folder / "report.txt").read_text().splitlines() if not line.endswith(report.name)]
        return Result(int((folder / "status").read_text()), lines, findings)


def script(mcplint: Path, server: Server, folder: Path) -> str:
    words = [word.replace("{home}", str(folder / "home")) for word in shlex.split(server.command)]
    variables = list(itertools.takewhile(lambda word: "=" in word, words))
    outputs = ["--report", str(folder / "report.json"), "--save", str(folder / "saved")]
    command = [str(mcplint), "probe", "--no-config", *outputs, *server.flags]
    if server.url is None:
        return shlex.join([*command, *(f"--env={variable}" for variable in variables), "--", *words[len(variables) :]])
    address = urlsplit(server.url)
    return f"""
        env {shlex.join(words)} >../server.log 2>&1 &
        until (: </dev/tcp/{address.hostname}/{address.port}) 2>/dev/null || ((SECONDS > 120)); do sleep 0.2; done
        {shlex.join([*command, server.url])}"""


def probe(mcplint: Path, server: Server, folder: Path) -> Result:
    """Leaves the reports, the captures and the server's log in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    home = folder / "home"
    home.mkdir(parents=True)
    node = [Path(found).parent for found in [shutil.which("node")] if found]
    environment = {"HOME": str(home), "PATH": ":".join(map(str, [*server.programs, *node, *SYSTEM_PATH]))}
    # The last `exit` keeps bash as the first process, which must collect the orphans.
    command = [*UNSHARE, "bash", "-c", f"ip link set lo up || exit 2\n{script(mcplint, server, folder)}\nexit $?"]
    with (folder / "report.txt").open("w") as text:
        ended = subprocess.run(
            command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=text, stderr=text, check=False
        )
    (folder / "status").write_text(str(ended.returncode))
    return Result.read(folder)
