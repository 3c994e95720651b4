"""Valid MCP messages of many shapes, the same on every run."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

STATELESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
# Stands for the request's id until it is sent. The id has as many digits, so lengths stay true.
ID = "~ID~ID~ID~"
CLIENT = {"name": "bench-client", "version": "2.4.0"}
SERVER = {"name": "bench-server", "version": "1.9.3"}
META = "io.modelcontextprotocol/"

VOCABULARY = (
    "invoice branch deploy customer latency review migrate schema draft owner release quota region ticket "
    "payment archive window cluster summary failed pending weekly the a of for with after before and not"
)
WORDS = VOCABULARY.split()
RARE_WORDS = ["café", "Zürich", "東京", '"quoted"', "line\nbreak", "src/main.rs", "50%", "→"]


def prose(dice: random.Random, words: int) -> str:
    return " ".join(dice.choice(RARE_WORDS if dice.random() < 0.04 else WORDS) for _ in range(words))


def spell(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def closed(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def text_field(dice: random.Random, **more: Any) -> Json:
    return {"type": "string", "description": prose(dice, 6), **more}


@dataclass(frozen=True)
class Tool:
    definition: Json
    # Gives the arguments and the result of one call.
    use: Callable[[random.Random], tuple[Json, Json]]


def structured(content: Json, spelled: str) -> Json:
    return {"content": [{"type": "text", "text": spelled}], "structuredContent": content}


def search_tool(dice: random.Random) -> Tool:
    """As the TypeScript SDK describes one: draft-07, closed objects."""
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    hit = closed(["title", "score"], title={"type": "string"}, score={"type": "number"})
    limit = {"type": "integer", "minimum": 1, "maximum": dice.randrange(50, 500)}
    order = {"type": "string", "enum": ["best", "newest", "oldest"]}

    def use(dice: random.Random) -> tuple[Json, Json]:
        hits = [{"title": prose(dice, 3), "score": round(dice.random(), 3)} for _ in range(dice.randint(4, 11))]
        arguments = {"query": prose(dice, dice.randint(2, 8)), "limit": dice.randint(11, 40), "order": "best"}
        return arguments, structured({"hits": hits, "more": False}, spell({"hits": hits, "more": False}))

    asks = closed(["query"], query=text_field(dice, minLength=1), limit=limit, order=order)
    gives = closed(["hits"], hits={"type": "array", "items": hit}, more={"type": "boolean"})
    return Tool({"inputSchema": asks | draft, "outputSchema": gives | draft}, use)


def record_tool(dice: random.Random) -> Tool:
    """As the Python SDK describes one: `$defs`, optional members, an indented copy as text."""
    note = {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None, "title": "Note"}
    person = {"type": "object", "properties": {"login": {"type": "string"}, "id": {"type": "integer"}}}
    labels = {"type": "array", "items": {"type": "string"}, "title": "Labels"}
    members = {"title": {"type": "string"}, "owner": {"$ref": "#/$defs/Person"}, "labels": labels, "note": note}

    def use(dice: random.Random) -> tuple[Json, Json]:
        arguments = {"title": prose(dice, 7), "labels": dice.sample(WORDS, 3), "note": None}
        owner = {"login": dice.choice(WORDS), "id": dice.randrange(10**7)}
        record = arguments | {"owner": owner, "note": prose(dice, dice.randint(15, 50))}
        return arguments, structured(record, json.dumps(record, indent=2, ensure_ascii=False))

    asks = {"type": "object", "properties": {"title": text_field(dice), "labels": labels, "note": note}}
    gives = {"type": "object", "$defs": {"Person": person}, "properties": members, "required": ["title", "owner"]}
    return Tool({"inputSchema": asks, "outputSchema": gives}, use)


def read_tool(dice: random.Random) -> Tool:
    """Takes a string that has a pattern, and gives only text."""

    def use(dice: random.Random) -> tuple[Json, Json]:
        lines = "\n".join(prose(dice, 10) for _ in range(dice.randint(7, 19)))
        arguments = {"path": "/".join(dice.sample(WORDS, 3)) + ".md", "lines": dice.randint(20, 200)}
        return arguments, {"content": [{"type": "text", "text": lines}]}

    asks = closed(["path"], path=text_field(dice, pattern="^[a-z/]+\\.md$"), lines={"type": "integer"})
    return Tool({"inputSchema": asks, "annotations": {"readOnlyHint": True, "openWorldHint": False}}, use)


def catalog(size: int) -> list[Tool]:
    """As many tools as make a list of about `size` bytes."""
    dice, tools = random.Random(1), list[Tool]()
    while size > 0:
        verb, make = [("search", search_tool), ("create", record_tool), ("read", read_tool)][len(tools) % 3]
        tool = make(dice)
        name = f"{verb}_{dice.choice(WORDS)}_{len(tools)}"
        tools.append(Tool({"name": name, "description": prose(dice, dice.randint(10, 45))} | tool.definition, tool.use))
        size -= len(spell(tools[-1].definition).encode())
    return tools


@dataclass(frozen=True)
class Call:
    method: str
    params: Json
    result: Json
    revision: str = STATELESS

    def request(self) -> str:
        about = {"protocolVersion": STATELESS, "clientInfo": CLIENT, "clientCapabilities": {"elicitation": {}}}
        meta = {"_meta": {META + key: value for key, value in about.items()}} if self.revision == STATELESS else {}
        return with_id({"method": self.method, "params": self.params | meta})

    def response(self) -> str:
        added = {"resultType": "complete", "_meta": {META + "serverInfo": SERVER}} if self.revision == STATELESS else {}
        return with_id({"result": self.result | added})


def with_id(members: Json) -> str:
    return spell({"jsonrpc": "2.0", "id": ID} | members).replace(f'"id":"{ID}"', f'"id":{ID}', 1)


def tool_calls(tools: list[Tool], count: int, revision: str = STATELESS) -> list[Call]:
    dice, calls = random.Random(2), []
    for tool in dice.choices(tools, k=count):
        arguments, result = tool.use(dice)
        calls.append(Call("tools/call", {"name": tool.definition["name"], "arguments": arguments}, result, revision))
    return calls


def listing(tools: list[Tool], changing: int = 0, revision: str = STATELESS) -> Call:
    """The last `changing` tools are described differently in every answer."""
    definitions = [tool.definition for tool in tools]
    for at in range(len(tools) - changing, len(tools)):
        definitions[at] = definitions[at] | {"description": f"{definitions[at]['description']} {ID}"}
    caching = {"ttlMs": 60_000, "cacheScope": "private"} if revision == STATELESS else {}
    return Call("tools/list", {}, {"tools": definitions} | caching, revision)


def handshake() -> Call:
    params = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT}
    result = {"protocolVersion": HANDSHAKE, "capabilities": {"tools": {}}, "serverInfo": SERVER}
    return Call("initialize", params, result, HANDSHAKE)


def numbered(text: str, number: int) -> str:
    return text.replace(ID, str(10 ** (len(ID) - 1) + number))
