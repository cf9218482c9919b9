"""Ten worlds that a default must live in, and the default learner's regret in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.learning.direct import Course, Run
from benchmarks.learning.sheet import Sheet, spread
from stream_ts.compiled import Array
from stream_ts.offline.simulation.summary import ratio

_DAYS, _MINUTE = 4, 60_000


@dataclass(frozen=True)
class Scale:
    """Rates are `rate` x exp(`sigma` x a standard normal), or odds are if `rate` is high."""

    rate: float = 0.04
    sigma: float = 0.15
    arms: int = 5
    batch: int = 100
    steps: int = 2880
    step_ms: int = 2 * _MINUTE

    @property
    def days(self) -> Array:
        """For each step, as a column. A day is a quarter of the run."""
        return np.arange(self.steps)[:, None] * _DAYS / self.steps

    def factors(self, random: Generator, more_arms: int = 0) -> Array:
        factors = np.exp(self.sigma * random.standard_normal(self.arms + more_arms))
        return np.tile(factors, (self.steps, 1))

    def course(self, factors: Array) -> Course:
        rates = self.rate * factors
        if self.rate > 0.1:
            rates /= 1 - self.rate + rates
        return Course.of(rates, self.batch, self.step_ms)


def _trend(scale: Scale, random: Generator) -> Array:
    cycle = np.sin(2 * np.pi * (scale.days + random.random()))
    return np.asarray((1 + 2 * np.exp(-2 * scale.days)) * (1 + 0.3 * cycle))


def _steady(scale: Scale, random: Generator) -> Course:
    return scale.course(scale.factors(random))


def _chapelle_and_li(_: Scale, random: Generator) -> Course:
    return Course.of(np.tile(random.permutation([0.5] + [0.4] * 9), (1000, 1)), 100, 2 * _MINUTE)


def _launch(scale: Scale, random: Generator) -> Course:
    return scale.course(scale.factors(random) * _trend(scale, random))


def _with_newcomer(scale: Scale, random: Generator, level: Array) -> Course:
    factors = scale.factors(random, 1) * level
    factors[scale.days[:, 0] < 1, -1] = np.nan
    return scale.course(factors)


def _sale(scale: Scale, random: Generator) -> Course:
    return _with_newcomer(scale, random, np.where(scale.days // 1 == 1, 2, 1))


def _slump(scale: Scale, random: Generator) -> Course:
    return _with_newcomer(scale, random, np.where(scale.days >= 1, 0.5, 1))


def _outage(scale: Scale, random: Generator) -> Course:
    return _steady(scale, random)._replace(tracked=scale.days[:, 0] * 4 // 1 != 2)


def _swap(scale: Scale, random: Generator) -> Course:
    daily = np.exp(2 * scale.sigma * random.standard_normal((_DAYS, scale.arms)))
    return scale.course(daily[scale.days[:, 0].astype(int)])


def _wander(scale: Scale, random: Generator) -> Course:
    steps = random.normal(0, 0.2 * (_DAYS / scale.steps) ** 0.5, (scale.steps, scale.arms))
    return scale.course(scale.factors(random) * np.exp(steps.cumsum(axis=0)))


def _riser(scale: Scale, random: Generator) -> Course:
    factors = scale.factors(random)
    factors[scale.days[:, 0] >= 1, factors[0].argmin()] = 1.3 * factors[0].max()
    return scale.course(factors)


def _catalogue(_: Scale, random: Generator) -> Course:
    rates, offered = random.beta(4, 796, 350), np.arange(350) < 200
    days = []
    for day in range(_DAYS):
        if day:
            offered[random.choice(np.flatnonzero(offered), 50, replace=False)] = False
            offered[150 + 50 * day : 200 + 50 * day] = True
        days.append(np.where(offered, rates, np.nan))
    return Course.of(np.repeat(days, 96, axis=0), 1000, 15 * _MINUTE)


World = Callable[[Scale, Generator], Course]
SCALABLE: dict[str, World] = {
    "steady": _steady,
    "launch": _launch,
    "sale": _sale,
    "slump": _slump,
    "outage": _outage,
    "swap": _swap,
    "wander": _wander,
    "riser": _riser,
}
WORLDS = SCALABLE | {"Chapelle and Li": _chapelle_and_li, "catalogue": _catalogue}
_STATIONARY = _steady, _chapelle_and_li
_SCALES = {
    "0.1%, 5 arms, a million requests in 40 days": Scale(0.001, 0.3, 5, 1000, 1000, 3_456_000),
    "90%, 4 arms, 20,000 requests in 17 minutes": Scale(0.9, 0.4, 4, 20, 1000, 1000),
    "20%, 2 arms, 40,000 requests in 3 hours": Scale(0.2, 0.2, 2, 40, 1000, 10_000),
    "2%, 30 arms, 300,000 requests in 12 days": Scale(0.02, 0.4, 30, 1000, 300, 3_456_000),
}


def _is_sure_and_wrong(run: Run) -> bool:
    rates, arms = run.course.rates[-1], run.model().report()["arms"]
    worse = np.flatnonzero(rates <= 0.97 * np.nanmax(rates))
    return any(arms[str(arm)]["p_best"] > 0.95 for arm in worse)


def _compare(sheet: Sheet, world: World, scale: Scale) -> tuple[Array, Array, Array]:
    """For each seed: the default's regret, the textbook's, and whether the default ends wrong."""
    rows = []
    for random in sheet.randoms():
        course, seed = world(scale, random), int(random.integers(2**62))
        ours, theirs = Run(course, seed).play(), Run(course, seed, learner="textbook").play()
        rows.append((ours.regret, theirs.regret, _is_sure_and_wrong(ours)))
    regrets, textbook, wrong = np.array(rows).T
    return regrets, textbook, wrong


def worlds(sheet: Sheet) -> None:
    """The default learner against `learner = "textbook"`, on the same visitors.

    Unless a world says otherwise: five arms near 4%, and 100 requests every two minutes for four
    days. Sure and wrong: ends with `p_best` over 95% on an arm at least 3% below the best.
    """
    ratios = []
    for name, world in WORLDS.items():
        ours, theirs, wrong = _compare(sheet, world, Scale())
        times, most = ratio(ours, theirs), 1.0 if world in _STATIONARY else 1.25
        measured = f"{spread(ours)} to {spread(theirs)}: {times.mean:.2f}x ± {times.error:.2f}"
        sheet.add(
            name, "regret to the textbook's", measured, f"at most {most}x", times.mean <= most
        )
        ratios.append(times.mean)
        if world in _STATIONARY:
            worst = -(-sheet.seeds // 20)
            tail = np.sort(ours)[-worst:].mean() / np.sort(theirs)[-worst:].mean()
            sheet.add("", "the worst twentieth's", f"{tail:.2f}x", "at most 1.0x", tail <= 1)
        sheet.add_share("", "sure and wrong", wrong)
    mean = np.exp(np.log(ratios).mean())
    sheet.add("all ten", "geometric mean", f"{mean:.2f}x", "at most 0.5x", mean <= 0.5)


def scales(sheet: Sheet) -> None:
    """Eight of those worlds at other rates, numbers of arms, traffic and lengths of time."""
    for case, scale in _SCALES.items():
        runs = {name: _compare(sheet, world, scale) for name, world in SCALABLE.items()}
        ratios = {name: ours.mean() / theirs.mean() for name, (ours, theirs, _) in runs.items()}
        mean, worst = np.exp(np.log(list(ratios.values())).mean()), max(ratios.values())
        each = ", ".join(f"{name} {times:.2f}" for name, times in ratios.items())
        sheet.add(case, "geometric mean of the regret ratios", f"{mean:.2f}x")
        sheet.add("", "each world's", each, "at most 1.25x", worst <= 1.25)
        sheet.add_share("", "sure and wrong", np.concatenate([run[2] for run in runs.values()]))


def _ever_names_a_winner(course: Course, seed: int) -> bool:
    run = Run(course, seed)
    return any(run.play(1).model().report()["verdict"] == "winner" for _ in course.rates)


def verdicts(sheet: Sheet) -> None:
    """Runs in which the verdict is ever "winner", when it is read after every 250 requests.

    Rates are near 4%, and a run has 100,000 requests in four days.
    """
    for case, factors, trending in [
        ("two equal arms", [1, 1], False),
        ("two equal arms, launch trend", [1, 1], True),
        ("five equal arms, launch trend", [1] * 5, True),
        ("one of two arms 50% better", [1, 1.5], False),
        ("one of five arms twice as good", [1, 1, 1, 1, 2], True),
    ]:
        scale, named = Scale(batch=250, steps=400, step_ms=864_000), []
        for random in sheet.randoms():
            level = _trend(scale, random) if trending else np.ones_like(scale.days)
            course = scale.course(level * factors)
            named.append(_ever_names_a_winner(course, int(random.integers(2**62))))
        if max(factors) == 1:
            sheet.add_share(case, "names a winner", np.array(named))
        else:
            sheet.add(case, "names a winner", f"{sum(named)} of {len(named)} runs")
