"""Runs the manual's blocks that are marked `run with the SDKs`. See docs/testing-the-manual.md."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from launch import MCPLINT, PATIENCE, ROOT, free_port, listening, python, run

BLOCK = re.compile(r"<!-- run with the SDKs(?:: exits ([\d ]+))? -->\n```console\n(.*?)```", re.DOTALL)
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
EXAMPLES = ROOT / "examples"


def blocks():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(EXAMPLES.glob("README.md"))]:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 2
            yield pytest.param(block[1], block[2], id=f"{page.relative_to(ROOT)}:{line}")


@pytest.fixture(scope="module")
def server_port():
    port = free_port()
    with listening([python(2), EXAMPLES / "python" / "server.py", str(port)], port):
        yield port


@pytest.fixture
def reader(tmp_path):
    """A reader's project, whose `npm test` is a client on the Python SDK."""
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules", ".venv"))
    (tmp_path / "examples/typescript/node_modules").symlink_to(EXAMPLES / "typescript/node_modules")
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"test": "python3 examples/python/smoke.py"}}))
    (tmp_path / "mcplint.toml").touch()
    path = os.pathsep.join([str(Path(MCPLINT).parent), str(Path(python(2)).parent), os.environ["PATH"]])
    variables = {"PATH": path, "PORT": str(free_port()), "MCPLINT_HOME": str(tmp_path), "MCPLINT_NO_CONFIG": ""}
    return {"cwd": tmp_path, "env": os.environ | variables | {"NPM_CONFIG_UPDATE_NOTIFIER": "false"}}


def visit_then_interrupt(proxy, log, reader):
    deadline = time.monotonic() + PATIENCE
    while not (address := re.search(r"Listening on (\S+) ", log.read_text())):
        assert proxy.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    client = run("python3", "examples/python/smoke.py", cwd=reader["cwd"], env=reader["env"] | {"MCP_URL": address[1]})
    assert client.returncode == 0, client.stderr
    proxy.send_signal(signal.SIGINT)


def perform(command, reader):
    log = reader["cwd"] / "printed"
    waits_for_a_client = command.startswith("mcplint proxy") and " -- " not in command
    script = f"exec {command}" if waits_for_a_client else command
    with log.open("w") as out:
        shell = subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=out, stderr=out, **reader)
    try:
        if waits_for_a_client:
            visit_then_interrupt(shell, log, reader)
        return shell.wait(PATIENCE), log.read_text()
    finally:
        shell.kill()


@pytest.mark.parametrize(("exits", "block"), list(blocks()))
def test_block(exits, block, server_port, reader):
    ports = {":3000": f":{server_port}", ":9000": f":{free_port()}"}
    steps = STEP.findall(re.sub("|".join(ports), lambda port: ports[port[0]], block))
    codes = map(int, exits.split()) if exits else [0] * len(steps)
    for (command, shown), expected in zip(steps, codes, strict=True):
        code, printed = perform(command, reader)
        assert code == expected, f"{command}\n{printed}"
        pattern = ".*".join(map(re.escape, shown.rstrip().split("…")))
        assert not pattern or re.fullmatch(pattern, printed.rstrip(), re.DOTALL), f"{command}\n{printed}"
