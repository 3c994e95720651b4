"""A row of the benchmark's table."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    # What it was worked out from.
    basis: str = ""
    at_most: float = inf
    at_least: float = -inf

    def is_missed(self) -> bool:
        return not self.at_least <= self.value <= self.at_most

    def row(self) -> str:
        target = f"≤ {self.at_most:g}" if self.at_most < inf else f"≥ {self.at_least:g}" if self.at_least > -inf else ""
        verdict = ", **missed**" if self.is_missed() else ""
        value = f"{self.value:.3g}" if abs(self.value) < 1000 else f"{self.value:,.0f}"
        return f"| {self.name} | {value}{self.unit} | {target}{verdict} | {self.basis} |"
