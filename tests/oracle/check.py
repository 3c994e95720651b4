#!/usr/bin/env python3
"""Compares mcplint's shape rules with the official JSON Schemas of all five revisions.

tests/oracle/check.py --bin target/debug/mcplint --schemas ../modelcontextprotocol/schema
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from cases import Case, derived, distinct, examples, mutations
from differences import DIFFERENCES
from linting import broken_rules
from schemas import REVISIONS, STATELESS, Schema

BATCH = 400
SAMPLED_MUTATIONS = 1
SHOWN = 20
COLUMNS = ("examples", "seeds", "mutations", "refused", "documented", "unexplained")


def all_cases(official: Schema, folder: Path, random: Random, is_exhaustive: bool) -> list[Case]:
    shown = derived(official)
    originals = [*examples(official, folder), *((case for case, _ in shown) if is_exhaustive else distinct(shown))]
    per_part = sys.maxsize if is_exhaustive else SAMPLED_MUTATIONS
    valid = [case for case in originals if official.accepts(case.kind, case.value)]
    cases = originals + [mutated for case in valid for mutated in mutations(case, random, per_part)]
    # Findings of one cause fold together, so a batch should hold few of each.
    random.shuffle(cases)
    return cases


def judged(binary: Path, official: Schema, cases: list[Case]) -> Iterator[tuple[Case, set[str]]]:
    # Kept apart, or one case could be read as the answer to another, or as the result of its task.
    groups: dict[tuple[str, bool], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.kind.sender, case.kind.definition == "CreateTaskResult"), []).append(case)
    for own in groups.values():
        for start in range(0, len(own), BATCH):
            batch = own[start : start + BATCH]
            yield from zip(batch, broken_rules(binary, official, batch), strict=True)


def compare(binary: Path, official: Schema, cases: list[Case], documented: Counter[str]) -> Counter[str]:
    tally: Counter[str] = Counter()
    for case, broken in judged(binary, official, cases):
        is_accepted = official.accepts(case.kind, case.value)
        tally["mutations" if case.mutation else f"{case.origin}s"] += 1
        tally["refused"] += not is_accepted
        if is_accepted != bool(broken):
            continue
        known = next((known for known in DIFFERENCES if known.explains(official.revision, case, broken)), None)
        tally["documented" if known else "unexplained"] += 1
        if known:
            documented[known.name] += 1
        elif tally["unexplained"] <= SHOWN:
            verdict = ", ".join(sorted(broken)) or "only the schema"
            place = f"{official.revision} {case.kind.definition} {case.pointer} {case.mutation}"
            print(f"{place}: {verdict} objects to {json.dumps(case.value)[:400]}", file=sys.stderr)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="the mcplint binary")
    parser.add_argument("--schemas", type=Path, required=True, help="the folder that holds REVISION/schema.json")
    parser.add_argument("--seed", type=int, default=1, help="chooses the mutations (default: 1)")
    parser.add_argument("--all", action="store_true", help="try every mutation of every seed, which takes minutes")
    parser.add_argument("--tasks", type=Path, help="the tasks extension's schema.json, to compare that too")
    arguments = parser.parse_args()

    documented: Counter[str] = Counter()
    total: Counter[str] = Counter()
    print(" " * 10, *(f"{column:>11}" for column in COLUMNS))
    for revision in REVISIONS:
        official = Schema(arguments.schemas / revision / "schema.json", revision, arguments.tasks)
        folder = arguments.schemas / STATELESS / "examples"
        cases = all_cases(official, folder, Random(arguments.seed), arguments.all)
        tally = compare(arguments.bin, official, cases, documented)
        if not tally["examples"]:
            raise SystemExit(f"there are no examples in {folder}")
        total += tally
        print(revision, *(f"{tally[column]:>11}" for column in COLUMNS), flush=True)
    print("total     ", *(f"{total[column]:>11}" for column in COLUMNS))
    for name, count in documented.most_common():
        print(f"{count:>6} {name}")
    return 1 if total["unexplained"] else 0


if __name__ == "__main__":
    sys.exit(main())
