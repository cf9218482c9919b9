"""How often the 95% intervals of `stream-ts evaluate` cover a known truth.

Run as `python -m benchmarks.coverage`. Every run is seeded, so the figures repeat.
"""

from collections import defaultdict
from collections.abc import Iterator

import click
import numpy as np

from benchmarks.tables import grid
from stream_ts import Engine
from stream_ts.cli.meter import meter
from stream_ts.compiled import Array
from stream_ts.events.messages import Experiment
from stream_ts.offline.evaluation.learner import learning
from stream_ts.offline.evaluation.report import ESTIMATORS, evaluate
from stream_ts.offline.evaluation.target import Target, one_arm, uniform
from stream_ts.offline.evaluation.trials import TRIAL, Trials

ARMS = ["0", "1", "2", "3", "4"]
PROBLEMS = {
    "2% to 6%": np.array([0.02, 0.03, 0.04, 0.05, 0.06]),
    "10% to 50%": np.array([0.1, 0.2, 0.3, 0.4, 0.5]),
}
FLOORS = {"fixed, uneven": None, "adaptive, floor 0.02": 0.02, "adaptive, no floor": 0.0}
FIXED_SHARES = np.array([0.5, 0.2, 0.1, 0.1, 0.1])
LEAST, MOST = 0.92, 0.98
_FEEDBACK_EVERY = 100


def simulated_log(rates: Array, floor: float | None, length: int, seed: int) -> Trials:
    """Logged by the engine with this floor or, if it is None, with fixed shares."""
    random = np.random.default_rng(seed)
    rows, luck = np.zeros(length, TRIAL), random.random(length)
    rows["line"] = rows["decision"] = np.arange(length)
    rows["weight"] = rows["count"] = 1
    if floor is None:
        rows["arm"] = random.choice(len(ARMS), length, p=FIXED_SHARES)
        rows["propensity"] = FIXED_SHARES[rows["arm"]]
    else:
        engine, name = Engine(), {"experiment": "logged"}
        settings = {"arms": ARMS, "floor": floor, "seed": seed, "window": "1s"}
        engine.process([{"type": "experiment", **name, **settings}])
        for start in range(0, length, _FEEDBACK_EVERY):
            ids = np.arange(start, min(length, start + _FEEDBACK_EVERY))
            requests = [{"type": "request", **name, "id": str(id)} for id in ids.tolist()]
            decisions = engine.process([{"type": "tick", "ts": start}, *requests])
            rows["arm"][ids] = [int(decision["arm"]) for decision in decisions]
            rows["propensity"][ids] = [decision["propensity"] for decision in decisions]
            won = ids[luck[ids] < rates[rows["arm"][ids]]].tolist()
            engine.process([{"type": "reward", **name, "id": str(id)} for id in won])
    rows["reward"] = luck < rates[rows["arm"]]
    return Trials(rows, ARMS, [tuple(range(len(ARMS)))])


def _targets(trials: Trials, learns: bool, seed: int) -> Iterator[tuple[str, Target]]:
    yield "uniform", uniform(trials)
    yield "best arm", one_arm(trials, ARMS[-1])
    yield "worst arm", one_arm(trials, ARMS[0])
    if learns:
        yield "learning", learning(trials, Experiment(experiment="new", arms=list(ARMS), seed=seed))


def measure(
    rates: Array, floor: float | None, runs: int, length: int, learns: bool = False
) -> dict[str, Array]:
    """For each policy, the share of runs that each estimator covers, then the share unreliable."""
    outcomes = defaultdict(list)
    for seed in range(runs):
        for name, target in _targets(simulated_log(rates, floor, length, seed), learns, seed):
            truth = target.traffic @ rates / length
            if not target.weights.any():  # The command refuses such a log: count it as a miss.
                outcomes[name].append([False, False, False, True])
                continue
            report = evaluate(target)
            covered = [report[key]["low"] <= truth <= report[key]["high"] for key in ESTIMATORS]
            outcomes[name].append([*covered, not report["reliable"]])
    return {name: np.mean(found, axis=0) for name, found in outcomes.items()}


@click.command()
@click.option("--runs", default=500, show_default=True)
@click.option("--rows", default=5000, show_default=True, help="The length of each log.")
def main(runs: int, rows: int) -> None:
    """Print the coverage of each estimator under each logging policy."""
    click.echo(f"{runs} logs of {rows} rows each. * is outside {LEAST:.0%} to {MOST:.0%}.\n")
    lines = []
    for number, (problem, rates) in enumerate(PROBLEMS.items()):
        for logger, floor in FLOORS.items():
            with meter(f"{problem}, {logger}"):
                found = measure(rates, floor, runs, rows, learns=number == 1 and floor is None)
            for policy, (*covered, marked) in found.items():
                shares = (
                    f"{share:.1%}{'' if LEAST <= share <= MOST else ' *'}" for share in covered
                )
                lines.append([problem, logger, policy, *shares, f"{marked:.0%}"])
    columns = ["Rates", "Logged by", "Policy", "IPS", "SNIPS", "DR", "Marked unreliable"]
    click.echo(grid(columns, lines))


if __name__ == "__main__":
    main()
