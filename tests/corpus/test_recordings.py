"""Clean recordings of the official SDKs stay clean when joined late, cut off or interleaved."""

import json
import os
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RECORDED = ROOT.parent / "shared" / "corpus" / "recorded"
MCPLINT = os.environ.get("MCPLINT", ROOT / "target" / "debug" / "mcplint")
CLEAN = [
    case["file"]
    for case in json.loads((RECORDED / "cases.json").read_text())
    if case["file"].startswith("sdk-") and not case["expect"] and {"client", "server"} <= set(case["clean"])
]


def parts_of(name):
    """The lines or entries of a recording, and how to write some of them as a file."""
    text = (RECORDED / name).read_text()
    if name.endswith(".txt"):
        return text.splitlines(keepends=True), "".join
    log = json.loads(text)["log"]
    return log["entries"], lambda entries: json.dumps({"log": log | {"entries": entries}})


def errors_in(folder):
    run = subprocess.run([MCPLINT, "lint", folder, "--format", "json"], capture_output=True, text=True)
    report = json.loads(run.stdout)
    assert report["summary"]["messages"] > 0
    found = [finding for finding in report["findings"] if finding["level"] == "must"]
    return [(finding["rule"], finding["message"], finding["occurrences"][0].get("file")) for finding in found]


@pytest.mark.parametrize("name", CLEAN)
def test_joined_late_or_cut_off(name, tmp_path):
    parts, write = parts_of(name)
    for cut in range(1, len(parts)):
        (tmp_path / f"from-{cut}-{name}").write_text(write(parts[cut:]))
        (tmp_path / f"until-{cut}-{name}").write_text(write(parts[:cut]))
    assert errors_in(tmp_path) == []


@pytest.mark.parametrize("name", [name for name in CLEAN if name.endswith(".har")])
def test_without_the_order_of_events(name, tmp_path):
    entries, write = parts_of(name)
    for entry in entries:
        for holder in (entry, entry["response"]):
            holder.pop("_chunks", None)
            holder.pop("_aborted", None)
    (tmp_path / name).write_text(write(entries))
    assert errors_in(tmp_path) == []


def second_client(entries, delay):
    """The same traffic a little later, with the ids that the server hands out made different."""
    text = json.dumps(entries).replace("sessionId=", "sessionId=b").replace("session_id=", "session_id=b")
    headers = [header for entry in entries for header in entry["response"]["headers"]]
    for issued in {header["value"] for header in headers if header["name"].lower() == "mcp-session-id"}:
        text = text.replace(issued, issued[::-1])
    copies = json.loads(text)
    for entry in copies:
        entry["startedDateTime"] = (datetime.fromisoformat(entry["startedDateTime"]) + delay).isoformat()
    return copies


# A copy would repeat what a server must hand out only once: a task id, an authorization code.
REPEATABLE = [name for name in CLEAN if name.endswith(".har") and "tasks" not in name and "oauth" not in name]


@pytest.mark.parametrize("name", REPEATABLE)
def test_interleaved_with_a_second_client(name, tmp_path):
    entries, write = parts_of(name)
    for milliseconds in (0, 3, 17, 90, 400):
        both = entries + second_client(entries, timedelta(milliseconds=milliseconds))
        both.sort(key=lambda entry: datetime.fromisoformat(entry["startedDateTime"]))
        (tmp_path / f"{milliseconds}-{name}").write_text(write(both))
    assert errors_in(tmp_path) == []
