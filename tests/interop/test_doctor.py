"""`doctor` on servers of the official SDKs, over every transport."""

import json
import os
import shlex
import sys

from launch import MCPLINT, PEERS, free_port, listening, python, run, server_command, serving


def doctor(folder, servers, *flags, **variables):
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "MCP_TIMEOUT": "100000"} | variables
    done = run(MCPLINT, "doctor", ".mcp.json", "--no-config", "--format", "json", *flags, cwd=folder, env=environment)
    return done.returncode, json.loads(done.stdout)


def stdio(name):
    command, *args = server_command(name, "stdio")
    return {"command": command, "args": args}


def test_healthy_servers_pass_and_their_shared_names_are_told(tmp_path):
    code, report = doctor(tmp_path, {name: stdio(name) for name in ("py1", "py2")})
    assert (code, [outcome["status"] for outcome in report["outcomes"]]) == (0, ["worked"] * 2), report["findings"]
    assert all(outcome["listed"]["prompts"] and outcome["listed"]["resources"] for outcome in report["outcomes"])
    [shared] = report["doctor"]["sharedNames"]
    assert shared["servers"] == ["py1", "py2"]
    assert "echo" in shared["tools"]


def test_each_transport_opens_and_the_wrong_one_is_named(tmp_path):
    with serving("py2", "http") as new, serving("py1", "sse") as old:
        entries = {"new": ("http", new), "old": ("sse", old), "fallback": ("http", old), "wrong": ("sse", new)}
        code, report = doctor(tmp_path, {name: {"type": kind, "url": url} for name, (kind, url) in entries.items()})
    assert [server["transport"] for server in report["doctor"]["servers"]] == ["http", "sse", "sse", None]
    errors = [finding["rule"] for finding in report["findings"] if finding["severity"] == "error"]
    assert (code, errors) == (1, ["wrong-transport"])


def test_a_needed_login_is_named_and_can_be_done(tmp_path):
    folder, port, callback = tmp_path / "server", free_port(), f"http://127.0.0.1:{free_port()}/callback"
    folder.mkdir()
    servers, trust = {"private": {"type": "http", "url": f"https://127.0.0.1:{port}/mcp"}}, folder / "ca.pem"
    browser = shlex.join(map(str, [sys.executable, PEERS / "browser.py", "--deliver", trust, callback]))
    with listening([python(2), PEERS / "protected.py", folder, str(port), str(free_port())], port):
        _, without = doctor(tmp_path, servers, "--ca-cert", trust)
        login = ["--login", "--redirect-uri", callback]
        code, report = doctor(tmp_path, servers, "--ca-cert", trust, *login, BROWSER=browser)
    assert "needs a login" in without["outcomes"][0]["cause"]
    assert (code, report["outcomes"][0]["status"], report["outcomes"][0]["loggedIn"]) == (0, "worked", True)
