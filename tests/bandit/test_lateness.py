"""One arm's rewards take five minutes on average, and the other's two hours."""

import heapq
import random

import pytest

from tests.engine.logs import engine_with, event, report

DELAYS = {"fast": 300, "slow": 7200}
LOT, LOT_S = 50, 100


def reports(rates, seed, visitors):
    """One for each thousand visitors."""
    rng, engine, due = random.Random(seed), engine_with(list(rates), window="12h"), []
    for first in range(0, visitors, LOT):
        now, events = first // LOT * LOT_S, []
        while due and due[0][0] <= now:
            time, id = heapq.heappop(due)
            events.append(event("reward", id=id, ts=time))
        events += [event("request", id=f"{seed}-{first + at}", ts=now) for at in range(LOT)]
        for made in engine.process(events):
            if rng.random() < rates[made["arm"]]:
                heapq.heappush(due, (now + rng.expovariate(1 / DELAYS[made["arm"]]), made["id"]))
        if (first + LOT) % 1000 == 0:
            yield report(engine)


@pytest.mark.parametrize("seed", range(3))
def test_a_better_arm_whose_rewards_come_later_gets_the_traffic_and_its_true_rate(seed):
    *_, last = reports({"fast": 0.06, "slow": 0.09}, seed, 60_000)
    slow = last["arms"]["slow"]
    assert slow["selections"] > 45_000
    assert slow["mean"] == pytest.approx(0.09, rel=0.1)
    assert last["verdict"] == "winner"


def test_being_quicker_seldom_makes_a_winner():
    runs = (reports({"fast": 0.06, "slow": 0.06}, seed, 20_000) for seed in range(20))
    assert sum(any(one["verdict"] == "winner" for one in run) for run in runs) <= 1
