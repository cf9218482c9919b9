"""Which column of a table holds what: by the user's word, or else by its name and its values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.columns import ROLES, Columns, option
from stream_ts.offline.tables.sheet import Sheet
from stream_ts.offline.wording import listed

_HEADER_SHOWN = 30


@dataclass
class Roles:
    """`free` are the columns that nothing has taken, and that the user has not set aside."""

    given: Columns
    header: list[Column]
    free: list[Column]
    taken: dict[str, list[Column]] = field(default_factory=dict)

    def __contains__(self, role: str) -> bool:
        return role in self.taken

    def __getitem__(self, role: str) -> Column:
        return self.taken[role][0]

    def are_sums(self) -> bool:
        return any(role in self for role in ("tries", "count", "losses"))

    def is_open(self, role: str) -> bool:
        return role not in self and getattr(self.given, role) is None

    def take(self, role: str, *columns: Column | None) -> None:
        if found := [column for column in columns if column]:
            self.taken[role] = found
            self.free = [column for column in self.free if column not in found]

    def release(self, role: str) -> None:
        self.free += self.taken.pop(role)

    def ranked(self, role: str, fits: Callable[[Column], bool] = bool) -> list[Column]:
        """The free columns whose names suggest a role, the likeliest first."""
        ranks = {column: names.rank(role, column.name) for column in self.free}
        found = [column for column in ranks if ranks[column] is not None and fits(column)]
        return sorted(found, key=lambda column: ranks[column] or 0)

    def seek(self, role: str, fits: Callable[[Column], bool] = bool) -> None:
        """Take the likeliest column. A usual name needs no other sign; equals are asked about."""
        found = self.ranked(role, lambda one: names.is_usual(role, one.name) or fits(one))
        if not (found and self.is_open(role)):
            return
        best = names.rank(role, found[0].name)
        equals = [column for column in found if names.rank(role, column.name) == best]
        # "Ad name" and "Ad ID" are one thing if they always go together.
        together = set(zip(*(column.sample for column in equals), strict=True))
        same = role in ("arm", "experiment") and all(
            len(set(column.sample)) == len(together) for column in equals
        )
        if len(equals) > 1 and not same:
            raise StreamTsError(
                f"the columns {_listed(equals)} could each be the {role}: "
                f"name one with {option(role)}"
            )
        self.take(role, min(equals, key=lambda column: column.is_label))

    def require(self, role: str, likely: list[Column]) -> None:
        if role not in self:
            hint = f", such as {_listed(likely[:5])}" if likely else ""
            header = _listed(self.header, _HEADER_SHOWN)
            raise StreamTsError(
                f"there is no column for the {role}: the header has {header}. "
                f"Name the right one with {option(role)}{hint}"
            )

    def summary(self) -> str:
        """What was taken for what, and what was ignored."""
        used = {column for columns in self.taken.values() for column in columns}
        took = ", ".join(
            f"{_listed(self.taken[role])} as the {role}"
            for role in (*ROLES, "features")
            if role in self
        )
        ignored = [column for column in self.header if column not in used]
        return f"took {took}; ignored {_listed(ignored, _HEADER_SHOWN) if ignored else 'no column'}"


def _listed(columns: Iterable[Column], most: int = 10) -> str:
    return listed([column.name for column in columns], most)


def _called(sheet: Sheet, name: str, flag: str) -> list[Column]:
    """The column of this name, whatever its case and spaces, or those that "+" joins."""
    exact = [column for column in sheet.columns if column.name == name]
    alike = [column for column in sheet.columns if names.key(column.name) == names.key(name)]
    if len(found := exact or alike) == 1:
        return found
    if not found and "+" in name:
        return [column for part in name.split("+") for column in _called(sheet, part, flag)]
    raise StreamTsError(
        f"there is {'more than one' if found else 'no'} column {name!r}: the header has "
        f"{_listed(sheet.columns, _HEADER_SHOWN)}. Name the right one with {flag}"
    )


def _matching(sheet: Sheet, patterns: Iterable[str], flag: str) -> list[Column]:
    found: list[Column] = []
    for pattern in patterns:
        matches = [column for column in sheet.columns if fnmatchcase(column.name, pattern)]
        if not matches and "," in pattern:
            matches = _matching(sheet, map(str.strip, pattern.split(",")), flag)
        found += matches or _called(sheet, pattern, flag)
    return list(dict.fromkeys(found))


def named_by_user(sheet: Sheet, given: Columns) -> set[Column]:
    roles = as_given(sheet, given)
    return set(sheet.columns) - set(roles.free)


def as_given(sheet: Sheet, given: Columns) -> Roles:
    """The roles that options settle. A pattern never takes a column of a usual name."""
    usual = [
        column
        for column in sheet.columns
        if any(names.is_usual(role, column.name) for role in ("arm", "reward", "propensity"))
        and column.name not in given.ignore + given.features
    ]
    ignored = set(_matching(sheet, given.ignore, "--ignore")) - set(usual)
    roles = Roles(given, sheet.columns, [one for one in sheet.columns if one not in ignored])
    for role, name in given.given().items():
        if name:
            roles.take(role, *_called(sheet, name, option(role)))
    features = _matching(sheet, given.features, "--features")
    roles.take("features", *(one for one in features if one in roles.free and one not in usual))
    return roles
