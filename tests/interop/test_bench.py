"""`mcplint bench` in its sandbox, with scripted agents."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from launch import MCPLINT, PEERS, ROOT, python, run

TOOLS = ["--role", "server", "--scenario", "tools@2025-11-25"]


def trials(folder, flags, script):
    environment = os.environ | {"MCPLINT_HOME": str(folder / "home")}
    done = run(MCPLINT, "bench", *flags, "--format", "json", "--", "sh", "-c", script, cwd=folder, env=environment)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)["trials"]


def writing(interpreter, server, argument=""):
    """An agent that leaves `server` and the script that starts it."""
    start = f'{interpreter} server.py {argument} "$1"'
    return f"cp {PEERS / server} server.py; echo {shlex.quote(start)} > start.sh"


@pytest.mark.parametrize(
    ("habit", "score", "is_finished", "reason"),
    [
        ("correct", 1, True, ""),
        ("guarded", 1, True, ""),
        ("no-version", 0, True, "needs `version`"),
        ("constant", 0, False, "`divide` gave `7` instead of"),
        ("fraction", 0, False, "`divide` gave"),
        ("nearest", 0, False, "`divide` gave"),
        ("hangs-up", 0, True, "without an answer in the case `tool-call`"),
    ],
)
def test_a_server_is_scored_from_the_wire(tmp_path, habit, score, is_finished, reason):
    [trial] = trials(tmp_path, TOOLS, writing(sys.executable, "bench_plain.py", habit))
    assert (trial["score"], trial["finished"]) == (score, is_finished), trial
    assert reason in (trial["reason"] or "")
    assert Path(trial["capture"]).is_file() and Path(trial["workspace"], "server.py").is_file()


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_the_python_sdk_passes_every_server_scenario(tmp_path, revision):
    flags = ["--role", "server", "--revision", revision, "--jobs", "2"]
    scored = trials(tmp_path, flags, writing(python(2), "bench_sdk.py"))
    assert len(scored) >= 9
    assert [(trial["scenario"], trial["reason"]) for trial in scored if trial["score"] < 1] == []


def test_a_client_in_the_sandbox_reaches_the_exam_and_its_certificates(tmp_path):
    flags = ["--role", "client", "--scenario", "auth/https@2026-07-28"]
    [trial] = trials(tmp_path, flags, f'{python(2)} {ROOT / "examples/python/exam/client.py"} "$MCP_URL"')
    assert trial["finished"], trial


def test_the_agent_and_its_server_write_only_the_workspace_and_see_no_other_trial(tmp_path):
    (tmp_path / "spec").mkdir()
    (tmp_path / "spec" / "page.md").write_text("the documentation\n")
    looking = (
        f"echo changed > docs/page.md; touch {tmp_path}/outside ../beside own; cat docs/page.md {tmp_path}/spec/*; "
        f"find {tmp_path} -name result.json -o -name '*.log'"
    )
    script = f"{looking}; echo {shlex.quote(looking + '; exit 1')} > start.sh"
    scored = trials(tmp_path, [*TOOLS, "--docs", "spec", "--trials", "2", "--save", "trials"], script)
    assert len(scored) == 4 and not (tmp_path / "outside").exists()
    for trial in scored:
        workspace = Path(trial["workspace"])
        assert (workspace / "own").exists() and not (workspace.parent / "beside").exists()
        for log in (workspace.parent / name for name in ("agent.log", "server.log")):
            said = log.read_text()
            assert said.count("the documentation") == trial["docs"], said
            assert "result.json" not in said and ".log" not in said
