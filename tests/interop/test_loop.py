"""The development loop on the screen: see a finding, restart the fixed server, send again, and see it clear."""

import os

import pytest
from launch import MCPLINT, PEERS, client_command, free_port, listening, python, run, serving
from terminal import Terminal

RULE = "progress-not-increasing"
ERAS = [(1, "2025-11-25"), (2, "2026-07-28")]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "step").write_text("0")
    return {"cwd": tmp_path, "env": os.environ | {"MCPLINT_HOME": str(tmp_path), "TERM": "xterm"}}


def use(*target, **options):
    assert run("node", PEERS / "caller.mjs", 2, 60, "progress", *target, **options).returncode == 0


def assert_clears(terminal, revision):
    terminal.shows(f"✓ {RULE}: cleared")
    screen = terminal.shows("Esc back")
    assert any("stepped by 0" in line and "stepped by 1" in line for line in screen.splitlines()), screen
    assert "1 cleared" in screen and revision in screen and "✗" not in screen, screen
    code, left = terminal.quit()
    assert RULE in left, "the report still has the finding"
    return code


@pytest.mark.parametrize(("major", "revision"), ERAS)
def test_over_http(project, major, revision):
    port, proxy = free_port(), free_port()
    server = [python(major), PEERS / "counting.py", "streamable-http", str(port)]
    with Terminal(
        "proxy", "--upstream", f"http://127.0.0.1:{port}/mcp", "--listen", f":{proxy}", **project
    ) as terminal:
        terminal.shows("Point your MCP client at")
        with listening(server, port, cwd=project["cwd"]):
            use("http", f"http://127.0.0.1:{proxy}/mcp")
            terminal.shows(f"✗ {RULE}: progress went from 1 to 1")
        (project["cwd"] / "step").write_text("1")
        with listening(server, port, cwd=project["cwd"]):
            terminal.shows("↻ the server restarted")
            terminal.press("2r")
            assert assert_clears(terminal, revision) == 1


def test_a_call_on_http_with_sse_is_sent_on_that_transport(project):
    with serving("py1", "sse") as url:
        proxy = free_port()
        with Terminal("proxy", "--upstream", url, "--listen", f":{proxy}", **project) as terminal:
            terminal.shows("Point your MCP client at")
            run(*client_command("ts1"), "sse", f"http://127.0.0.1:{proxy}/sse")
            terminal.press("/method:prompts/get\r").shows("1 found; Esc")
            assert "open-failed" not in terminal.press("r").shows("Sent by mcplint: ok")
            terminal.quit()
    assert [capture.name for capture in project["cwd"].glob("calls/*/*")] == ["capture-1.jsonl"]


@pytest.mark.parametrize(("major", "revision"), ERAS)
def test_over_stdio(project, major, revision):
    home = project["cwd"]
    with Terminal("watch", **project | {"cwd": PEERS}) as terminal:
        terminal.shows("Waiting for a capture")
        wrap = ["env", f"MCPLINT_HOME={home}", "MCPLINT_NO_CONFIG=1", MCPLINT, "wrap", "--name=tickets", "--"]
        use("stdio", *wrap, python(major), PEERS / "counting.py", "stdio", cwd=home)
        assert "tickets" in terminal.shows(f"✗ {RULE}: progress went from 1 to 1")
        (home / "step").write_text("1")
        assert "counting.py" in terminal.press("2r").shows("Send this call?")
        terminal.press("y")
        assert assert_clears(terminal, revision) == 0
