"""The messages to compare: official examples, seeds derived from the schemas, and mutations of both."""

import json
import pathlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from schemas import STATELESS, Json, Kind, Schema
from seeds import Path, seeds

REMOVED = "removed"
REPEATED = "repeated 101 times"
EXTENDED = "given another member"
REPLACEMENTS: tuple[Json, ...] = (None, True, 7, -1, 1.5, "not {valid", [], [7], ["text"], {}, {"com.example/a": None})
# Tags that only some revisions, or only some positions, have.
TAGS = ("audio", "resource_link", "tool_use", "array", "url")


@dataclass(frozen=True)
class Case:
    kind: Kind
    value: Json
    origin: Literal["example", "seed"]
    # The part that came from the example, or that the seed shows; after a mutation, what changed.
    focus: Path
    mutation: str = ""

    @property
    def pointer(self) -> str:
        return "/".join(["", self.kind.member, *map(str, self.focus)])


def derived(official: Schema) -> Iterator[tuple[Case, tuple[str, ...]]]:
    """Each seed, and the definitions that describe its focus."""
    for kind in official.kinds:
        for seed in seeds(official, kind.schema):
            value = seed.value
            if kind.definition == "InputRequiredResult":
                value = value | {"resultType": "input_required"}
            if kind.definition == "CancelledNotification":
                value = {"requestId": 1} | value
            if not _is_envelope(kind, seed.focus):
                yield Case(kind, value, "seed", seed.focus), seed.definitions


def distinct(shown: Iterable[tuple[Case, tuple[str, ...]]]) -> Iterator[Case]:
    """One of the seeds that show the same part of a type, which many messages may hold."""
    seen = {}
    for case, definitions in shown:
        kind = case.kind.definition if len(case.focus) < 3 else ""
        seen[kind, case.focus[-3:], definitions, json.dumps(_at(case.value, case.focus))] = case
    yield from seen.values()


def _is_envelope(kind: Kind, path: Path) -> bool:
    return kind.member == "error" and path[:1] in (("code",), ("message",))


def examples(official: Schema, folder: pathlib.Path) -> Iterator[Case]:
    """Each example whose type the revision has, in the smallest message that can hold it."""
    hosts: dict[str, Case] = {}
    for case, definitions in derived(official):
        for name in definitions:
            if name not in hosts or len(case.focus) < len(hosts[name].focus):
                hosts[name] = case
    for file in sorted(folder.glob("*/*.json")):
        example = json.loads(file.read_text(encoding="utf-8"))
        if official.revision != STATELESS:
            example = _without_stateless_meta(example)
        if found := _place(official, hosts, file.parent.name, example):
            yield found
        elif official.revision == STATELESS:
            raise SystemExit(f"no message can hold {file}")


def _place(official: Schema, hosts: dict[str, Case], name: str, example: Json) -> Case | None:
    if host := hosts.get(name):
        return Case(host.kind, _edited(host.value, host.focus, example), "example", host.focus)
    if name.endswith("Error") and not any(kind.definition == name for kind in official.kinds):
        call = next(kind for kind in official.kinds if kind.method == "tools/call")
        general = Kind("Error", "error", call.method, "server", {"$ref": "#/Error"}, call)
        return Case(general, example.get("error", example), "example", ()) if name in official.definitions else None
    for kind in official.kinds:
        if kind.definition == name.removesuffix("Response"):
            return Case(kind, example.get(kind.member, {}), "example", ())
    return None


def _without_stateless_meta(value: Json) -> Json:
    """Those keys would put the message in the stateless era, whatever was negotiated."""
    if not isinstance(value, dict):
        return value
    return {k: _without_stateless_meta(v) for k, v in value.items() if not k.startswith("io.modelcontextprotocol/")}


def mutations(case: Case, random: Random, per_part: int) -> Iterator[Case]:
    """Of a seed's focus, or of every part of an example. The envelope is left alone."""
    part = _at(case.value, case.focus)
    for path in _paths(part, case.focus) if case.origin == "example" else [case.focus]:
        if not path or _is_envelope(case.kind, path):
            continue
        changes = list(_changes(_at(case.value, path), path[-1]))
        for mutation, new in random.sample(changes, min(per_part, len(changes))):
            yield replace(case, value=_edited(case.value, path, new), focus=path, mutation=mutation)


def _changes(old: Json, member: str | int) -> Iterator[tuple[str, Json]]:
    yield REMOVED, ...
    yield from ((json.dumps(new), new) for new in REPLACEMENTS if new != old)
    if member in ("type", "mode"):
        yield from ((json.dumps(new), new) for new in TAGS if new != old)
    if isinstance(old, list):
        yield REPEATED, (old[:1] or ["text"]) * 101
    if isinstance(old, dict):
        yield EXTENDED, old | {"com.example/more": "text"}


def _paths(value: Json, path: Path) -> Iterator[Path]:
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield from _paths(child, (*path, step))


def _at(value: Json, path: Path) -> Json:
    return _at(value[path[0]], path[1:]) if path else value


def _edited(value: Json, path: Path, new: Json) -> Json:
    """A copy with `new` at `path`, or with nothing there if `new` is `...`."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _edited(value[path[0]], path[1:], new)
    if copy[path[0]] is ...:
        del copy[path[0]]
    return copy
