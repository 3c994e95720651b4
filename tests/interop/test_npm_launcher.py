"""The npm package's launcher, around the binary under test. packaging/check tests the packages themselves."""

import json
import shutil
import signal
import subprocess

import pytest
from launch import ENVIRONMENTS, MCPLINT, PATIENCE, ROOT

NODE = ENVIRONMENTS / "node24" / "bin" / "node"
PLATFORM = subprocess.check_output([NODE, "--print", "process.platform + '-' + process.arch"], text=True).strip()
NATIVE = f"mcp-wirelint-{PLATFORM}"


@pytest.fixture(params=["replaced", "supervised"])
def start(request, tmp_path):
    """Before Node 22.15, and on Windows, the launcher stays as the binary's parent."""
    package = shutil.copytree(ROOT / "packaging" / "npm", tmp_path / "node_modules" / "mcp-wirelint")
    manifest = {"name": "mcp-wirelint", "version": "1.2.3", "optionalDependencies": {NATIVE: "1.2.3"}}
    (package / "package.json").write_text(json.dumps(manifest))
    package.with_name(NATIVE).mkdir()
    (package.with_name(NATIVE) / "mcplint").symlink_to(MCPLINT)
    (tmp_path / "setup.cjs").write_text("delete process.execve" if request.param == "supervised" else "")
    command = [NODE, "--require", "./setup.cjs", package / "launcher.cjs"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    variables = {"PATH": "/usr/bin:/bin", "MCPLINT_HOME": tmp_path, "MCPLINT_NO_CONFIG": "1"}
    return lambda *words: subprocess.Popen([*command, *words], cwd=tmp_path, env=variables, **pipes)


def test_streams_and_the_exit_code_pass_through(start):
    process = start("wrap", "--", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "two words")
    assert process.communicate(b"\xff\r\n", timeout=PATIENCE) == (b"\xff\r\n", b"two words\n")
    assert process.returncode == 7


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_reaches_the_server(name, start):
    process = start("wrap", "--", "sh", "-c", f"trap 'echo bye; exit 5' {name}; echo ready; read _")
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert (process.wait(PATIENCE), process.stdout.read()) == (5, b"bye\n")


def test_death_by_a_signal_comes_back(start):
    assert start("wrap", "--", "sh", "-c", "kill -s TERM $$").wait(PATIENCE) == -signal.SIGTERM


def test_launches_of_one_test_run_do_not_overwrite_each_other(start, tmp_path):
    for word in ["first", "second"]:
        start("wrap", "--capture", "run.jsonl", "--overwrite", "--", "echo", word).communicate(timeout=PATIENCE)
    records = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    assert [record["text"] for record in records if "text" in record] == ["first", "second"]


def test_a_missing_platform_package_is_named(start, tmp_path):
    shutil.rmtree(tmp_path / "node_modules" / NATIVE)
    process = start("--version")
    assert f"{NATIVE} is missing" in process.communicate(timeout=PATIENCE)[1].decode()
    assert process.returncode == 2
