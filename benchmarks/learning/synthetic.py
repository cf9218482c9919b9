"""The scenarios that need no data. Each one's docstring heads its table."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.learning.rules import TrueCurve, WaitForWindow
from benchmarks.learning.sheet import Sheet, regrets
from stream_ts.compiled import Array
from stream_ts.offline.simulation.baselines import EqualSplit, Thompson
from stream_ts.offline.simulation.engine_policy import NAME
from stream_ts.offline.simulation.policy import Maker
from stream_ts.offline.simulation.world import Traffic, World

TEXTBOOK = "textbook Thompson"
MINUTE, HOUR = 60_000, 3_600_000
PER_MINUTE = Traffic(batch=200, step_ms=MINUTE, mean_delay_ms=30 * MINUTE)
DAY = 24 * 60 * PER_MINUTE.batch


def _rates(random: np.random.Generator, segments: int = 1) -> Array:
    return random.beta(4, 96, (segments, 10))


def stationary(sheet: Sheet) -> None:
    """Ten arms, one at 0.5 and nine at 0.4; 100,000 choices, feedback every 100; 4x the seeds."""
    rates = np.array([0.5] + [0.4] * 9)
    worlds = [World.steady(random.permutation(rates), 100_000) for random in sheet.randoms(4)]
    outcomes = sheet.play(worlds, Traffic(), {TEXTBOOK: Thompson})
    sheet.regrets("stationary", outcomes)
    times = regrets(outcomes[NAME]).mean() / 249
    sheet.add("", "against the reference, 249", f"{times:.2f}x", "at most 1.0x", times <= 1)


def delayed(sheet: Sheet) -> None:
    """Ten arms from Beta(4, 96), 200 requests a minute for a day, and a window of 3 hours.

    Clicks take 30 minutes on average. With churn, a new arm replaces a random one every hour.
    """
    steady = [World.steady(_rates(random), DAY) for random in sheet.randoms()]
    churning = [
        world.with_churn(DAY // 24, random, 0.04)
        for world, random in zip(steady, sheet.randoms(2)[sheet.seeds :], strict=True)
    ]
    at_once: dict[str, Maker] = {"loss at once": Thompson}
    informed = at_once | {"the true curve": partial(TrueCurve, window_ms=3 * HOUR)}
    every = informed | {"wait for the window": partial(WaitForWindow, window_ms=3 * HOUR)}
    for case, worlds, delay, rivals, most in [
        ("exponential", steady, "exponential", every, {}),
        (
            "exponential, churn",
            churning,
            "exponential",
            every,
            {"loss at once": 0.45, "wait for the window": 0.15},
        ),
        ("long-tailed, churn", churning, "long-tailed", informed, {}),
        ("two-humped, churn", churning, "two-humped", informed, {}),
        ("no delay, churn", churning, "none", at_once, {"loss at once": 1.1}),
    ]:
        traffic = replace(PER_MINUTE, delay=delay)
        sheet.regrets(case, sheet.play(worlds, traffic, rivals, window="3h"), most)


def segments(sheet: Sheet) -> None:
    """Twenty segments of ten arms from Beta(4, 96), and 288,000 requests with feedback every 500.

    The odd segment has the others' rates in reverse order of merit.
    """
    ignoring, separate = "ignoring segments", "twenty separate bandits"
    rivals: dict[str, Maker] = {ignoring: Thompson, separate: partial(Thompson, by_segment=True)}
    differing = np.array([_rates(random, 20) for random in sheet.randoms()])
    alike = np.sort(differing[:, :1]).repeat(20, axis=1)
    odd = np.concatenate([alike[:, :1, ::-1], alike[:, 1:]], axis=1)
    for case, tables, most in [
        ("all differ", differing, {ignoring: 0.5}),
        ("all alike", alike, {separate: 0.5}),
        ("one odd", odd, {}),
    ]:
        worlds = [World.steady(rates, DAY) for rates in tables]
        sheet.regrets(case, sheet.play(worlds, Traffic(batch=500), rivals), most)


def slates(sheet: Sheet) -> None:
    """Three of eight arms with rates of 20%, 16%, 12%, 8% and less; 30,000 slates.

    Positions are seen 100%, 50% and 25% of the time. The order is the commonest in the last tenth.
    """
    rates = np.array([0.2, 0.16, 0.12, 0.08, 0.07, 0.06, 0.05, 0.04])
    tables = [random.permutation(rates) for random in sheet.randoms()]
    worlds = [World.steady(table, 30_000) for table in tables]
    outcomes = sheet.play(worlds, Traffic(positions=(1, 0.5, 0.25)), {TEXTBOOK: Thompson})
    sheet.regrets("slates", outcomes)
    for name, runs in outcomes.items():
        right = sum(
            np.array_equal(table[run.shown_last.argmax(axis=1)], rates[:3])
            for table, run in zip(tables, runs, strict=True)
        )
        target = "all" if name == NAME else ""
        met = not target or right == len(runs)
        sheet.add("", f"runs of {name} in the right order", f"{right} of {len(runs)}", target, met)


def worth(sheet: Sheet) -> None:
    """Ten arms from Beta(4, 96), whose wins are worth 10 to 40; 100,000 requests.

    Amounts are log-normal with a sigma of 1.5 and must be learned. Bids are known.
    """
    amounts, bids = [], []
    for random in sheet.randoms():
        world, worths = World.steady(_rates(random), 100_000), 10 * 4 ** random.random(10)
        amounts.append(replace(world, amounts=worths))
        bids.append(replace(world, values=worths))
    rivals: dict[str, Maker] = {"an equal split": EqualSplit, TEXTBOOK: Thompson}
    traffic = Traffic(batch=200)
    outcomes = sheet.play(amounts, replace(traffic, spread=1.5), rivals, reward="amount")
    sheet.regrets("amounts", outcomes)
    sheet.regrets("bids", sheet.play(bids, traffic, rivals))
