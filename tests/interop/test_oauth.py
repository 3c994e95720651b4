"""The official clients log in, call a tool and refresh through either proxy, are found clean, and leak no secret."""

import json
import os
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from launch import ENVIRONMENTS, MCPLINT, PEERS, errors_of, free_port, lint, listening, python, run

# NODE_USE_ENV_PROXY came with Node 24.
NODE_24 = ENVIRONMENTS / "node24" / "bin" / "node"
SECRETS = {"client_secret", "basic", "code", "verifier", "access_token", "refresh_token"}
MODES = {"reverse": [], "tls": ["--tls"], "forward": ["--forward"]}
CASES = [(mode, client) for mode in ["reverse", "forward"] for client in ["ts1", "ts2", "py1", "py2"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    with listening([python(2), PEERS / "protected.py", folder, str(port), str(free_port())], port):
        yield SimpleNamespace(
            url=f"https://127.0.0.1:{port}/mcp", ca=folder / "ca.pem", journal=folder / "journal.jsonl"
        )


def log_in(server, client, folder, *flags):
    node = NODE_24 if "--forward" in flags else "node"
    command = [node, PEERS / "login.mjs", client[2]] if client[:2] == "ts" else [python(client[2]), PEERS / "login.py"]
    browser = [sys.executable, PEERS / "browser.py", server.ca]
    proxy = [MCPLINT, "-vv", "proxy", "--upstream", server.url, "--ca-cert", server.ca, "--listen", ":0", *flags]
    outputs = ["--capture", folder / "capture.jsonl", "--format", "json", "--output", folder / "report.json"]
    server.journal.write_text("")
    environment = os.environ | {"MCPLINT_HOME": str(folder / "home")}
    process = run(*proxy, *outputs, "--", *command, "{url}", *browser, env=environment)
    return process, [json.loads(line) for line in server.journal.read_text().splitlines()]


@pytest.mark.parametrize(("mode", "client"), [*CASES, ("tls", "ts2"), ("tls", "py2")])
def test_login_call_and_refresh(mode, client, server, tmp_path):
    process, journal = log_in(server, client, tmp_path, *MODES[mode])

    seen = [json.loads(line) for line in process.stdout.splitlines() if line.startswith('{"echoes"')]
    assert seen == [{"echoes": ["Echo: before", "Echo: after"], "logins": 1}], process.stderr
    assert [value for kind, value in journal if kind in ("grant", "refusal")] == ["authorization_code", "refresh_token"]

    capture, report = (tmp_path / "capture.jsonl").read_text(), (tmp_path / "report.json").read_text()
    records = [json.loads(line) for line in capture.splitlines()]
    paths = [urlsplit(record["url"]).path for record in records if record["type"] == "request"]
    browsers_leg = [] if mode == "forward" else ["/tenant/authorize", "/callback"]
    steps = [path for path in paths if path != "/mcp" and "/.well-known/" not in path]
    assert steps == ["/tenant/register", *browsers_leg, "/tenant/token", "/tenant/token"]
    assert any(record.get("relayed") for record in records) == (mode != "forward")
    assert any(record["type"] == "action" for record in records) == (mode != "forward")

    live, later = json.loads(report), lint(tmp_path / "capture.jsonl")
    assert errors_of(live) == []
    assert process.returncode == 0 and live["summary"]["unchecked"] == 0
    assert (later["findings"], later["summary"]) == (live["findings"], live["summary"])

    kept = "".join(path.read_text() for path in (tmp_path / "home").rglob("*.json"))
    written = capture + report + kept + process.stdout + process.stderr
    assert {kind for kind, _ in journal} >= SECRETS
    assert [kind for kind, secret in journal if kind in SECRETS and secret in written] == []


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere mcp-remote ignores BROWSER and opens the real one")
def test_mcp_remote_logs_in_although_it_encodes_the_port(server, tmp_path):
    proxy = [MCPLINT, "proxy", "--upstream", server.url, "--ca-cert", server.ca, "--listen", ":0"]
    outputs = ["--capture", tmp_path / "capture.jsonl", "--format", "json", "--output", tmp_path / "report.json"]
    host = [sys.executable, PEERS / "remote.py", "{url}", free_port(), server.ca, tmp_path]
    server.journal.write_text("")
    process = run(*proxy, *outputs, "--", *host, env=os.environ | {"MCPLINT_HOME": str(tmp_path / "home")})

    assert json.loads(process.stdout or "null") == ["Echo: before", "Expired", "Echo: after"], process.stderr
    journal = [json.loads(line) for line in server.journal.read_text().splitlines()]
    assert [value for kind, value in journal if kind in ("grant", "refusal")] == ["authorization_code", "refresh_token"]
    capture, report = (tmp_path / "capture.jsonl").read_text(), (tmp_path / "report.json").read_text()
    assert "/.mcplint/https/127.0.0.1%3A" in capture
    assert errors_of(json.loads(report)) == [] and process.returncode == 0
    assert [kind for kind, secret in journal if kind in SECRETS and secret in capture + report] == []


def test_without_rewriting_the_client_cannot_log_in(server, tmp_path):
    process, journal = log_in(server, "ts2", tmp_path, "--no-rewrite")
    assert process.returncode == 1 and journal == []
    [outcome] = json.loads((tmp_path / "report.json").read_text())["outcomes"]
    assert (outcome["status"], outcome["stage"]) == ("failed", "login")
