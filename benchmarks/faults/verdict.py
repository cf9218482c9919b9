"""Hold an install's report against the recount."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.faults.recount import Counts, Recount

_FIGURES = ("selections", "wins", "losses", "pending", "reward_total")


@dataclass
class Verdict:
    """`differences` has a line for each figure that is wrong, so it is empty if all is well."""

    lost: int
    counted_twice: int
    conflicting: int
    repeated: int
    differences: list[str]


def counts_of(report: dict[str, Any]) -> Counts:
    """A report's exact figures, keyed as the recount's are."""
    return {
        (name, arm, figure): figures[figure]
        for name, experiment in report["experiments"].items()
        for arm, figures in experiment["arms"].items()
        for figure in _FIGURES
    } | {("ledger", outcome): count for outcome, count in report["ledger"].items()}


def judge(
    truth: Recount,
    report: dict[str, Any],
    of_segment: Callable[[str], dict[str, Any]] | None = None,
) -> Verdict:
    """`of_segment` gives a segment's report."""
    found = counts_of(report)
    excess = {key: found.get(key, 0) - truth.counts.get(key, 0) for key in found | truth.counts}
    differences = [
        f"{' '.join(key)}: reported {found.get(key)}, recounted {truth.counts.get(key)}"
        for key, more in excess.items()
        if more
    ]
    for segment, counts in truth.segments.items() if of_segment else ():
        own = counts_of(of_segment(segment))
        differences += [
            f"{' '.join(key)} in {segment}: reported {own.get(key)}, recounted {counts.get(key)}"
            for key in own | counts
            if key[0] != "ledger" and own.get(key, 0) != counts.get(key, 0)
        ]
    faults = {
        "requests without an answer": truth.unanswered,
        "ids with conflicting or unasked decisions": truth.conflicting,
        "decisions repeated with no hard fault": truth.repeated_in_calm,
        "dead letters beyond the events to refuse": truth.dead_letters
        - truth.counts["ledger", "rejected"],
    }
    differences += [f"{what}: {count}" for what, count in faults.items() if count]

    def events(sign: int) -> int:
        """How many events the report has too many (1) or too few (-1), by its worst measure."""
        tries = sum(max(0, sign * more) for key, more in excess.items() if key[-1] in _FIGURES[:2])
        return max(tries, sign * excess["ledger", "read"])

    lost = max(events(-1), truth.unanswered)
    return Verdict(lost, events(1), truth.conflicting, truth.repeated, differences)
