"""Where the shape rules differ from the official schemas on purpose. docs/shapes.md gives the reasons."""

import re
from dataclasses import dataclass

from cases import Case


@dataclass(frozen=True)
class Difference:
    name: str
    # The one rule that objects, or none where only the schema does.
    rule: str | None
    # Matches all of "REVISION DEFINITION POINTER MUTATION".
    pattern: str

    def explains(self, revision: str, case: Case, broken: set[str]) -> bool:
        described = f"{revision} {case.kind.definition} {case.pointer} {case.mutation}"
        return broken == {self.rule} - {None} and re.fullmatch(self.pattern, described) is not None


MCP = "io.modelcontextprotocol"
SETTINGS = r"(apabilities/(experimental|extensions|sampling|elicitation|logging|completions)|/params/metadata)\S*"

DIFFERENCES = (
    Difference("Null or a fraction in settings", None, rf'2026\S+ \w+ \S*{SETTINGS} (null|1\.5|{{"\S+": null}})'),
    Difference(
        "A fraction in a form's answer", None, r"\S+ (ElicitResult /result|\w+ \S+Responses/\S+)/content/\S+ 1\.5"
    ),
    Difference("`resultType`", None, r"2026\S+ \w+ /result/resultType .*"),
    Difference("Per-request `_meta`", None, r"2026\S+ \w+Request /params/_meta .+"),
    Difference(
        "Per-request `_meta`", None, rf"2026\S+ \w+ /params/_meta/{MCP}/(protocolVersion|clientCapabilities) .+"
    ),
    Difference("Caching hints", None, r"2026\S+ (\w+ /result/(ttlMs|cacheScope) removed|ReadResourceResult /result )"),
    Difference("`requestId`", "required-member-missing", r"2025-11-25 CancelledNotification /params/requestId removed"),
    Difference("100 completions", "too-many-completions", r"202[45]\S+ CompleteResult \S+/values repeated 101 times"),
    Difference("MIME types in prompts", "mime-type-invalid", r'\S+ GetPromptResult \S+/mimeType ".*'),
    Difference("Task times", "timestamp-invalid", r'\S+ \w+ \S+/(createdAt|lastUpdatedAt) ".*'),
)
