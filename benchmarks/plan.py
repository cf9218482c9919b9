"""How much to run."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """`scale` multiplies every size and duration. `only` names the rows wanted, or none for all."""

    runs: int | None = None
    scale: float = 1.0
    only: frozenset[str] = frozenset()

    def rounds(self, default: int = 1) -> range:
        return range(self.runs or default)

    def events(self, count: int) -> int:
        return max(2_000, round(count * self.scale))

    def seconds(self, seconds: float) -> float:
        return max(1.0, seconds * self.scale)

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]
