"""The official clients reach URL servers through the entry that `mcplint attach` writes, and are found clean."""

import json

import pytest
from launch import MCPLINT, client_command, errors_of, run, serving, tour_of


@pytest.mark.parametrize(
    ("client", "server", "transport", "revision"),
    [
        ("ts2", "py2", "http", "2026-07-28"),
        ("py2", "everything", "http", "2025-11-25"),
        ("ts2", "py1", "http", "2025-11-25"),
        ("ts1", "everything", "sse", "2025-11-25"),
    ],
)
def test_tour_through_the_bridge(client, server, transport, revision, tmp_path):
    config, home = tmp_path / "servers.json", {"HOME": str(tmp_path), "MCPLINT_NO_CONFIG": "1"}
    with serving(server, transport) as url:
        config.write_text(json.dumps({"mcpServers": {"web": {"url": url}}}))
        attached = run(MCPLINT, "attach", config, env=home, cwd=tmp_path)
        entry = json.loads(config.read_text())["mcpServers"]["web"]
        assert "command" in entry, attached.stdout
        variables = [f"{name}={value}" for name, value in (home | entry["env"]).items()]
        tour = tour_of(run(*client_command(client), "stdio", "env", *variables, entry["command"], *entry["args"]))

    assert tour["echo"] == "Echo: héllo 世界" and tour["elicited"] and tour["progressed"] and tour["large"] > 300_000
    report = json.loads(run(MCPLINT, "lint", "--format", "json", env=home, cwd=tmp_path).stdout)
    assert errors_of(report) == [] and report["revisions"] == [revision]
    assert [found["rule"] for found in report["findings"] if found["side"] == "client"] == []
    assert [(outcome["server"], outcome["status"]) for outcome in report["outcomes"]] == [("web", "worked")]
