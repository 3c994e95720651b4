"""The official clients run stdio servers through `mcplint wrap`, which changes no byte."""

import pytest
from launch import MCPLINT, client_command, errors_of, lint, run, server_command, tour_of

# Copies what passes into NAME-PID.in and NAME-PID.out; a client may launch its server twice.
TAP = 'name=$0-$$; tee "$name.in" | "$@" | tee "$name.out"'


def tapped(folder, name, suffix):
    return sorted(path.read_bytes() for path in folder.glob(f"{name}-*.{suffix}"))


@pytest.mark.parametrize("server", ["everything", "py1", "py2"])
@pytest.mark.parametrize("client", ["ts1", "ts2", "py1", "py2"])
def test_tour_through_wrap(client, server, tmp_path):
    inner = ["sh", "-c", TAP, tmp_path / "inner", *server_command(server, "stdio")]
    wrap = ["env", f"MCPLINT_HOME={tmp_path}", MCPLINT, "wrap", "--", *inner]
    tour = tour_of(run(*client_command(client), "stdio", "sh", "-c", TAP, tmp_path / "outer", *wrap))

    assert tour["echo"] == "Echo: héllo 世界" and tour["elicited"] and tour["large"] > 300_000
    for direction in ("in", "out"):
        assert max(map(len, tapped(tmp_path, "outer", direction))) > 300_000
        assert tapped(tmp_path, "outer", direction) == tapped(tmp_path, "inner", direction)
    reports = [lint(capture) for capture in tmp_path.rglob("*.jsonl")]
    assert [error for report in reports for error in errors_of(report)] == []
    assert sum(report["summary"]["messages"] for report in reports) >= 20
    assert all(report["summary"]["unchecked"] == 0 for report in reports)
