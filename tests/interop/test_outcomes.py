"""An official client meets servers that fail, and the first lines of the report name the cause."""

import os

import pytest
from launch import MCPLINT, PATIENCE, PEERS, free_port, listening, run

# A server that never answers is given up on sooner than one that may only be slow to start.
TIMEOUTS = {"silent": 3}


def caller(major, flaw, mode="plain"):
    return ["node", PEERS / "caller.mjs", major, TIMEOUTS.get(flaw, PATIENCE // 2), mode]


def over_proxy(major, flaw, tmp_path, path="/mcp", mode="plain"):
    port, report = free_port(), tmp_path / "report.txt"
    with listening(["node", PEERS / "flawed.mjs", flaw, "http", str(port)], port):
        proxy = [MCPLINT, "proxy", "--upstream", f"http://127.0.0.1:{port}{path}", "--listen", ":0"]
        flags = ["--capture", tmp_path / "capture.jsonl", "--side", "server", "--output", report]
        process = run(*proxy, *flags, "--", *caller(major, flaw, mode), "http", "{url}")
    assert run(MCPLINT, "lint", tmp_path / "capture.jsonl", "--side", "server").stdout == report.read_text()
    return process.returncode, report.read_text()


def over_wrap(major, flaw, tmp_path, script="flawed.mjs", mode="plain"):
    wrap = [MCPLINT, "wrap", "--", "node", PEERS / script, flaw, "stdio"]
    command = [*caller(major, flaw, mode), "stdio", *wrap]
    process = run(MCPLINT, "run", "--side", "server", "--", *command, env=os.environ | {"MCPLINT_HOME": str(tmp_path)})
    return process.returncode, process.stdout


def assert_names(outcome, *words):
    code, report = outcome
    first = report.splitlines()[0]
    assert code == 1 and first.startswith("Server ") and all(word in first for word in words), report
    assert "score   F " in report


@pytest.mark.parametrize("major", [1, 2])
class TestOverProxy:
    def test_a_crash_mid_call(self, major, tmp_path):
        outcome = over_proxy(major, "crash", tmp_path)
        assert_names(outcome, "tickets", "dropped the connection with `tools/call` of `search` pending")

    def test_no_answer(self, major, tmp_path):
        assert_names(over_proxy(major, "silent", tmp_path), "failed to open", "no answer to")

    def test_a_wrong_path(self, major, tmp_path):
        assert_names(over_proxy(major, "none", tmp_path, path="/api"), "got HTTP 404 at `/api`")

    def test_a_missing_variable(self, major, tmp_path):
        assert_names(over_proxy(major, "variable", tmp_path), "failed to open", "TICKETS_API_KEY is not set")

    def test_negative_tests_pass(self, major, tmp_path):
        code, report = over_proxy(major, "none", tmp_path, mode="negative")
        assert code == 0 and report.splitlines()[0].endswith(" worked") and "the client ended the session" in report, (
            report
        )


@pytest.mark.parametrize("major", [1, 2])
class TestOverWrap:
    def test_a_crash_mid_call(self, major, tmp_path):
        assert_names(over_wrap(major, "crash", tmp_path), "tickets", "`search` pending", "TypeError: Cannot read")

    def test_no_answer(self, major, tmp_path):
        assert_names(over_wrap(major, "silent", tmp_path), "failed to open", "no answer to")

    def test_a_wrong_path(self, major, tmp_path):
        assert_names(over_wrap(major, "none", tmp_path, script="absent.mjs"), "at start-up", "Cannot find module")

    def test_a_missing_variable(self, major, tmp_path):
        assert_names(over_wrap(major, "variable", tmp_path), "at start-up", "`Error: TICKETS_API_KEY is not set`")

    def test_negative_tests_pass(self, major, tmp_path):
        code, report = over_wrap(major, "none", tmp_path, mode="negative")
        assert code == 0 and report.splitlines()[0].endswith(" worked") and "gave a tool's error" in report, report
