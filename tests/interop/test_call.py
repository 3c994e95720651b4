"""`mcplint call` works on both official SDKs in both eras, and through a login."""

import json
import os
import shlex
import sys
from contextlib import contextmanager

import pytest
from launch import MCPLINT, PEERS, free_port, listening, python, run, server_command, serving

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
SECRETS = {"client_secret", "basic", "code", "verifier", "access_token", "refresh_token"}


@pytest.fixture
def mcplint(tmp_path):
    def invoke(*words, **variables):
        process = run(MCPLINT, *words, env=os.environ | {"MCPLINT_HOME": str(tmp_path)} | variables)
        assert process.returncode == 0, process.stdout + process.stderr
        return process

    return invoke


@contextmanager
def server_words(name, transport, *options):
    """Gives the words that name the server to mcplint."""
    port = free_port()
    command = ["node", PEERS / "server.mjs", transport, str(port), *options]
    if transport == "stdio":
        yield ["--", *(command if name == "ts2" else server_command(name, transport))]
    elif name == "ts2":
        with listening(command, port):
            yield [f"http://127.0.0.1:{port}/mcp"]
    else:
        with serving(name, transport) as url:
            yield [url]


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("name", ["py1", "py2", "everything", "ts2"])
def test_a_call_in_each_era(name, transport, mcplint):
    with server_words(name, transport) as server:
        for revision in [HANDSHAKE, STATELESS] if name[2] == "2" else [HANDSHAKE]:
            flags = ["--revision", revision] if revision == STATELESS else []
            process = mcplint("call", "echo", "message=42", "--format", "json", *flags, *server)
            assert json.loads(process.stdout)["content"][0]["text"] == "Echo: 42"
            assert f"opened {revision}" in process.stderr


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_without_the_handshake_is_found_out(transport, mcplint):
    with server_words("ts2", transport, "stateless") as server:
        process = mcplint("call", "echo", "--args", '{"message": "hi"}', *server)
    assert process.stdout == "Echo: hi\n" and f"opened {STATELESS}" in process.stderr


def test_progress_and_a_form_in_each_era(mcplint):
    with server_words("py2", "http") as server:
        for revision in [HANDSHAKE, STATELESS]:
            target = ["--revision", revision, *server]
            worked = mcplint("call", "trigger-long-running-operation", "duration=0.1", "steps=2", *target)
            assert worked.stdout == "Done\n" and "progress 2/2\n" in worked.stderr
            greeted = mcplint("call", "trigger-elicitation-request", "--answer", "name=Ada", *target)
            assert greeted.stdout == "Hello, Ada\n"


def test_a_task_over_the_old_transport(mcplint):
    with server_words("everything", "sse") as server:
        process = mcplint("call", "simulate-research-query", "topic=owls", "--fail-on", "never", *server)
    assert "owls" in process.stdout and "task working" in process.stderr


def test_a_login_is_stored_refreshed_and_used_by_probe(mcplint, tmp_path):
    folder, port, callback = tmp_path / "server", free_port(), f"http://127.0.0.1:{free_port()}/callback"
    folder.mkdir()
    server = [f"https://127.0.0.1:{port}/mcp", "--ca-cert", folder / "ca.pem"]
    browser = shlex.join(map(str, [sys.executable, PEERS / "browser.py", "--deliver", folder / "ca.pem", callback]))
    with listening([python(2), PEERS / "protected.py", folder, str(port), str(free_port())], port):
        login = ["--login", "--save-login", "--redirect-uri", callback]
        runs = [mcplint("call", "echo", "message=before", *login, *server, BROWSER=browser)]
        runs.append(mcplint("call", "expire", "--revision", STATELESS, *server))
        runs.append(mcplint("call", "echo", "message=after", "--revision", STATELESS, *server))
        probe = mcplint("probe", "--case", "security/*-token", "--format", "json", *server)

    assert [process.stdout for process in runs] == ["Echo: before\n", "Expired\n", "Echo: after\n"]
    assert [outcome["status"] for outcome in json.loads(probe.stdout)["outcomes"]] == ["worked"]
    journal = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]
    assert [value for kind, value in journal if kind in ("grant", "refusal")] == ["authorization_code", "refresh_token"]
    written = "".join(path.read_text() for path in tmp_path.rglob("capture-*.jsonl"))
    written += "".join(process.stdout + process.stderr for process in [*runs, probe])
    assert {kind for kind, _ in journal} >= SECRETS
    assert [kind for kind, secret in journal if kind in SECRETS and secret in written] == []
