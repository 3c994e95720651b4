"""The stdio gates, with the official clients, which pass few variables on to the server that they launch."""

import json
import shlex

import pytest
from launch import MCPLINT, client_command, errors_of, run, server_command

SERVER = server_command("everything", "stdio")
NOISY = ["sh", "-c", 'echo starting; exec "$@"', "sh", *SERVER]
STRAY = [("stray-output", "server")]


def launches(client, *flags):
    """A script in which a good launch and a noisy one run at once, and another good one follows."""
    good, noisy = (
        shlex.join([*client_command(client), "stdio", MCPLINT, "wrap", *flags, "--", *server])
        for server in (SERVER, NOISY)
    )
    return ["sh", "-ec", f"{good} & {noisy}; wait $!; {good}"]


def assert_all_judged(process):
    report = json.loads(process.stdout)
    assert process.returncode == 1, process.stderr
    assert sorted({error[:2] for error in errors_of(report)}) == STRAY
    assert report["summary"]["messages"] >= 3 * 20 and report["summary"]["unchecked"] == 0


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MCPLINT_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.mark.parametrize("client", ["ts1", "ts2", "py1", "py2"])
def test_run_judges_every_launch(client, project):
    assert_all_judged(run(MCPLINT, "run", "--format", "json", "--", *launches(client)))
    assert not (project / ".mcplint").exists()


@pytest.mark.parametrize("client", ["ts2", "py2"])
def test_one_capture_holds_every_launch(client, project):
    tests = run(*launches(client, "--capture", "run.jsonl"))
    assert tests.returncode == 0, tests.stderr
    assert_all_judged(run(MCPLINT, "lint", "run.jsonl", "--format", "json"))
