"""Runs inside the sandbox: one turn of one host, in which the mock model calls every tool that has a result.

It leaves the captures and `seen.json`, which holds what reached the model, in the run's folder.
"""

import dataclasses
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import cases
import launchers
import mock_model
from mock_model import Call, Request

# Hosts share out a budget among the results of one turn, so a larger result gets a turn of its own.
SMALL_RESULT = 2000
CALLS_AT_ONCE = 4
LONGEST_START = 90
LONGEST_TURN = 600


def find(tool: cases.Tool, offered: Sequence[mock_model.Tool]) -> mock_model.Tool | None:
    return next(
        (it for it in offered if tool.mark in it.description or tool.mark in (it.schema or {}).get("properties", {})),
        None,
    )


class Model:
    def __init__(self, servers: dict[str, cases.Server], folder: Path) -> None:
        self.servers, self.folder, self.started = servers, folder, time.monotonic()
        self.first: Request | None = None
        # By mark, each tool as it was first offered. A host that compacts its context may go back to an older list.
        self.offered: dict[str, mock_model.Tool] = {}
        self.tools = [tool for server in servers.values() for tool in [*server.tools, server.added] if tool]
        self.turns: list[list[Call]] | None = None
        self.marks: dict[str, str] = {}
        self.results: dict[str, str] = {}

    def reply(self, request: Request) -> Sequence[Call]:
        for tool in self.tools:
            if tool.mark not in self.offered and (offered := find(tool, request.tools)):
                self.offered[tool.mark] = offered
        print(f"{time.monotonic() - self.started:.1f} s: the model is offered {len(request.tools)} tools", flush=True)
        for call, text in request.results.items():
            if call in self.marks:
                self.results.setdefault(self.marks[call], text)
        if self.first is None:
            self.first = request
            self.wait_for_servers()
            # No host has this tool, so each answers with an error, and with the tools that it has by now.
            return [Call(mock_model.Tool("wait", "", {}))]
        if self.turns is None:
            self.turns = self.plan(request)
        return self.turns.pop(0) if self.turns else []

    def wait_for_servers(self) -> None:
        while time.monotonic() < self.started + LONGEST_START:
            if all((self.folder / f"{name}.json.listed").exists() for name in self.servers):
                break
            time.sleep(0.5)
        time.sleep(3)

    def plan(self, request: Request) -> list[list[Call]]:
        small: list[Call] = []
        large: list[Call] = []
        for tool in (tool for server in self.servers.values() for tool in server.tools if tool.result):
            if offered := find(tool, request.tools):
                # Some hosts stop a model that repeats its arguments.
                call = Call(offered, {"text": tool.mark})
                self.marks[call.id] = tool.mark
                (small if len(json.dumps(tool.result)) < SMALL_RESULT else large).append(call)
        return [small[at : at + CALLS_AT_ONCE] for at in range(0, len(small), CALLS_AT_ONCE)] + [[it] for it in large]

    def seen(self) -> cases.Json:
        assert self.first, "the host never asked the model"
        return {
            "at_first": [tool.mark for tool in self.tools if find(tool, self.first.tools)],
            "tools": {mark: {**dataclasses.asdict(it), "name": it.full_name} for mark, it in self.offered.items()},
            "results": self.results,
        }


def main(host: str, part: str, mcplint: str, folder: Path) -> None:
    servers = cases.PARTS[part]
    commands = {}
    for name, server in servers.items():
        server.write(folder / f"{name}.json")
        command = [sys.executable, "-IS", str(Path(__file__).with_name("server.py")), str(folder / f"{name}.json")]
        wrap = [mcplint, "wrap", f"--name={name}", f"--capture={folder / name}.jsonl", "--"]
        commands[name] = [*wrap, *command] if part == "tools" else command
    model = Model(servers, folder)
    with mock_model.serve(model.reply) as url:
        setup = launchers.HOSTS[host].setup(url, commands)
        launchers.configure(setup)
        if part == "attach":
            subprocess.run([mcplint, "attach", host], check=True)
        launchers.take_turn(setup, "go", LONGEST_TURN)
    if part == "attach":
        subprocess.run([mcplint, "lint", "--format=json", f"--output={folder / 'report.json'}"], check=False)
    (folder / "seen.json").write_text(json.dumps(model.seen()))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
