"""The official clients work through `mcplint proxy` as they do without it, and are found clean."""

import json
from contextlib import ExitStack

import pytest
from launch import MCPLINT, client_command, errors_of, lint, run, serving, tour_of

CLIENTS = ["ts1", "ts2", "py1", "py2"]
SERVERS = [("everything", "http"), ("everything", "sse"), ("py1", "http"), ("py2", "http"), ("py2", "sse")]


@pytest.fixture(scope="module")
def urls():
    with ExitStack() as stack:
        yield {server: stack.enter_context(serving(*server)) for server in SERVERS}


@pytest.mark.parametrize("server", SERVERS, ids="-".join)
@pytest.mark.parametrize("client", CLIENTS)
def test_tour_through_the_proxy(client, server, urls, tmp_path):
    name, transport = server
    capture, report = tmp_path / "capture.jsonl", tmp_path / "report.json"
    tour = [*client_command(client), transport]
    direct = tour_of(run(*tour, urls[server]))
    proxy = [MCPLINT, "proxy", "--upstream", urls[server], "--listen", ":0", "--capture", capture]
    proxied = run(*proxy, "--format", "json", "--output", report, "--", *tour, "{url}")

    assert tour_of(proxied) == direct
    assert direct["echo"] == "Echo: héllo 世界" and direct["elicited"] and direct["progressed"]
    live = json.loads(report.read_text())
    assert errors_of(live) == []
    assert proxied.returncode == 0
    assert live["summary"]["unchecked"] == 0 and live["summary"]["messages"] >= 20
    is_stateless = client[2] == "2" and (name, transport) == ("py2", "http")
    assert live["revisions"] == ["2026-07-28" if is_stateless else "2025-11-25"]
    later = lint(capture)
    assert (later["findings"], later["summary"]) == (live["findings"], live["summary"])
