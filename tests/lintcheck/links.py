#!/usr/bin/env python3
"""Checks every link that a rule can give against checkouts of what it points to. Exits with 1 if one is broken."""

import argparse
import json
import re
import subprocess
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

RULES = Path(__file__).resolve().parents[2] / "rules"
SITE = "https://modelcontextprotocol.io/"
REPOSITORY_FILE = re.compile(r"https://github\.com/modelcontextprotocol/([^/]+)/blob/main/(.+)")
RFC = re.compile(r"https://www\.rfc-editor\.org/rfc/rfc[1-9]\d*(#(section-\d+|appendix-[A-Z])(\.\d+)*)?")
# The site gives no anchor to a deeper heading.
DEEPEST_ON_SITE = 4


def headings(page: Path) -> Iterator[tuple[int, str]]:
    """The depth and the plain text of each heading."""
    prose = re.sub(r"(?ms)^ *(`{3,}).*?^ *\1", "", page.read_text())
    for marks, title in re.findall(r"(?m)^ *(#{1,6}) +(.+)$", prose):
        yield len(marks), re.sub(r"[`*\\]", "", re.sub(r"\[(.*?)\]\(.*?\)", r"\1", title)).strip()


def numbered(slugs: list[str], second: int) -> set[str]:
    """A repeated heading gets a number, which is `second` for the second."""
    return {
        slug if repeat == 0 else f"{slug}-{second + repeat - 1}"
        for slug, count in Counter(slugs).items()
        for repeat in range(count)
    }


def site_slug(title: str) -> str:
    """The anchor that Mintlify, which builds the site, makes of a heading."""
    encoded = quote(re.sub(r"\s+", "-", title.lower()), safe="!*'()")
    joined = re.sub(r"[^\w%]+", "-", re.sub(r"(?<=\w)'(?=[st]\b)", "", encoded)).strip("-")
    return re.sub(r"""[?,;:!'"()\[\]{}]""", "", unquote(joined))


@cache
def anchors(page: Path, is_on_site: bool) -> set[str]:
    if is_on_site:
        return numbered([site_slug(title) for depth, title in headings(page) if depth <= DEEPEST_ON_SITE], 2)
    return numbered([re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for _, title in headings(page)], 1)


def verdict(link: str, checkouts: dict[str, Path]) -> str:
    """`sound`, `unchecked`, or what is wrong with the link."""
    address, _, anchor = link.partition("#")
    if "rfc-editor.org" in address or "ietf.org" in address:
        return "sound" if RFC.fullmatch(link) else "not the usual form of a link to an RFC"
    if is_on_site := address.startswith(SITE):
        path = address.removeprefix(SITE)
        docs = checkouts["modelcontextprotocol"] / "docs"
        if not (docs / path.split("/")[0]).is_dir():
            return "unchecked"
        candidates = [docs / f"{path}.mdx", docs / path / "index.mdx"]
    elif (found := REPOSITORY_FILE.fullmatch(address)) and found[1] in checkouts:
        candidates = [checkouts[found[1]] / found[2]]
    else:
        return "unchecked"
    page = next((candidate for candidate in candidates if candidate.is_file()), None)
    if page is None:
        return "no such page"
    return "sound" if not anchor or unquote(anchor) in anchors(page, is_on_site) else "no such section"


def links(binary: str) -> Iterator[tuple[str, str]]:
    """Each link, after the clause or rule that gives it."""
    ledger = subprocess.run([binary, "rules", "--coverage", "--format", "json"], capture_output=True, check=True)
    for clause in json.loads(ledger.stdout)["clauses"]:
        yield from ((f"{clause['inventory']}/{clause['id']}", link) for link in set(clause["links"].values()))
    for page in sorted(RULES.glob("*/*.md")):
        if source := tomllib.loads(page.read_text().split("+++\n")[1]).get("source"):
            yield page.stem, source


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specification", type=Path, help="a checkout of modelcontextprotocol/modelcontextprotocol")
    parser.add_argument("extensions", type=Path, nargs="*", help="checkouts named ext-auth and ext-tasks")
    parser.add_argument("--bin", default="target/debug/mcplint")
    args = parser.parse_args()
    if not (args.specification / "docs/specification").is_dir():
        parser.error(f"{args.specification} has no docs/specification")
    checkouts = {"modelcontextprotocol": args.specification} | {path.resolve().name: path for path in args.extensions}
    verdicts = [(owner, link, verdict(link, checkouts)) for owner, link in sorted(links(args.bin))]
    broken = [f"{owner}: {what}: {link}" for owner, link, what in verdicts if what not in ("sound", "unchecked")]
    counts = Counter(what for _, _, what in verdicts)
    print(
        *broken, f"{counts['sound']} links are sound, {len(broken)} broken, {counts['unchecked']} unchecked", sep="\n"
    )
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
