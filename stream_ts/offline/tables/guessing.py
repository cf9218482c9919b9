"""Find the columns that the user did not name."""

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles

_CONTROLS = {"control", "ctrl", "baseline", "original"}
_FEW_COLUMNS = 6
_FEW_REPEATS = 5


def guess_roles(roles: Roles) -> None:
    """All but the time, which `times` finds."""
    _find_arm(roles)
    _find_reward(roles)
    if not roles.are_sums():
        _find_tries(roles)
    elif "tries" in roles and "count" not in roles and _is_frequency(roles, roles["tries"]):
        roles.taken["count"] = roles.taken.pop("tries")
    if "tries" in roles and roles.is_open("wins") and names.is_amount(roles["reward"].name):
        wins = roles.ranked("reward", lambda one: one.is_number and _counts_wins(one))
        # Of clicks and orders, the revenue came from the orders.
        roles.take("wins", next((c for c in wins if "click" not in names.key(c.name)), None))
    roles.seek("propensity", lambda column: column.is_number)
    roles.seek("segment")
    roles.seek("experiment", lambda column: _could_be_experiment(column, roles["arm"]))
    if not roles.are_sums():
        roles.seek("position")
        roles.seek("id")
    if "id" in roles and roles.given.id is None and roles["id"].mostly(r"[\d.,]+E\+\d+"):
        roles.release("id")  # A spreadsheet has rounded it.
    if roles["reward"].is_event and "id" not in roles:
        raise StreamTsError(
            f"{roles['reward'].name!r} has impressions and their rewards on separate rows: "
            "name the column that ties them together with --id"
        )


def _find_arm(roles: Roles) -> None:
    def is_category(column: Column) -> bool:
        is_quantity = column.is_number and not column.is_whole
        return bool(column.values) and not (column.is_date or is_quantity)

    roles.seek("arm", lambda one: is_category(one) and not _is_sum(one))
    texts = [c for c in roles.free if is_category(c) and not c.is_number and not c.is_binary]
    texts = [column for column in texts if len(column.values) > 1 and not column.is_label]
    with_control = [c for c in texts if _CONTROLS & {value.casefold() for value in c.values}]
    flags = roles.ranked("experiment", lambda column: column.is_binary)
    for found in (with_control, flags, texts if len(roles.header) <= _FEW_COLUMNS else []):
        if len(found) == 1 and roles.is_open("arm"):
            roles.take("arm", *found)
    roles.require("arm", sorted(texts, key=lambda column: len(column.values)))


def _is_sum(column: Column) -> bool:
    return column.is_number and names.is_plural(column.name)


def _find_reward(roles: Roles) -> None:
    tries = [c for c in roles.ranked("tries", _holds_counts) if not names.is_rate(c.name)]
    sums = roles.ranked("reward", _is_sum)
    if (tries or roles.are_sums()) and sums and not _has_unit_id(roles) and roles.is_open("reward"):
        roles.take("reward", next(iter(roles.ranked("reward", _is_reward)), sums[0]))
    elif len(sums) > 1 and roles.is_open("reward") and _clicks_are_tries(roles, sums[0]):
        roles.take("tries", sums[0])
        roles.take("reward", sums[1])
    roles.seek("reward", lambda column: column.is_measure)
    if len(events := [one for one in roles.free if one.is_event]) == 1 and roles.is_open("reward"):
        roles.take("reward", *events)
    others = [
        column
        for column in roles.free
        if column.is_measure
        and column not in tries
        and not names.is_count(column.name)
        and all(
            names.rank(role, column.name) is None for role in ("propensity", "time", "position")
        )
    ]
    texts = [c for c in roles.free if not (c.is_number or c.is_binary or c.is_date or c.is_label)]
    if (
        len(others) == 1
        and not (texts or names.is_harm(others[0].name))
        and roles.is_open("reward")
    ):
        roles.take("reward", *others)
    roles.require("reward", sorted(others, key=lambda column: not column.is_binary))


def _clicks_are_tries(roles: Roles, first: Column) -> bool:
    """In a report with clicks and conversions but no impressions, each click is a try."""
    is_report = not _has_unit_id(roles) and _repeats(roles) < _FEW_REPEATS
    return "click" in names.words(first.name) and roles.is_open("tries") and is_report


def _is_reward(column: Column) -> bool:
    return names.key(column.name) == "reward"


def _counts_wins(column: Column) -> bool:
    return not names.is_amount(column.name)


def _holds_counts(column: Column) -> bool:
    """A column of 0 and 1 says whether something happened, unless it is called impressions."""
    if names.is_impressions(column.name) and not column.is_label:
        return any(value[0].isdigit() for value in column.values) and column.values != {"1"}
    plural = names.is_plural(column.name) or not names.is_id(column.name)
    return plural and column.is_number and not column.is_binary and not column.is_label


def _has_unit_id(roles: Roles) -> bool:
    """Whether each row has an id of its own, as a visitor has, and arms have many rows."""
    rows = len(roles["arm"].sample)
    return rows > 2 * len(roles["arm"].values) and any(
        names.is_id(column.name) and len(column.values) > 0.9 * rows
        for column in (*roles.free, *roles.taken.get("id", ()))
    )


def _find_tries(roles: Roles) -> None:
    """Decide whether a row stands for many tries, and which column says how many."""
    if "" in (roles.given.tries, roles.given.count):
        return
    reward = roles["reward"]
    counts = roles.ranked("tries", _holds_counts)
    counts += [column for column in roles.free if names.is_count(column.name) and column.is_whole]
    if not counts:
        if not reward.is_binary:
            roles.seek("losses", lambda column: column.is_number)
        return
    count, summed = counts[0], names.is_plural(reward.name) or names.is_rate(reward.name)
    if _has_unit_id(roles) and not (summed and names.is_impressions(count.name)):
        return
    if _is_frequency(roles, count):
        roles.take("count", count)
    elif summed or names.is_impressions(count.name):
        roles.take("tries", count)
    elif not reward.is_binary and _repeats(roles) < _FEW_REPEATS:
        # Without an id, visitors show by being alike in all but their figures.
        roles.take("tries", count)


def _labels(roles: Roles) -> list[tuple[str, ...]]:
    """What each row of the sample is about."""
    about = [c for c in roles.free if not c.is_number or names.rank("time", c.name) is not None]
    for role in ("arm", "time", "segment", "experiment", "position"):
        about += roles.taken.get(role, [])
    return list(zip(*(column.sample for column in about), strict=True))


def _repeats(roles: Roles) -> float:
    labels = _labels(roles)
    return len(labels) / len(set(labels))


def _is_frequency(roles: Roles, count: Column) -> bool:
    """Whether rows say how often each outcome came, as "A,1,50" and "A,0,950" do."""
    reward, labels = roles["reward"], _labels(roles)
    if names.is_plural(reward.name) or names.is_rate(reward.name):
        return False
    if reward.is_binary and names.is_only_a_count(count.name):
        rows = list(zip(*(c.sample for c in roles.header if c is not count), strict=True))
        return len(set(rows)) == len(rows)
    outcomes = len(set(zip(labels, reward.sample, strict=True)))
    is_split = outcomes == len(labels) and len(set(labels)) <= 0.75 * outcomes
    return is_split and (reward.is_binary or (names.is_count(count.name) and "0" in reward.values))


def _could_be_experiment(column: Column, arm: Column) -> bool:
    """An experiment has several arms."""
    pairs = set(zip(column.sample, arm.sample, strict=True))
    is_name = not (column.is_binary or column.is_date or names.is_plural(column.name))
    return is_name and len(pairs) > len(set(column.sample)) and bool(column.values)
