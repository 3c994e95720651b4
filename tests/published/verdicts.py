"""Compares the errors of the runs with the model-labelled verdicts in `verdicts.toml`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sandbox import Result

LABELS = ["worth acting on", "pointless", "duplicate", "false"]
LEAST_PERCENT = 90


@dataclass(frozen=True)
class Verdict:
    run: str
    rule: str
    label: str
    reason: str
    # Words of the finding's message, which tell it from others of its rule in that run.
    says: str = ""


def compare(results: Mapping[str, Result], verdicts: Sequence[Verdict]) -> tuple[Counter[str], list[str]]:
    """Returns how many errors have each label, and what is wrong. A verdict stands for exactly one error.

    A warning about MCP Apps counts as an error here, since it usually means a blank view.
    """
    labels: Counter[str] = Counter()
    problems = [f"{it.run}: `{it.label}` is not a label" for it in verdicts if it.label not in LABELS]
    for run, result in results.items():
        if result.status not in (0, 1):
            problems.append(f"{run}: the probe ended with status {result.status}")
        unused = [verdict for verdict in verdicts if verdict.run == run]
        for error in result.errors + result.apps_warnings:
            verdict = next((it for it in unused if it.rule == error["rule"] and it.says in error["message"]), None)
            label = verdict.label if verdict else "unlabelled"
            labels[label] += 1
            if verdict:
                unused.remove(verdict)
            if label in ("unlabelled", "false"):
                problems.append(f"{run}: {label} error {error['rule']}: {error['message']}")
        problems += [f"{run}: the error {verdict.rule} has vanished ({verdict.label})" for verdict in unused]
    return labels, problems


def shortfall(labels: Counter[str]) -> list[str]:
    is_enough = 100 * labels[LABELS[0]] >= LEAST_PERCENT * labels.total()
    return [] if is_enough else [f"fewer than {LEAST_PERCENT}% of the errors are worth acting on"]
