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
# The sides that are labelled clean, by file.
CLEAN = {
    case["file"]: case["clean"]
    for case in json.loads((RECORDED / "cases.json").read_text())
    if case["file"].startswith("sdk-") and not case["expect"] and {"client", "server"} <= set(case["clean"])
}


def parts_of(name):
    """The lines or entries of a recording, and how to write some of them as a file."""
    text = (RECORDED / name).read_text()
    if name.endswith(".txt"):
        return text.splitlines(keepends=True), "".join
    log = json.loads(text)["log"]
    return log["entries"], lambda entries: json.dumps({"log": log | {"entries": entries}})


def errors_in(folder, sides):
    run = subprocess.run([MCPLINT, "lint", folder, "--format", "json"], capture_output=True, text=True, check=False)
    report = json.loads(run.stdout)
    assert report["summary"]["messages"] > 0
    found = [finding for finding in report["findings"] if finding["level"] == "must" and finding["side"] in sides]
    return [(finding["rule"], finding["message"], finding["occurrences"][0].get("file")) for finding in found]


def start_of(entry):
    return datetime.fromisoformat(entry["startedDateTime"])


def as_of(later, entry):
    """The entry as far as it had got when a later one began."""
    elapsed = (start_of(later) - start_of(entry)) / timedelta(milliseconds=1)
    chunks = entry["response"].get("_chunks", [])
    arrived = [chunk for chunk in chunks if chunk["t"] < elapsed]
    if arrived == chunks:
        return entry
    size = sum(chunk["n"] for chunk in arrived)
    content = entry["response"]["content"]
    content = content | {"size": size, "text": content["text"].encode()[:size].decode(errors="ignore")}
    cut_short = {"_chunks": arrived, "_aborted": "open", "content": content, "bodySize": size}
    return entry | {"time": elapsed, "response": entry["response"] | cut_short}


@pytest.mark.parametrize("name", CLEAN)
def test_joined_late_or_cut_off(name, tmp_path):
    parts, write = parts_of(name)
    (tmp_path / name).write_text(write(parts))
    for cut in range(1, len(parts), 1 + len(parts) // 8):
        earlier = parts[:cut] if name.endswith(".txt") else [as_of(parts[cut], entry) for entry in parts[:cut]]
        (tmp_path / f"from-{cut}-{name}").write_text(write(parts[cut:]))
        (tmp_path / f"until-{cut}-{name}").write_text(write(earlier))
    assert errors_in(tmp_path, CLEAN[name]) == []


@pytest.mark.parametrize("name", [name for name in CLEAN if name.endswith(".har")])
def test_without_the_order_of_events(name, tmp_path):
    entries, write = parts_of(name)
    for entry in entries:
        for holder in (entry, entry["response"]):
            holder.pop("_chunks", None)
            holder.pop("_aborted", None)
    (tmp_path / name).write_text(write(entries))
    assert errors_in(tmp_path, CLEAN[name]) == []


def second_client(entries, delay):
    """The same traffic a little later, with the ids that the server hands out made different."""
    text = json.dumps(entries).replace("sessionId=", "sessionId=b").replace("session_id=", "session_id=b")
    headers = [header for entry in entries for header in entry["response"]["headers"]]
    for issued in {header["value"] for header in headers if header["name"].lower() == "mcp-session-id"}:
        text = text.replace(issued, issued[::-1])
    copies = json.loads(text)
    for entry in copies:
        entry["startedDateTime"] = (start_of(entry) + delay).isoformat()
    return copies


# A copy would repeat what a server must hand out only once: a task id, an authorization code.
REPEATABLE = [name for name in CLEAN if name.endswith(".har") and "tasks" not in name and "oauth" not in name]


@pytest.mark.parametrize("name", REPEATABLE)
def test_interleaved_with_a_second_client(name, tmp_path):
    entries, write = parts_of(name)
    for milliseconds in (0, 17, 90):
        both = entries + second_client(entries, timedelta(milliseconds=milliseconds))
        both.sort(key=start_of)
        (tmp_path / f"{milliseconds}-{name}").write_text(write(both))
    assert errors_in(tmp_path, CLEAN[name]) == []
