"""Whatever an official client makes of an injected fault, its server is not blamed."""

import json
from contextlib import ExitStack

import pytest
from launch import MCPLINT, client_command, lint, run, serving

CASES = [
    # client, server, fault, whether the tour survives it
    ("ts1", "everything", "drop,on=GET", True),
    ("py2", "everything", "drop,events=2", False),
    ("ts2", "everything", "expire,nth=2", False),
    ("ts2", "py2", "503,retry-after=1", False),
    ("ts2", "py2", "delay=300ms", True),
    ("py2", "py2", "drop", False),
]


@pytest.fixture(scope="module")
def urls():
    with ExitStack() as stack:
        yield {server: stack.enter_context(serving(server, "http")) for server in ["everything", "py2"]}


@pytest.mark.parametrize(("client", "server", "fault", "survives"), CASES)
def test_fault(client, server, fault, survives, urls, tmp_path):
    capture, output = tmp_path / "capture.jsonl", tmp_path / "report.json"
    proxy = [MCPLINT, "proxy", "--upstream", urls[server], "--listen", ":0", "--capture", capture, "--inject", fault]
    process = run(*proxy, "--format", "json", "--output", output, "--", *client_command(client), "http", "{url}")

    report = json.loads(output.read_text())
    assert ('{"lists"' in process.stdout) == survives, process.stderr
    assert any(f"injected `{fault}` into" in note for note in report["notes"])
    assert [found for found in report["findings"] if found["side"] != "client" and found["level"] == "must"] == []
    assert lint(capture)["findings"] == report["findings"]
