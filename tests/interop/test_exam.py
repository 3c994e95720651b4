"""The clients in examples/ take the whole exam, and fail exactly what their baselines and the docs say."""

import json
import os
import re
import subprocess

import pytest
from launch import ENVIRONMENTS, MCPLINT, PEERS, ROOT, python, run

EXAMPLES = ROOT / "examples"
PATIENCE = 900
ROOT_FILES = ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"]


@pytest.fixture
def typescript(tmp_path, monkeypatch):
    folder = EXAMPLES / "typescript"
    assert run(folder / "node_modules" / ".bin" / "tsc", "-p", folder).returncode == 0
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(tmp_path / "compiled"))
    return [ENVIRONMENTS / "node24" / "bin" / "node", folder / "dist" / "exam" / "client.js"]


@pytest.fixture(name="python")
def warm_python(tmp_path):
    warm, address = PEERS / "warm.py", tmp_path / "warm"
    serve = [python(2), warm, "serve", address, EXAMPLES / "python" / "exam" / "client.py"]
    with subprocess.Popen(serve, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            yield [python(2), "-S", warm, "run", address]
        finally:
            server.kill()


def documented_failures(language):
    """The scenario and revision pairs that the manual's table of failures gives for the language's SDK."""
    section = (ROOT / "docs" / "exam.md").read_text().lower().split("\n## the official sdks\n")[1].split("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("| `")]
    revisions = {"both": ["2025-11-25", "2026-07-28"]}
    return {
        f"{name}@{revision}"
        for _, names, stated, sdk, *_ in rows
        if sdk.strip() in (language, "both")
        for name in re.findall("`(.+?)`", names)
        for revision in revisions.get(stated.strip(), [stated.strip()])
    }


@pytest.mark.parametrize("language", ["typescript", "python"])
def test_only_the_expected_scenarios_fail(language, request, tmp_path):
    baseline, report = EXAMPLES / language / "exam" / "baseline.json", tmp_path / "report.json"
    flags = ["--baseline", baseline, "--fail-on", "warning", "--save", tmp_path / "captures", "--output", report]
    command = [MCPLINT, "exam", *flags, "--jobs", "4", "--timeout", "120", "--", *request.getfixturevalue(language)]
    # Each HTTP client would otherwise parse all of the system's roots.
    (roots := tmp_path / "no-roots").mkdir()
    variables = {name: value for name, value in os.environ.items() if name not in ROOT_FILES}
    variables |= {"MCPLINT_HOME": str(tmp_path / "home"), "SSL_CERT_DIR": str(roots)}
    process = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE, check=False)
    scenarios = json.loads(report.read_text())["scenarios"]
    listed = json.loads(run(MCPLINT, "exam", "--list", "--format", "json").stdout)["scenarios"]

    assert [scenario["name"] for scenario in scenarios] == [scenario["name"] for scenario in listed]
    assert [scenario for scenario in scenarios if scenario["status"] == "failed"] == []
    assert process.returncode == 0, process.stderr
    assert {scenario["name"] for scenario in scenarios if scenario["score"] < 1} == documented_failures(language)
