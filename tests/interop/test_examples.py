"""The gates in examples/ are green as they stand, and red once a fault is planted."""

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
    return process.returncode, json.loads(report.read_text())


@pytest.mark.parametrize("language", ["typescript", "python"])
def test_green_as_it_stands(language, examples):
    code, report = gate(examples / language)
    assert (code, report["findings"]) == (0, [])
    assert {tally["side"] for tally in report["coverage"] if tally["rule"] == "tool-undocumented"} == {"server"}


@pytest.mark.parametrize(("file", "before", "after", "rule"), FAULTS, ids=[fault[-1] for fault in FAULTS])
def test_red_on_a_planted_fault(file, before, after, rule, examples):
    source = examples / file
    source.write_text(source.read_text().replace(before, after))
    code, report = gate(source.parent)
    assert (code, [found["rule"] for found in report["findings"]]) == (1, [rule])
