"""Derives small valid values from a schema: one for each member, item and union arm in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from schemas import Json, Schema, referenced

Path = tuple[str | int, ...]
ENTRY = "com.example/entry"
TEXT_BY_FORMAT = {"uri": "file:///a", "uri-template": "file:///{a}", "byte": "AAAA"}
# The schemas call these plain strings, though the prose asks for more.
TEXT_BY_MEMBER = {"mimeType": "image/png", "createdAt": "2026-01-31T09:30:00Z", "lastUpdatedAt": "2026-01-31T09:30:00Z"}
SCALARS = {"boolean": True, "integer": 1, "number": 0.5, "null": None}


@dataclass(frozen=True)
class Seed:
    value: Json
    # The part that this seed exists to show, and the definitions that describe that part.
    focus: Path = ()
    definitions: tuple[str, ...] = ()

    def inside(self, value: Json, step: str | int) -> "Seed":
        return Seed(value, (step, *self.focus), self.definitions)


def smallest(official: Schema, schema: Json, member: str = "") -> Json:
    return next(seeds(official, schema, member)).value


def seeds(official: Schema, schema: Json, member: str = "", within: tuple[str, ...] = ()) -> Iterator[Seed]:
    """The first is the smallest."""
    if name := referenced(schema):
        if name not in within:
            for seed in seeds(official, official.definitions[name], member, (*within, name)):
                yield seed if seed.focus else Seed(seed.value, (), (name, *seed.definitions))
    elif "anyOf" in schema:
        for arm in schema["anyOf"]:
            yield from seeds(official, arm, member, within)
    elif "allOf" in schema:
        yield from _of_all(official, schema["allOf"], within)
    elif "const" in schema or "enum" in schema:
        yield from map(Seed, schema.get("enum") or [schema["const"]])
    else:
        types = schema.get("type", "object" if "properties" in schema else "string")
        for json_type in [types] if isinstance(types, str) else types:
            yield from _of_type(official, schema, json_type, member, within)


def _of_all(official: Schema, parts: list[Json], within: tuple[str, ...]) -> Iterator[Seed]:
    bases = [smallest(official, part) for part in parts]
    for index, part in enumerate(parts):
        before, after = (
            {k: v for base in some for k, v in base.items()} for some in (bases[:index], bases[index + 1 :])
        )
        for seed in seeds(official, part, "", within):
            # Later parts narrow earlier ones, except in the member on show.
            shown = {step: seed.value[step] for step in seed.focus[:1]}
            yield Seed(before | seed.value | after | shown, seed.focus, seed.definitions)


def _of_type(official: Schema, schema: Json, json_type: str, member: str, within: tuple[str, ...]) -> Iterator[Seed]:
    if json_type == "object":
        members = dict(schema.get("properties", {}))
        base = {name: smallest(official, members.get(name, {}), name) for name in schema.get("required", [])}
        yield Seed(base)
        if isinstance(schema.get("additionalProperties"), dict):
            members[ENTRY] = schema["additionalProperties"]
        for name, part in members.items():
            for seed in seeds(official, part, name, within):
                yield seed.inside(base | {name: seed.value}, name)
    elif json_type == "array":
        yield Seed([])
        for seed in seeds(official, schema.get("items", {}), member, within):
            yield seed.inside([seed.value], 0)
    elif json_type == "string":
        yield Seed(_text(official, schema, member))
    else:
        yield Seed(SCALARS[json_type])


def _text(official: Schema, schema: Json, member: str) -> str:
    if member.endswith("protocolVersion"):
        return official.revision
    if member == "resultType":
        return "complete"
    return TEXT_BY_FORMAT.get(schema.get("format")) or TEXT_BY_MEMBER.get(member, "text")
