"""The comparison fails for each reason that `run.py` promises."""

from collections import Counter

from sandbox import Result
from verdicts import Verdict, compare, shortfall

CRASH = {"rule": "server-crashed", "severity": "error", "message": "it exited after a batch"}
WARNING = {"rule": "exit-delayed", "severity": "warning", "message": "it exited late"}


def problems(findings: list[dict[str, str]], label: str = "worth acting on", says: str = "", status: int = 1) -> str:
    verdict = Verdict("notes.stdio", "server-crashed", label, "A client loses its server.", says)
    return "\n".join(compare({"notes.stdio": Result(status, [], findings)}, [verdict])[1])


def test_a_labelled_error_passes_and_a_warning_needs_no_label() -> None:
    assert problems([CRASH, WARNING], says="a batch") == ""


def test_a_warning_about_a_view_needs_a_label() -> None:
    assert "unlabelled" in problems([CRASH, {**WARNING, "rule": "view-load-blocked", "area": "apps"}])


def test_a_verdict_stands_for_one_error_with_its_words() -> None:
    assert "unlabelled error" in problems([CRASH, CRASH])
    assert "unlabelled error" in problems([CRASH], says="a ping")


def test_a_vanished_or_false_error_fails() -> None:
    assert "vanished" in problems([{**CRASH, "severity": "warning"}])
    assert "false error" in problems([CRASH], label="false")


def test_a_probe_that_could_not_run_and_an_unknown_label_fail() -> None:
    assert "status 2" in problems([CRASH], status=2)
    assert "not a label" in problems([CRASH], label="fine")


def test_nine_errors_in_ten_must_be_worth_acting_on() -> None:
    assert not shortfall(Counter({"worth acting on": 9, "pointless": 1}))
    assert shortfall(Counter({"worth acting on": 17, "pointless": 1, "duplicate": 1}))
