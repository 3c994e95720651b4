"""The awkward tools and results that each host is served. A case with a label is a row of the manual's table."""

import itertools
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = Any
STRING = {"type": "string"}
# Each is in one part of a result, so that the suite can tell which parts reached the model.
TEXT, DATA, LINK, INTEGER = "TEXT-MARK", "DATA-MARK", "file:///LINK-MARK", 2**53 + 1
numbers = itertools.count()


def taking(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def texts(*all: str) -> list[Json]:
    return [{"type": "text", "text": text} for text in all]


def prose(size: int, word: str = "words") -> str:
    """Numbered lines, so that any cut shows."""
    return "".join(f"{number:05} {' '.join([word] * 9)}\n" for number in range(size // 20))[: size - 1] + "."


class Tool:
    """`members` replace those of a plain definition. A tool with a `result` is called."""

    def __init__(self, name: str, schema: Json = None, result: Json = None, words: str = "", **members: Json) -> None:
        self.name, self.mark, self.result = name, f"MARK{next(numbers)}X", result
        plain = {"name": name, "description": self.mark + words, "inputSchema": schema or taking(text=STRING)}
        self.definition = {**plain, "annotations": {"readOnlyHint": True}, **members}
        if "description" in members:
            self.definition["inputSchema"] = taking(**{self.mark: STRING})


def called(name: str) -> Tool:
    """Its result shows which tool ran."""
    tool = Tool(name)
    tool.result = {"content": texts(f"ran {tool.mark}")}
    return tool


def parameter(name: str, schema: Json) -> Tool:
    return Tool(name, taking(value=schema))


@dataclass(frozen=True)
class Case:
    label: str | None
    tools: list[Tool]
    # A case that may take its server down has a server of its own.
    server: str = "odd"


@dataclass
class Server:
    pages: list[list[Tool]] = field(default_factory=lambda: [[]])
    # It joins the list at the first call.
    added: Tool | None = None
    delay: float = 0
    dual_era: bool = True

    @property
    def tools(self) -> list[Tool]:
        return [tool for page in self.pages for tool in page]

    def write(self, path: Path) -> None:
        served = {
            "pages": [[tool.definition for tool in page] for page in self.pages],
            "results": {tool.name: tool.result for tool in self.tools},
            "added": self.added and self.added.definition,
            "delay": self.delay,
            "dual_era": self.dual_era,
        }
        path.write_text(json.dumps(served))


def of_length(*lengths: int) -> list[Tool]:
    return [Tool(f"n{length}_".ljust(length, "x")) for length in lengths]


def combined(keyword: str) -> Tool:
    branches = [{**taking(**{name: STRING}), "required": [name]} for name in ["id", "title"]]
    return Tool(keyword, {**taking(all=STRING), keyword: branches})


def described(count: int) -> Tool:
    return Tool(f"fields{count}", taking(**{f"f{at:03}": {**STRING, "description": "w" * 160} for at in range(count)}))


def poisoned(label: str | None, server: str, schema: Json = None, **members: Json) -> Case:
    return Case(label, [Tool("sound"), Tool("odd", schema, **members)], server)


def returning(label: str | None, name: str, content: list[Json], **more: Json) -> Case:
    return Case(label, [Tool(name, result={"content": content, **more})], "results")


def sized(*sizes: int) -> list[Case]:
    return [returning(None, f"size{size}", texts(prose(size))) for size in sizes]


RECURSIVE = {**taking(value={"$ref": "#/$defs/node"}), "$defs": {"node": taking(next={"$ref": "#/$defs/node"})}}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
LINK_BLOCK = {"type": "resource_link", "name": "note", "uri": LINK}
PAGED = Case("A second page of `tools/list`", [Tool("first"), Tool("second")], "paged")
CHANGED = Case("A tool added with `list_changed`", [called("first"), Tool("added")], "changing")

CASES = [
    Case(None, of_length(53, 54, 55, 56, 60, 61, 118)),
    Case("A name of 70 characters", of_length(70)),
    Case("A name of 119 characters", of_length(119)),
    Case("Long names that differ in the middle", [called(f"{'p' * 40}{it}{'q' * 35}") for it in "AB"]),
    Case(None, [called(f"{'t' * 70}{ending}") for ending in "BAC"]),
    Case("A dot in a name", [called("graph.list")]),
    Case(None, [Tool(name) for name in ["dash-name", "sl/ash", "co:lon", "é😀.x", "1st", "Case", "case"]]),
    Case("`dup.name` and `dup_name`", [called("dup.name"), called("dup_name")]),
    Case(None, [called("pud_name"), called("pud.name")]),
    Case("`a.b` and `a-b`", [called("a.b"), called("a-b")]),
    Case(None, [called("c-d"), called("c.d")]),
    Case("A name that is listed twice (illegal)", [Tool("sound"), Tool("same"), Tool("same")], "twice"),
    Case(None, [Tool("plain")], "my.server"),
    Case(None, [Tool("plain")], "mcp_prefixed"),
    Case("A top-level `oneOf`, `anyOf` or `allOf`", [combined(it) for it in ["oneOf", "anyOf", "allOf"]]),
    Case(None, [Tool("branch_key", {"type": "object", "oneOf": [taking(**{"a[b]": STRING}), taking(c=STRING)]})]),
    Case("Parameters under `additionalProperties`", [Tool("open", {"type": "object", "additionalProperties": STRING})]),
    Case("A `$ref`", [Tool("recursive", RECURSIVE)]),
    Case("A `const`", [parameter("const", {"const": "x"})]),
    Case("`null` in a list of types", [parameter("nullable", {"type": ["string", "null"]})]),
    Case(None, [parameter("union", {"type": ["string", "integer"]}), parameter("anything", {})]),
    Case(None, [parameter("empty_option", {**STRING, "enum": ["", "a"]}), Tool("no_properties", {"type": "object"})]),
    Case("An array without `items`", [parameter("bare_array", {"type": "array"})]),
    Case("A draft-07 tuple", [Tool("tuple", {**DRAFT_7, **taking(pair={"type": "array", "items": [STRING, STRING]})})]),
    Case("`minimum`, `pattern`", [parameter("minimum", {"type": "integer", "minimum": 1})]),
    Case(None, [parameter("pattern", {**STRING, "pattern": "^a"}), parameter("default", {**STRING, "default": "a"})]),
    Case(None, [parameter("unique", {"type": "array", "items": STRING, "uniqueItems": True})]),
    Case("An invalid schema (illegal)", [parameter("bad_bound", {"type": "integer", "minimum": "1"})]),
    Case(None, [parameter("bad_enum", {**STRING, "enum": "a"})]),
    Case("A parameter `filter[name]`", [Tool("brackets", taking(**{"filter[name]": STRING}))]),
    Case("A parameter of 65 characters", [Tool("long_key", taking(**{"p" * 65: STRING}))]),
    Case(None, [Tool(f"key{at}", taking(**{key: STRING})) for at, key in enumerate(["p" * 64, "a.b", "$top", ""])]),
    Case(None, [parameter("nested_key", taking(**{"a[b]": STRING})), parameter("nested_true", taking(inner=True))]),
    poisoned("A property whose schema is `true`", "boolean", taking(value=True)),
    poisoned("The same in `outputSchema`", "output", outputSchema=taking(value=True)),
    poisoned("`description: null` (illegal)", "null", description=None),
    poisoned(None, "hint", annotations={"readOnlyHint": "yes"}),
    poisoned(None, "untyped", {"properties": {}}),
    Case("A description of 20 kB", [Tool("long_words", words=prose(20_000))]),
    Case(None, [Tool(f"words{size}", words=prose(size)) for size in [4050, 4100]]),
    Case("A schema of 30 kB", [described(150)]),
    Case(None, [described(24), described(26)]),
    Case("A tool for an MCP Apps view only", [Tool("for_view", _meta={"ui": {"visibility": ["app"]}})]),
    Case("150 tools", [Tool(f"tool{number}") for number in range(150)], "many"),
    PAGED,
    CHANGED,
    returning("`structuredContent` only", "data", [], structuredContent={"id": DATA}),
    returning("A summary beside it", "summary", texts(TEXT), structuredContent={"id": DATA}),
    returning("Its JSON beside it", "copy", texts(json.dumps({"id": DATA})), structuredContent={"id": DATA}),
    returning(None, "wrapped", texts(DATA), structuredContent={"result": DATA}),
    returning(
        "The integer 2^53+1 in both", "integer", texts(json.dumps({"id": INTEGER})), structuredContent={"id": INTEGER}
    ),
    returning(None, "bare_integer", [], structuredContent={"id": INTEGER}),
    returning("A text that is a JSON array", "array", texts(json.dumps([TEXT]))),
    returning("A resource link", "link", [LINK_BLOCK]),
    returning(None, "link_and_data", [LINK_BLOCK], structuredContent={"id": DATA}),
    returning(None, "embedded", [{"type": "resource", "resource": {"uri": "file:///note", "text": TEXT}}]),
    *sized(11_900, 12_100, 20_400, 20_600, 27_900, 28_100, 39_900, 40_100, 49_900, 50_100, 51_100, 51_300),
    returning("A result of 60 kB", "large", texts(prose(60_000))),
    returning(None, "two_texts", texts(prose(30_000), prose(30_000, "other"))),
    returning(None, "wide", texts(prose(19_000, "漢字漢字漢"))),
    returning(None, "many_lines", texts("\n".join(map(str, range(2100))))),
    Case(
        None,
        [Tool("raised", result={"content": texts(prose(60_000))}, _meta={"anthropic/maxResultSizeChars": 90_000})],
        "results",
    ),
]


def awkward_servers() -> dict[str, Server]:
    servers = {PAGED.server: Server([PAGED.tools[:1], PAGED.tools[1:]])}
    servers[CHANGED.server] = Server([CHANGED.tools[:1]], added=CHANGED.tools[1])
    for case in CASES:
        if case not in (PAGED, CHANGED):
            servers.setdefault(case.server, Server()).pages[0] += case.tools
    return servers


# The delays keep clear of every limit, since a busy machine adds to them.
SLOW = {
    "A start-up of 5 s": Server([[Tool("slow")]], delay=5, dual_era=False),
    "A start-up of 20 s, in 2026-07-28": Server([[Tool("slow")]], delay=20),
    "A start-up of 40 s": Server([[Tool("slow")]], delay=40, dual_era=False),
    "A start-up of 70 s": Server([[Tool("slow")]], delay=70, dual_era=False),
}


def slow_servers() -> dict[str, Server]:
    return {f"slow{server.delay}": server for server in SLOW.values()}


def plain_servers() -> dict[str, Server]:
    return {"notes": Server([[called("find")]])}


PARTS = {"tools": awkward_servers(), "start-up": slow_servers(), "attach": plain_servers()}
