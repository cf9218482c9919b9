"""An experiment's periods, as `/history` gives them."""

from typing import Any

from stream_ts.compiled import Array

_SHOWN = ["selections", "tries", "wins", "reward_total", "p_best"]


def history(arms: list[str], periods: Array, tallies: Array, now: list[float]) -> dict[str, Any]:
    """`now` has each arm's chance of being best, which stands for the last period's."""
    tallies["p_best"][-1:] = now
    listed = [
        {
            "start": int(period["start"]) / 1000,
            "end": int(period["end"]) / 1000,
            "paused": bool(period["paused"]),
            "arms": {
                arm: dict(zip(_SHOWN, tally, strict=True))
                for arm, tally in zip(arms, row[_SHOWN].tolist(), strict=True)
                if arm
            },
        }
        for period, row in zip(periods, tallies, strict=True)
    ]
    # The period in which it was created may be empty, and far from the rest if it had no `ts`.
    used = tallies[["selections", "tries", "wins"]].tolist()
    first = next((index for index, row in enumerate(used) if any(map(any, row))), len(listed))
    return {"periods": listed[first:]}
