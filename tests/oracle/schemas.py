"""Reads an official schema, and lists the kinds of message that it defines."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
from jsonschema.protocols import Validator

Json = Any
Side = Literal["client", "server"]
STATELESS = "2026-07-28"
REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS)
ERRORS_WITH_DATA = (
    "URLElicitationRequiredError",
    "UnsupportedProtocolVersionError",
    "MissingRequiredClientCapabilityError",
)

# Naming them fails at once if the packages that check them are not installed.
FORMATS = FormatChecker(["uri", "uri-template"])


@FORMATS.checks("byte", raises=ValueError)
def is_base64(value: object) -> bool:
    if isinstance(value, str):
        base64.b64decode(value, validate=True)
    return True


@dataclass(frozen=True, eq=False)
class Kind:
    """One kind of message. A case holds the value of its `member`."""

    definition: str
    member: Literal["params", "result", "error"]
    method: str
    sender: Side
    # What each part of the official schema says of that value.
    schema: Json
    # For a result, the kind of request that it answers.
    request: "Kind | None" = None


class Schema:
    def __init__(self, path: Path, revision: str, tasks_extension: Path | None) -> None:
        document = json.loads(path.read_text(encoding="utf-8"))
        self.revision = revision
        self.definitions: dict[str, Json] = document.get("$defs") or document["definitions"]
        if tasks_extension and revision == STATELESS:
            self.definitions = json.loads(tasks_extension.read_text(encoding="utf-8"))["$defs"] | self.definitions
        self._dialect = Draft202012Validator if "$defs" in document else Draft7Validator
        self._validators: dict[tuple[str, str], Validator] = {}

    def accepts(self, kind: Kind, value: Json) -> bool:
        key = (kind.definition, kind.member)
        if key not in self._validators:
            self._validators[key] = self._dialect(self._inlined(kind.schema), format_checker=FORMATS)
        return self._validators[key].is_valid(value)

    def _inlined(self, schema: Json, within: tuple[str, ...] = ()) -> Json:
        """Following references takes most of a validator's time. A cycle is unrolled three times."""
        if isinstance(schema, list):
            return [self._inlined(item, within) for item in schema]
        if not isinstance(schema, dict):
            return schema
        if name := referenced(schema):
            return {} if within.count(name) == 3 else self._inlined(self.definitions[name], (*within, name))
        return {key: self._inlined(value, within) for key, value in schema.items()}

    @cached_property
    def kinds(self) -> list[Kind]:
        kinds = [*self._sent_by("client"), *self._sent_by("server"), *self._of_tasks_extension()]
        call = next(kind for kind in kinds if kind.method == "tools/call")
        for name in ("InputRequiredResult", "CreateTaskResult"):
            if name in self.definitions:
                kinds.append(self._result(name, call))
        for name in ERRORS_WITH_DATA:
            if name in self.definitions:
                error = self.definitions[name]["properties"]["error"]
                kinds.append(Kind(name, "error", call.method, "server", error, call))
        return kinds

    def _sent_by(self, sender: Side) -> Iterator[Kind]:
        for family in ("Request", "Notification"):
            union = sender.title() + family
            if union not in self.definitions:
                continue
            for name in [referenced(arm) for arm in self.definitions[union].get("anyOf", [])] or [union]:
                kind = self._params(name, sender, family)
                yield kind
                if family == "Request":
                    result = name.replace("Request", "Result")
                    yield self._result(result if result in self.definitions else "Result", kind)

    def _of_tasks_extension(self) -> Iterator[Kind]:
        if "UpdateTaskRequest" not in self.definitions:
            return
        for name in ("GetTaskRequest", "UpdateTaskRequest", "CancelTaskRequest", "TaskStatusNotification"):
            members = self.definitions[name]["allOf"][1]["properties"]
            method, params = members["method"]["const"], members["params"]
            if name.endswith("Notification"):
                yield Kind(name, "params", method, "server", params)
            else:
                request = Kind(name, "params", method, "client", {"allOf": [{"$ref": "#/RequestParams"}, params]})
                yield from (request, self._result(name.replace("Request", "Result"), request))

    def _params(self, name: str, sender: Side, family: str) -> Kind:
        members = self.definitions[name]["properties"]
        # The older schemas describe `_meta` on the envelope alone.
        envelope = self.definitions[f"JSONRPC{family}"]["properties"]["params"]
        return Kind(name, "params", members["method"]["const"], sender, {"allOf": [members["params"], envelope]})

    def _result(self, name: str, request: Kind) -> Kind:
        sender: Side = "server" if request.sender == "client" else "client"
        return Kind(name, "result", request.method, sender, {"$ref": f"#/{name}"}, request)


def referenced(schema: Json) -> str:
    """The name of the definition that `schema` stands for, if any."""
    target = schema.get("$ref")
    return target.rsplit("/", 1)[-1] if isinstance(target, str) else ""
