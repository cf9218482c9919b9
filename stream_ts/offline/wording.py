"""Phrases that messages about logs and tables share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_NAME_CHARS = 80


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """Such as "'a', 'b' and 40 more"."""
    return _first([f"{name!r:.{_NAME_CHARS}}" for name in names[:most]], len(names)) or "none"


def name_lines(lines: Sequence[int], count: int, unit: str = "line") -> str:
    """Such as "lines 3, 8 and 40 more", given the first few of `count` lines."""
    return f"{unit}{'s' * (count > 1)} {_first(list(map(str, lines[:10])), count)}"


def lookalikes(kind: str, names: Iterable[str]) -> list[str]:
    """A note on the first two names that may be one, spelled in two ways."""
    seen: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"^0+(?=\d)|\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
        if seen.setdefault(plain, name) != name:
            return [f"{seen[plain]!r} and {name!r} count as two {kind}"]
    return []


def _first(shown: list[str], count: int) -> str:
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")
