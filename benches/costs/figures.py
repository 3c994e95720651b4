"""A row of the benchmark's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    # What it was worked out from.
    basis: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def is_missed(self) -> bool:
        return self.value > (self.at_most or self.value) or self.value < (self.at_least or self.value)

    def row(self) -> str:
        target = f"≤ {self.at_most:g}" if self.at_most else f"≥ {self.at_least:g}" if self.at_least else ""
        verdict = ", **missed**" if self.is_missed() else ""
        value = f"{self.value:.3g}" if abs(self.value) < 1000 else f"{self.value:,.0f}"
        return f"| {self.name} | {value}{self.unit} | {target}{verdict} | {self.basis} |"
