import os
import subprocess
import sys
from pathlib import Path

COMPARE = Path(__file__).with_name("compare.py")
MCPLINT = os.environ["MCPLINT"]


def compare(new, folder):
    return subprocess.run([sys.executable, COMPARE, MCPLINT, new, folder], capture_output=True, text=True, check=False)


def test_only_a_build_that_judges_otherwise_differs(tmp_path):
    (tmp_path / "ping.txt").write_text('--> {"jsonrpc":"2.0","id":1,"method":"ping"}\n<-- {"id":1,"result":{}}\n')
    same = compare(MCPLINT, tmp_path)
    assert (same.returncode, same.stdout) == (0, "0 of 1 recordings differ\n")

    other = tmp_path / "other"
    other.write_text(f'#!/bin/sh\nexec "{MCPLINT}" "$@" --side client\n')
    other.chmod(0o755)
    changed = compare(other, tmp_path)
    assert changed.returncode == 1
    assert "- exit 1" in changed.stdout
    assert "- error[jsonrpc-" in changed.stdout
