"""Holds what mcplint says of each case to what reached the model, and words the latter for the manual's table."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import cases
from cases import Json


@dataclass(frozen=True)
class Check:
    """One thing about one tool, in words that are equal if mcplint is right."""

    tool: cases.Tool
    subject: str
    seen: object
    predicted: object
    # What the manual's table says of it, if it is worth a word.
    cell: str | None = None


def fates(report: Json, server: str) -> list[Json]:
    outcome = next(it for it in report["outcomes"] if it["server"] == server)
    return [tool for host in outcome.get("hosts", []) for tool in host["tools"]]


def without_framing(schema: Json, served: Json) -> Json:
    """Takes out what hosts add to or remove from every schema, which tells a model nothing new."""
    properties = {name: it for name, it in schema.get("properties", {}).items() if name != "wait_for_previous"}
    plain = {key: it for key, it in schema.items() if key not in ("$schema", "type")}
    if served.keys() <= {"$schema", "$defs", "type", "properties"} and plain.get("additionalProperties") is False:
        del plain["additionalProperties"]
    return {**plain, "properties": properties}


def is_altered(tool: cases.Tool, seen: Json) -> bool:
    served = tool.definition["inputSchema"]
    is_rewritten = without_framing(seen["schema"], served) != without_framing(served, served)
    return bool(is_rewritten or seen["description"] != (tool.definition["description"] or ""))


def alteration(tool: cases.Tool, seen: Json) -> str:
    served, schema = tool.definition["inputSchema"], seen["schema"]
    if (tool.definition["description"] or "") not in seen["description"]:
        return "**cut**"
    if '"description"' in json.dumps(served) and '"description"' not in json.dumps(schema):
        return "**descriptions stripped**"
    if served.get("additionalProperties") and not schema["additionalProperties"]:
        return "**forbidden**"
    value, sent = schema.get("properties", {}).get("value"), served.get("properties", {}).get("value")
    if isinstance(sent, dict) and value.items() < sent.items():
        return "**stripped**"
    if value is not None and '"string"' in json.dumps(value) and '"string"' not in json.dumps(sent):
        return "rewritten" if "enum" in value else "**made strings**"
    return "rewritten"


def definitions(name: str, server: cases.Server, seen: Json, report: Json, rules: set[str]) -> Iterator[Check]:
    listed = fates(report, name)
    cell: str | None
    is_down = not any(tool.mark in seen["tools"] for tool in server.tools)
    for at, tool in enumerate(server.tools):
        offered = seen["tools"].get(tool.mark)
        if at >= len(listed):
            # The host never asked for this page, so the capture does not hold the tool.
            yield Check(tool, "offered", bool(offered), "host-ignores-next-page" not in rules, "**never read**")
            continue
        is_for_view = "ui" in tool.definition.get("_meta", {})
        if offered is None:
            cell = "hidden" if is_for_view else "**all tools lost**" if is_down else "**dropped**"
            yield Check(tool, "name", None, listed[at]["modelName"], cell)
            continue
        is_kept = re.fullmatch(f".*[_-]{re.escape(tool.name)}", offered["name"])
        cell = "offered to the model" if is_for_view else None if is_kept else "renamed"
        yield Check(tool, "name", offered["name"], listed[at]["modelName"], cell)
        altered = is_altered(tool, offered)
        # A mock cannot show what rests on a bug report.
        predicted = any(reason["fate"] == "altered" and not reason["report"] for reason in listed[at]["reasons"])
        yield Check(tool, "altered", altered, predicted, alteration(tool, offered) if altered else None)
    if server.added:
        is_offered = server.added.mark in seen["tools"]
        cell = None if is_offered else "**ignored**"
        yield Check(server.added, "offered", is_offered, "host-ignores-list-change" not in rules, cell)


def losses(result: Json, got: str) -> dict[str, str]:
    """Returns what the model did not get of a result, by the rule that should report it."""
    sent, blocks = json.dumps(result), [it["text"] for it in result["content"] if "text" in it]
    if "error" in got.lower() and cases.TEXT in sent:
        return {"host-refuses-result": "**an error**"}
    if len(sent) > 2000:
        return {} if all(text in got for text in blocks) else {"host-cuts-result": "**cut**"}
    if str(cases.INTEGER - 1) in got:
        return {"host-rounds-integer": "both forms" if str(cases.INTEGER) in got else "**rounded**"}
    marks = {cases.TEXT: "text", cases.DATA: "data", str(cases.INTEGER): "data", cases.LINK: "link"}
    lost = [f"**{part} lost**" for mark, part in marks.items() if mark in sent and mark not in got]
    ran_another = any(text.startswith("ran ") and text not in got for text in blocks)
    return {"host-drops-content": lost[0]} if lost else {"none": "**another tool ran**"} if ran_another else {}


def rules_about(report: Json, host: str, server: str, tool: str | None = None) -> set[str]:
    """Returns the rules of the host's errors and warnings on the server, or on the calls of one of its tools."""
    return {
        finding["rule"]
        for finding in report["findings"]
        if finding.get("hosts") == [host] and finding["severity"] != "advice"
        for it in finding["occurrences"]
        if it["server"] == server and (tool is None or it.get("method") == "tools/call" and it["target"] == tool)
    }


def of_tools(host: str, seen: Json, report: Json) -> Iterator[Check]:
    for name, server in cases.PARTS["tools"].items():
        yield from definitions(name, server, seen, report, rules_about(report, host, name))
        for tool in server.tools:
            if tool.result and tool.mark in seen["tools"]:
                lost = losses(tool.result, seen["results"][tool.mark])
                predicted = rules_about(report, host, name, tool.name)
                yield Check(tool, "result", sorted(lost), sorted(predicted), ", ".join(lost.values()) or None)


def slow_capture(name: str, server: cases.Server) -> list[Json]:
    """The opening of a client that waits for as long as it takes, which a host that gives up cannot record."""
    info = {"name": "patient", "version": "1"}
    if server.dual_era:
        meta = {"protocolVersion": "2026-07-28", "clientInfo": info, "clientCapabilities": {}}
        params: Json = {"_meta": {f"io.modelcontextprotocol/{key}": it for key, it in meta.items()}}
        method, result = "server/discover", {"supportedVersions": ["2026-07-28"], "resultType": "complete"}
    else:
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        method, result = "initialize", {"protocolVersion": "2025-11-25"}
    header = {"type": "capture", "version": 1, "creator": info, "source": "wrap", "fromStart": True, "name": name}
    said = [("client", 0, {"method": method, "params": params}), ("server", server.delay, {"result": result})]
    return [{**header, "at": 0}] + [
        {
            "type": "frame",
            "from": side,
            "kind": "line",
            "at": at * 10**6,
            "text": json.dumps({"jsonrpc": "2.0", "id": 1, **it}),
        }
        for side, at, it in said
    ]


def of_start_up(host: str, seen: Json, report: Json) -> Iterator[Check]:
    for name, server in cases.PARTS["start-up"].items():
        tool = server.tools[0]
        late = "**not in the first request**" if tool.mark in seen["tools"] else "**no tools**"
        cell = None if tool.mark in seen["at_first"] else late
        findings = [it for it in report["findings"] if it["rule"] == "host-start-too-slow"]
        severities = [it["severity"] for it in findings if any(one["server"] == name for one in it["occurrences"])]
        words = {"warning": "**not in the first request**", "error": "**no tools**"}
        yield Check(tool, f"start-up of {server.delay} s", cell, words[severities[0]] if severities else None, cell)


def of_attach(host: str, seen: Json, report: Json) -> Iterator[Check]:
    """`report` is that of a bare `lint`, which has to tell the host from its `clientInfo`."""
    [(name, server)], [outcome] = cases.PARTS["attach"].items(), report["outcomes"]
    [tool] = server.tools
    yield Check(
        tool, "outcome", (name, "worked", 1), (outcome["server"], outcome["status"], outcome["calls"]["succeeded"])
    )
    yield Check(tool, "host", [host], [it["host"] for it in outcome.get("hosts", [])])
    yield Check(tool, "result", {}, losses(tool.result, seen["results"].get(tool.mark, "")))
    errors = [it["rule"] for it in report["findings"] if it["severity"] == "error" and it["side"] == "server"]
    yield Check(tool, "errors", [], errors)
    yield from definitions(name, server, seen, report, set())


def table(checks: dict[str, list[Check]], titles: dict[str, str]) -> str:
    """`checks` are by host."""
    rows = [(case.label, case.tools) for case in cases.CASES if case.label]
    rows += [(label, server.tools) for label, server in cases.SLOW.items()]
    lines = [["Served", *(titles[host] for host in checks)], ["---"] * (1 + len(checks))]
    for label, tools in rows:
        cells = [{it.cell for it in own if it.tool in tools and it.cell} for own in checks.values()]
        if len(tools) > 1:
            cells = [{"**one lost**"} if "**dropped**" in cell else cell for cell in cells]
        lines.append([label, *(", ".join(sorted(cell)) or "ok" for cell in cells)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
