"""Put the rows of `typed` in the order to learn from, as the table `sorted`."""

from stream_ts.offline.tables.sheet import Sheet


def sort_rows(sheet: Sheet, are_sums: bool, fields: list[str]) -> None:
    """A learner would take a file that is sorted by arm or by reward for a trend. So there,
    rows of one time are spread evenly among each other."""
    order = "n"
    if not are_sums and _is_grouped(sheet):
        alike = "PARTITION BY time, experiment, arm, wins"
        order = f"""(row_number() OVER ({alike} ORDER BY hash(n)) - 0.5)
                    / count(*) OVER ({alike}), hash(n)"""
    sheet.db.execute(
        f"""CREATE TABLE sorted AS SELECT {", ".join(fields)} FROM (
                SELECT * REPLACE (
                    coalesce(time, -1) AS time,
                    coalesce(position - (SELECT least(min(position), 1) FROM typed), 0)::BIGINT
                    AS position) FROM typed)
            ORDER BY time, {order};
            DROP TABLE sheet; DROP TABLE cells; DROP TABLE typed"""
    )


def _is_grouped(sheet: Sheet) -> bool:
    """Whether rows of one time follow one like them far more often than chance has it."""
    (grouped,) = sheet.first(
        """WITH steps AS (
               SELECT arm != lag(arm) OVER tied AS new_arm,
                      wins != lag(wins) OVER own AS new_end,
                      1 - count(*) OVER (PARTITION BY time, experiment, arm)
                          / count(*) OVER (PARTITION BY time, experiment) AS other_arms,
                      1 - count(*) OVER (PARTITION BY time, experiment, arm, wins)
                          / count(*) OVER (PARTITION BY time, experiment, arm) AS other_ends
               FROM typed WHERE (position IS NULL OR id IS NULL) AND (time IS NULL OR time IN (
                   SELECT time FROM typed GROUP BY time HAVING count(*) > 9))
               WINDOW tied AS (PARTITION BY time, experiment ORDER BY n),
                      own AS (PARTITION BY time, experiment, arm ORDER BY n))
           SELECT 5 * count_if(new_arm) + 5 < sum(other_arms)
               OR 3 * count_if(new_end) + 5 < sum(other_ends) FROM steps"""
    )
    return bool(grouped)
