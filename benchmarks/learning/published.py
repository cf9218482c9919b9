"""The scenarios on public data, which is in the folder that STREAM_TS_TEST_DATA names."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.learning.sheet import Sheet, regrets
from benchmarks.learning.synthetic import TEXTBOOK
from stream_ts.offline.simulation.baselines import EqualSplit, Thompson
from stream_ts.offline.simulation.counts import read_worlds
from stream_ts.offline.simulation.engine_policy import NAME
from stream_ts.offline.simulation.summary import ratio
from stream_ts.offline.simulation.world import Phase, Traffic, World

DATA = "STREAM_TS_TEST_DATA"
_CHOICES = 5000
# The regret of plain Thompson sampling in Besson's thesis.
_PUBLISHED = {1: 493, 2: 388, 4: 756}
_TESTS_A_SEED = 40


def drift(sheet: Sheet) -> None:
    """Besson's problems (SMPyBandits): 5,000 choices, one a second, and a half-life of 69 s."""
    for problem, published in _PUBLISHED.items():
        path = Path(os.environ[DATA], "drift", f"besson_pb{problem}.csv")
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        phases = [Phase(round(row[0] * _CHOICES), row[None, 1:], row[1:] >= 0) for row in rows]
        world = replace(World.steady(rows[0, 1:], _CHOICES), phases=phases)
        traffic = Traffic(batch=1, step_ms=1000)
        outcomes = sheet.play([world] * sheet.seeds, traffic, {TEXTBOOK: Thompson}, half_life=69)
        sheet.regrets(f"problem {problem}", outcomes)
        times = regrets(outcomes[NAME]).mean() / published
        figure = f"against the published {published}"
        sheet.add("", figure, f"{times:.2f}x", "at most 0.5x", times <= 0.5)


def upworthy(sheet: Sheet) -> None:
    """Headline tests of the Upworthy Research Archive, 40 drawn for each seed; default settings.

    Each test has its own traffic, its observed rates as the truth, and feedback every 100.
    """
    tests = list(read_worlds(Path(os.environ[DATA], "upworthy", "tests.csv")).values())
    order = np.resize(sheet.randoms()[0].permutation(len(tests)), sheet.seeds * _TESTS_A_SEED)
    worlds = sorted((tests[index] for index in order), key=lambda world: world.visitors)
    outcomes = sheet.play(worlds, Traffic(), {TEXTBOOK: Thompson, "equal": EqualSplit})
    clicks = {name: np.array([run.earned for run in runs]) for name, runs in outcomes.items()}
    for name, rival in [(NAME, "equal"), (TEXTBOOK, "equal"), (NAME, TEXTBOOK)]:
        gain = ratio(clicks[name], clicks[rival])
        measured = f"{gain.mean - 1:+.2%} ± {gain.error:.2%}"
        if rival == "equal":
            sheet.add("", f"clicks of {name} over an equal split", measured)
        else:
            figure, met = f"clicks of {name} over {rival}", gain.mean - 1 > -2 * gain.error
            sheet.add("", figure, measured, "0 or more, within two standard errors", met)
