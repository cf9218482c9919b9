"""Bring every kind of row to one form: `tries`, `wins`, `reward` and `squares`, all sums."""

from typing import Literal

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names, spellings
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet

Kind = Literal["binary", "fraction", "amount"]

# Where a table sums amounts and does not count them, the best arm is taken to win this often.
_ASSUMED_RATE = 0.05
_MOST_ROWS_AN_ID = 5


def add_outcomes(sheet: Sheet, roles: Roles) -> Kind:
    """Works on the table `typed`. Returns the `reward` setting that can hold its rewards."""
    is_money = spellings.has_currency(sheet)
    sheet.db.execute("ALTER TABLE typed ADD squares DOUBLE")
    if "tries" in roles or "losses" in roles:
        return _from_sums(sheet, roles, is_money)
    if "id" in roles and not roles.are_sums():
        _merge_repeats(sheet, roles)
    binary, largest = sheet.first("SELECT bool_and(reward IN (0, 1)), max(reward) FROM typed")
    sheet.db.execute(
        """UPDATE typed SET count = coalesce(count, 1);
           UPDATE typed SET tries = count, wins = count * (reward > 0)::INT,
                            reward = count * reward, squares = count * reward * reward"""
    )
    return "binary" if binary else "fraction" if largest <= 1 and not is_money else "amount"


def _from_sums(sheet: Sheet, roles: Roles, is_money: bool) -> Kind:
    db, name = sheet.db, roles["reward"].name
    if "tries" not in roles:
        db.execute("UPDATE typed SET tries = round(reward + losses)")
    elif _is_mean(sheet, name):
        _scale_means(sheet, name, is_money or names.is_amount(name))
    if lines := sheet.lines("typed", "reward < 0"):
        raise StreamTsError(f"the sum of rewards on {lines} is below 0: expected 0 or more")
    best, line, total, tries = sheet.first(
        """SELECT sum(reward) / greatest(sum(tries), 1e-9) AS mean, min(line), sum(reward),
                  sum(tries) FROM typed GROUP BY experiment, arm ORDER BY mean DESC LIMIT 1"""
    )
    is_count = names.rank("reward", name) is not None and names.words(name) != ("reward",)
    is_amount = is_money or names.is_amount(name) or "wins" in roles or (best > 1 and not is_count)
    if not tries or (best > 1 and not is_amount):
        raise StreamTsError(
            f"the arm on {sheet.unit} {line} has {total:,.12g} {name!r} from {tries:,.0f} tries: "
            "expected at most one win a try. Check --reward and --tries"
        )
    if not is_amount:
        db.execute("UPDATE typed SET wins = reward, squares = reward")
        return "binary"
    if "wins" in roles:
        db.execute("UPDATE typed SET wins = if(reward > 0, if(wins > 0, wins, 1), 0)")
    else:
        size = best / _ASSUMED_RATE or 1
        db.execute("UPDATE typed SET wins = reward / ?", [size])
        sheet.notes.append(
            f"no column says how many wins made up {name!r}, so each is taken to be {size:.3g}. "
            "The means are exact, but wins and intervals rest on that guess (see --wins)"
        )
    db.execute("UPDATE typed SET squares = if(wins > 0, reward * reward / wins, 0)")
    return "amount"


def _is_mean(sheet: Sheet, name: str) -> bool:
    """Whether the reward is a rate, which has yet to be multiplied by the tries."""
    percent, small = sheet.first(
        """SELECT (SELECT bool_or(ends_with(reward, '%')) FROM cells),
                  max(reward) <= 1 AND bool_or(reward NOT IN (0, 1)) FROM typed"""
    )
    return bool(percent or names.is_rate(name) or (small and not names.is_plural(name)))


def _scale_means(sheet: Sheet, name: str, is_amount: bool) -> None:
    signed, largest = sheet.first(
        "SELECT (SELECT bool_or(ends_with(reward, '%')) FROM cells), max(reward) FROM typed"
    )
    is_rate = {"rate", "ctr", "cvr", "cr"} & {*names.words(name)} and not is_amount
    in_percent = {"pct", "percent"} & {*names.words(name)} or "%" in name
    percent = not signed and (in_percent or (is_rate and largest > 1))
    sheet.db.execute("UPDATE typed SET reward = reward * tries / ?", [100 if percent else 1])
    unit = "percentage" if percent else "mean"
    sheet.notes.append(f"read {name!r} as a {unit} of each row's tries")


def _merge_repeats(sheet: Sheet, roles: Roles) -> None:
    """Rows with one id and arm are one try. As in the engine, a repeated reward counts once."""
    key = "id, experiment, position, arm"
    rows, tries, repeated, mixed = sheet.first(
        """SELECT sum(rows), sum(tries), count_if(rows > 1), count_if(arms > 1 AND hours > 1)
           FROM (SELECT count(*) AS rows, count(DISTINCT (position, arm)) AS tries,
                        count(DISTINCT arm) - count(DISTINCT position) AS arms,
                        count(DISTINCT time // 3600000) AS hours
                 FROM typed WHERE id IS NOT NULL GROUP BY id, experiment)"""
    )
    if rows == tries:
        return
    if roles.given.id is None and (rows > _MOST_ROWS_AN_ID * tries or 4 * mixed > repeated):
        sheet.notes.append(
            f"the values of {roles['id'].name!r} come again too often or too late to be the ids "
            "of tries, so each row stands alone (see --id)"
        )
        sheet.db.execute("UPDATE typed SET id = NULL")
        roles.release("id")
        return
    sheet.db.execute(
        f"""CREATE TABLE repeats AS SELECT {key}, arg_min(n, (time, n)) AS first, list(n) AS rows,
                   sum(DISTINCT reward) AS reward, min(propensity) AS propensity
            FROM typed WHERE id IS NOT NULL GROUP BY {key} HAVING count(*) > 1;
            UPDATE typed SET reward = repeats.reward,
                   propensity = if(isnan(typed.propensity), repeats.propensity, typed.propensity)
            FROM repeats WHERE n = first"""
    )
    sheet.leave_out(
        "typed",
        "n IN (SELECT unnest(rows) FROM repeats EXCEPT SELECT first FROM repeats)",
        "an earlier row has the same id and arm, and gets any reward that it lacked",
    )
