"""The files that packaging/build made, in an empty home folder and with no Rust on the PATH. Run packaging/check."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = Path(os.environ["PACKAGES"])
TARBALLS = sorted(PACKAGES.glob("*.tgz"))
FROM_FILES = ["--no-index", "--find-links", PACKAGES]
RUNNERS = {
    "uvx": ["uvx", *FROM_FILES, "mcp-wirelint"],
    "npx": ["npx", "--yes", *(f"--package={tarball}" for tarball in TARBALLS), "mcp-wirelint"],
}
DEMO = ["demo", "--headless", "--format", "json"]


class User:
    def __init__(self, folder):
        self.home, self.tools = folder / "home", folder / "tools"
        self.home.mkdir()
        self.tools.mkdir()
        for name in ["node", "npm", "npx", "sh", "bash", "env", "dirname", "realpath", "uname"]:
            (self.tools / name).symlink_to(shutil.which(name))
        for name in ["uv", "uvx"]:
            (self.tools / name).symlink_to(Path(sys.executable).with_name(name))
        (self.tools / "python3").symlink_to(Path(sys.executable).resolve())
        self.path = [self.tools]

    def run(self, *command, code=0, cwd=None, **variables):
        variables |= {"HOME": self.home, "PATH": os.pathsep.join(map(str, self.path))}
        variables |= {"npm_config_offline": "true", "UV_OFFLINE": "1"}
        done = subprocess.run(
            command,
            check=False,
            env=variables,
            cwd=cwd or self.home,
            input="",
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def runs_the_demo(self, *command):
        assert json.loads(self.run(*command, *DEMO))["summary"]["errors"] > 0

    def gates(self, source, before, after, rule):
        examples = self.home / "examples"
        shutil.copytree(ROOT / "examples", examples, ignore=shutil.ignore_patterns("node_modules"))
        (examples / "typescript" / "node_modules").symlink_to(ROOT / "examples" / "typescript" / "node_modules")
        source = examples / source
        self.run(source.with_name("gate.sh"), PORT=free_port())
        source.write_text(source.read_text().replace(before, after))
        assert f"error[{rule}]" in self.run(source.with_name("gate.sh"), code=1, PORT=free_port())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def test_pip_installs_a_command_that_gates_the_python_example(user):
    user.run("python3", "-m", "venv", "venv")
    user.run("venv/bin/pip", "install", *FROM_FILES, "mcp-wirelint")
    user.path[:0] = [ROOT / "target" / "peers" / "python2" / "bin", user.home / "venv" / "bin"]
    user.runs_the_demo("mcplint")
    user.gates("python/server.py", "report_progress(done", "report_progress(1", "progress-not-increasing")


def test_npm_installs_a_command_that_gates_the_typescript_example(user):
    user.run("npm", "install", "--global", "--prefix", user.home / "npm", *TARBALLS)
    user.path.insert(0, user.home / "npm" / "bin")
    user.runs_the_demo("mcplint")
    user.gates("typescript/server.ts", "console.error", "console.log", "stray-output")


def test_uv_installs_both_commands(user):
    user.run("uv", "tool", "install", *FROM_FILES, "mcp-wirelint")
    assert user.run(".local/bin/mcplint", "--version") == user.run(".local/bin/mcp-wirelint", "--version") != ""


def test_npx_finds_the_package_in_a_project(user):
    (user.home / "package.json").write_text("{}")
    user.run("npm", "install", "--save-dev", *TARBALLS)
    assert user.run("npx", "mcp-wirelint", "--version") == user.run("npx", "mcplint", "--version") != ""


def test_no_npm_package_has_an_install_script():
    assert len(TARBALLS) == 2
    for tarball in TARBALLS:
        with tarfile.open(tarball) as archive:
            assert "scripts" not in json.load(archive.extractfile("package/package.json"))


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner_runs_the_demo_and_attaches_a_copy_that_outlives_its_cache(runner, user):
    user.runs_the_demo(*RUNNERS[runner])
    settings = user.home / "mcp.json"
    settings.write_text(json.dumps({"mcpServers": {"notes": {"command": "sh", "args": ["-c", "echo served"]}}}))
    user.run(*RUNNERS[runner], "attach", settings)
    shutil.rmtree(user.home / {"uvx": ".cache/uv", "npx": ".npm"}[runner])

    entry = json.loads(settings.read_text())["mcpServers"]["notes"]
    assert entry["command"] == str(user.home / ".mcplint" / "bin" / "mcplint")
    assert user.run(entry["command"], *entry["args"]) == "served\n"


def test_the_action_installs_from_the_wheel(user):
    for name in ["mkdir", "cp", "find"]:
        (user.tools / name).symlink_to(shutil.which(name))
    added = user.home / "added"
    runner = {"RUNNER_TEMP": user.home, "GITHUB_PATH": added, "GITHUB_ACTION_PATH": ROOT, "INPUT_PACKAGE": PACKAGES}
    user.run("python3", "-m", "venv", "venv")
    user.path.insert(0, user.home / "venv" / "bin")
    user.run(ROOT / ".github" / "action" / "install.sh", "unpack", **runner)
    user.path = [added.read_text().strip()]
    user.runs_the_demo("mcplint")
