"""The scenarios on public data, which is in the folder that STREAM_TS_TEST_DATA names."""

import os
from pathlib import Path

import numpy as np

from benchmarks.learning.direct import Course, Run
from benchmarks.learning.sheet import Sheet, spread
from stream_ts.offline.simulation.counts import read_worlds
from stream_ts.offline.simulation.summary import ratio

DATA = "STREAM_TS_TEST_DATA"
_CHOICES = 5000
# The regret of plain Thompson sampling in Besson's thesis.
_PUBLISHED = {1: 493, 2: 388, 4: 756}
_SEEDS_A_PASS = 32


def drift(sheet: Sheet) -> None:
    """Besson's problems (SMPyBandits): 5,000 choices, one a second, beside the published regret."""
    for problem, published in _PUBLISHED.items():
        path = Path(os.environ[DATA], "drift", f"besson_pb{problem}.csv")
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        phases = np.searchsorted(rows[:, 0], np.arange(_CHOICES) / _CHOICES, "right") - 1
        course, case = Course.of(rows[phases, 1:], 1, 1000), f"problem {problem}: {published}"
        seeds = [int(random.integers(2**62)) for random in sheet.randoms()]
        for figure, settings, most in [
            ("no settings", {}, 0.6),
            ("a half-life of 69 s", {"half_life": 69}, 0.5),
            ("the textbook learner", {"learner": "textbook"}, None),
        ]:
            regrets = np.array([Run(course, seed, **settings).play().regret for seed in seeds])
            times = regrets.mean() / published
            measured, target = f"{spread(regrets)}: {times:.2f}x", most and f"at most {most}x"
            sheet.add(
                case, f"regret with {figure}", measured, target or "", not most or times <= most
            )
            case = ""


def upworthy(sheet: Sheet) -> None:
    """Every headline test of the Upworthy Research Archive's sample, once for each 32 seeds.

    Each test has its own traffic, its observed rates as the truth, and feedback every 100.
    """
    tests = list(read_worlds(Path(os.environ[DATA], "upworthy", "tests.csv")).values())
    random, rows = sheet.randoms()[0], []
    for test in tests * -(-sheet.seeds // _SEEDS_A_PASS):
        rates = np.tile(test.phases[0].rates, (max(1, round(test.visitors / 100)), 1))
        course, seed = Course.of(rates, 100, 30_000), int(random.integers(2**62))
        ours, textbook = Run(course, seed).play(), Run(course, seed, learner="textbook").play()
        rows.append((ours.earned, textbook.earned, 100 * rates.mean(axis=1).sum()))
    clicks = dict(
        zip(["the default", "the textbook", "an equal split"], np.array(rows).T, strict=True)
    )
    for name, rival, least in [
        ("the default", "an equal split", 0),
        ("the textbook", "an equal split", 0),
        ("the default", "the textbook", 0.02),
    ]:
        gain = ratio(clicks[name], clicks[rival])
        measured, target = f"{gain.mean - 1:+.2%} ± {gain.error:.2%}", f"{least:.0%} or more"
        figure, met = f"clicks of {name} over {rival}", not least or gain.mean - 1 >= least
        sheet.add(f"{len(tests):,} tests", figure, measured, target if least else "", met)
