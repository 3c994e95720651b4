"""`lock` and `diff` on the schemas that pydantic and zod really write, and through a login."""

import json
import os
import shlex
import sys

import pytest
from launch import MCPLINT, PEERS, free_port, listening, python, run

SERVERS = {
    "py1": [python(1), PEERS / "contract.py"],
    "py2": [python(2), PEERS / "contract.py"],
    "ts1": ["node", PEERS / "contract.mjs", "1"],
    "ts2": ["node", PEERS / "contract.mjs", "2"],
}


def places(process, is_breaking):
    """Each tool and schema that has a difference of this kind."""
    assert process.returncode == 1, process.stderr
    found = [
        it["subject"].split(" ") for it in json.loads(process.stdout)["differences"] if it["breaking"] == is_breaking
    ]
    return {(tool, path.split(".")[0]) for tool, path in found}


@pytest.mark.parametrize("server", SERVERS)
def test_a_wider_type_breaks_only_output_and_a_narrower_only_input(server, tmp_path):
    def mcplint(*words, cwd=tmp_path):
        return run(MCPLINT, *words, cwd=cwd)

    written = mcplint("lock", "--file", "narrow.lock", "--", *SERVERS[server])
    assert written.returncode == 0, written.stderr
    text = (tmp_path / "narrow.lock").read_text()
    tools = json.loads(text)["tools"]
    assert len(tools) == 12 and str(tmp_path) not in text

    # In another folder, as on another machine.
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "mcplint.lock").write_text(text)
    assert mcplint("lock", "--env", "WIDE=1", "--", *SERVERS[server], cwd=elsewhere).returncode == 0

    widened = mcplint("diff", "narrow.lock", "elsewhere", "--format", "json")
    assert places(widened, True) == {(tool, "outputSchema") for tool in tools}
    assert {(tool, "inputSchema") for tool in tools} <= places(widened, False)
    assert all(member.endswith("Schema") for _, member in places(widened, False))
    narrowed = mcplint("diff", "elsewhere", "narrow.lock", "--format", "json")
    assert places(narrowed, True) == {(tool, "inputSchema") for tool in tools}


def test_a_protected_server_is_locked_through_a_login(tmp_path):
    folder, port, callback = tmp_path / "server", free_port(), f"http://127.0.0.1:{free_port()}/callback"
    folder.mkdir()
    server = [f"https://127.0.0.1:{port}/mcp", "--ca-cert", folder / "ca.pem"]
    browser = shlex.join(map(str, [sys.executable, PEERS / "browser.py", "--deliver", folder / "ca.pem", callback]))
    options = {"cwd": tmp_path, "env": os.environ | {"MCPLINT_HOME": str(tmp_path), "BROWSER": browser}}
    with listening([python(2), PEERS / "protected.py", folder, str(port), str(free_port())], port):
        refused = run(MCPLINT, "lock", *server, **options)
        assert refused.returncode == 2 and "--login" in refused.stderr and not (tmp_path / "mcplint.lock").exists()
        for words in [["--login", "--save-login", "--redirect-uri", callback], ["--check"]]:
            process = run(MCPLINT, "lock", *words, *server, **options)
            assert process.returncode == 0, process.stderr
    assert "echo" in json.loads((tmp_path / "mcplint.lock").read_text())["tools"]
