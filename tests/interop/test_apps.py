"""A server on the official MCP Apps SDK is clean through `proxy` and under `probe`, and its planted faults are found."""

import json
import os
from contextlib import ExitStack

import pytest
from launch import MCPLINT, PEERS, free_port, listening, run

ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
SERVER = ["node", str(PEERS / "apps.mjs")]
CASES = ["--case", "conformance/read-views", "--case", "conformance/text-fallback"]


@pytest.fixture(scope="module")
def urls():
    with ExitStack() as stack:
        ports = {fault: free_port() for fault in ["none", "origin"]}
        for fault, port in ports.items():
            stack.enter_context(listening([*SERVER, fault, "http", str(port)], port))
        yield {fault: f"http://127.0.0.1:{port}/mcp" for fault, port in ports.items()}


def shown(report):
    """The findings that a default report shows."""
    return [found for found in report["findings"] if not found["pedantic"]]


def passed(report):
    return {tally["rule"] for tally in report["coverage"] if tally["status"] == "passed"}


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize(("fault", "rules"), [("none", []), ("origin", ["view-load-blocked"])])
def test_a_host_through_the_proxy(fault, rules, mode, urls, tmp_path):
    output = tmp_path / "report.json"
    proxy = [MCPLINT, "proxy", "--upstream", urls[fault], "--listen", ":0", "--capture", tmp_path / "capture.jsonl"]
    proxied = run(*proxy, "--output", output, "--", "node", PEERS / "apps-host.mjs", mode, "{url}")

    assert "ui://shop/cart.html has 1050" in proxied.stdout, proxied.stderr
    report = json.loads(output.read_text())
    assert report["revisions"] == [ERAS[mode]]
    assert [found["rule"] for found in shown(report)] == rules
    assert {"view-unreadable", "view-type-wrong", "view-result-empty", "apps-not-declared"} <= passed(report)


def probe(tmp_path, *target):
    return json.loads(run(MCPLINT, "probe", "--format", "json", "--save", tmp_path, *CASES, *target).stdout)


def test_a_sound_server_passes_both_cases_in_both_eras(urls, tmp_path):
    report = probe(tmp_path, urls["none"])
    assert shown(report) == []
    assert {"view-load-blocked", "view-fallback-missing"} <= passed(report)
    ran = [(case["revision"], case["status"]) for case in report["probe"]["cases"]]
    assert sorted(ran) == sorted([(revision, "passed") for revision in ERAS.values()] * 2)


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("dangling", "view-unreadable"),
        ("type", "view-type-wrong"),
        ("misplaced", "view-policy-on-tool"),
        ("fallback", "view-fallback-missing"),
    ],
)
def test_the_probe_finds_a_planted_fault_once(fault, rule, tmp_path):
    [found] = shown(probe(tmp_path, "--", *SERVER, fault, "stdio"))
    assert (found["rule"], sorted(found["revisions"])) == (rule, sorted(ERAS.values()))


@pytest.mark.parametrize(
    ("fault", "rules", "note"),
    [
        ("none", [], "`shop` keeps its tools"),
        ("choosy", [], "`shop` leaves out `show_cart`"),
        ("brittle", ["view-server-needs-apps"], ""),
        ("dangling", ["view-unreadable"], "`shop` keeps its tools"),
    ],
)
def test_doctor_reads_the_views_and_looks_again_without_the_extension(fault, rules, note, tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "MCPLINT_NO_CONFIG": "1"}
    done = run(MCPLINT, "doctor", "--format", "json", "--", *SERVER, fault, "stdio", cwd=tmp_path, env=environment)
    report = json.loads(done.stdout)
    assert [found["rule"] for found in shown(report)] == rules
    assert note in " ".join(report["notes"])
    assert [outcome["server"] for outcome in report["outcomes"]] == ["shop"]
    assert [tool["tokens"] > 0 for tool in report["doctor"]["servers"][0]["tools"]] == [True, False]
