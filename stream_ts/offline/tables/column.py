"""One column of a table, and what a sample of its cells looks like."""

import re
from dataclasses import dataclass
from functools import cached_property

from stream_ts.offline.tables import names

TRUE, FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
# The kinds of row in a log that has impressions and rewards apart.
SHOWN, PAID = ("impression", "view", "exposure"), ("click", "conversion", "purchase")
# What exports put in a cell that has no value.
BLANKS = ("-", "--", "\u2013", "\u2014")

_NUMBER = r"(?:[A-Z]{1,3} ?)??[^\w.,]{0,3}[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)? ?(?:\W|[A-Z]{3})?"
_WHOLE = r"(\d+|[1-9]\d{0,2}([.,'\u2019 ]\d{3})+)([.,]0*)?"
_BINARY = rf"(?i)[01]([.,]0*)?|{'|'.join(TRUE + FALSE)}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)([a-z]+,? )?(\d{4}([-/.])\d\d?\3\d\d?|\d\d?([-/.]) ?\d\d?\4 ?\d\d(\d\d)?|\d{4}-\d\d$"
    rf"|(\d\d?[- ])?{_MONTH}[-, ]+(\d\d?[, ]+)?\d\d(\d\d)?)([ T,].*)?"
)
_CLOCK = r"(?i)\d\d?:\d\d.*|\d\d? ?[AP]M"
_MOSTLY = 0.8


def trimmed(cell: str) -> str:
    """SQL for a cell without the space around it, and NULL if that leaves nothing."""
    return rf"nullif(regexp_replace(nfc_normalize({cell}), '^[\s\pZ]+|[\s\pZ]+$', '', 'g'), '')"


@dataclass(eq=False)
class Column:
    """`field` is its name in the table `sheet`. `sample` has "" for an empty cell."""

    name: str
    field: str
    sample: list[str]

    @cached_property
    def cell(self) -> str:
        return trimmed(self.field)

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.sample if cell and cell not in BLANKS]

    @cached_property
    def values(self) -> set[str]:
        return set(self.filled)

    def mostly(self, pattern: str) -> bool:
        """A few bad cells do not hide what a column is: they are reported when it is read."""
        fitting = set(filter(re.compile(pattern).fullmatch, self.values))
        return sum(map(fitting.__contains__, self.filled)) > _MOSTLY * len(self.filled)

    @cached_property
    def is_number(self) -> bool:
        return not self.is_date and self.mostly(rf"(?![A-Z]{{1,2}}\d){_NUMBER}")

    @cached_property
    def is_whole(self) -> bool:
        return self.mostly(_WHOLE)

    @cached_property
    def is_binary(self) -> bool:
        return bool(self.values) and all(map(re.compile(_BINARY).fullmatch, self.values))

    @cached_property
    def is_event(self) -> bool:
        kinds = {value.lower() for value in self.values}
        return len(kinds) == 2 and len(kinds & {*SHOWN}) == len(kinds & {*PAID}) == 1

    @cached_property
    def is_date(self) -> bool:
        return self.mostly(_DATE)

    @cached_property
    def is_clock(self) -> bool:
        return self.mostly(_CLOCK)

    @cached_property
    def is_label(self) -> bool:
        """Whether it tells rows apart, as a row number or an id does, and measures nothing."""
        numbered = self.sample in (
            [str(row + first) for row in range(len(self.sample))] for first in (0, 1)
        )
        unnamed = names.key(self.name) in ("", "index", "unnamed0", "row", "#")
        return unnamed or names.is_id(self.name) or (numbered and len(self.sample) > 3)

    @cached_property
    def is_measure(self) -> bool:
        return (self.is_number or self.is_binary) and not self.is_label
