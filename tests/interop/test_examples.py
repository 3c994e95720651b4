"""The gates in examples/ are green as they stand, and red once a fault is planted or a tool has changed."""

import json
import os
import shutil
from pathlib import Path

import pytest
from launch import MCPLINT, ROOT, free_port, python, run

# The file, its text before and after, and the rule that catches it. examples/README.md plants two more.
FAULTS = [
    ("typescript/server.ts", '.describe("The text to count")', "", "tool-undocumented"),
]

# The file, its text before and after, the server's command, and what the gate says of the change.
BREAKING_CHANGES = {
    "typescript": ("server.ts", "z.string()", "z.string().max(100)", ["node", "dist/server.js"], "text.maxLength"),
    "python": ("server.py", "Field(desc", "Field(max_length=5, desc", [python(2), "server.py"], "texts.maxItems"),
}


@pytest.fixture
def examples(tmp_path):
    copy = shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    (copy / "typescript" / "node_modules").symlink_to(ROOT / "examples" / "typescript" / "node_modules")
    return copy


def gate(folder):
    path = os.pathsep.join([str(Path(MCPLINT).parent), str(Path(python(2)).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "PORT": str(free_port()), "MCPLINT_NO_CONFIG": ""}
    report = folder / "report.json"
    process = run(folder / "gate.sh", "--format", "json", "--output", report, env=variables)
    assert report.exists() and "the command failed" not in process.stderr, process.stdout + process.stderr
    return process.returncode, json.loads(report.read_text()), process.stderr


@pytest.mark.parametrize("language", ["typescript", "python"])
def test_green_as_it_stands(language, examples):
    code, report, said = gate(examples / language)
    assert (code, report["findings"]) == (0, []) and "matches mcplint.lock" in said, said
    assert {tally["side"] for tally in report["coverage"] if tally["rule"] == "tool-undocumented"} == {"server"}


@pytest.mark.parametrize(("file", "before", "after", "rule"), FAULTS, ids=[fault[-1] for fault in FAULTS])
def test_red_on_a_planted_fault(file, before, after, rule, examples):
    source = examples / file
    source.write_text(source.read_text().replace(before, after))
    code, report, _ = gate(source.parent)
    assert (code, [found["rule"] for found in report["findings"]]) == (1, [rule])


@pytest.mark.parametrize("language", BREAKING_CHANGES)
def test_red_on_a_breaking_change_and_green_after_lock(language, examples):
    file, before, after, server, subject = BREAKING_CHANGES[language]
    source = examples / language / file
    source.write_text(source.read_text().replace(before, after))
    code, report, said = gate(source.parent)
    assert (code, report["findings"]) == (1, []) and f"{subject} (breaking)" in said, said
    assert run(MCPLINT, "lock", "--", *server, cwd=source.parent).returncode == 0
    assert gate(source.parent)[0] == 0
