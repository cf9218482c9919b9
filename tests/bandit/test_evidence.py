import numpy as np
import pytest

from tests.bandit.helpers import column, engine_with, event, trial

START = 1_700_000_000


@pytest.mark.parametrize("span", [500, 50_000])
def test_half_life_goes_by_time_whatever_the_order_of_events(span):
    random = np.random.default_rng(0)
    ages = np.append(random.integers(span, size=999), 0)
    won = random.random(len(ages)) < 0.4
    weights = 0.5 ** (ages / 100)
    for order in np.argsort(-ages), np.argsort(ages), random.permutation(len(ages)):
        engine = engine_with(arms=["a"], trial="reward", half_life=100, learner="textbook")
        engine.process(
            event("reward", arm="a", value=int(won[n]), ts=START - int(ages[n])) for n in order
        )
        assert column(engine, "alpha") == pytest.approx(1 + weights[won].sum())
        assert column(engine, "beta") == pytest.approx(1 + weights[~won].sum())


def test_a_late_click_fades_from_the_time_of_its_decision():
    engine = engine_with(arms=["a"], half_life=100, learner="textbook")
    engine.process([*trial(1, "a", START, value=1, delay=200), event("tick", ts=START + 300)])
    assert column(engine, "alpha") == pytest.approx(1 + 1 / 8)


def sales(currency, tries=6000):
    """Arm 0 sells more often, but arm 1 earns twice as much."""
    random = np.random.default_rng(0)
    sold = random.random((tries, 2)) < [0.2, 0.1]
    amounts = sold * random.lognormal(0, 1, (tries, 2)) * [10, 40] * currency
    engine = engine_with(arms=[0, 1], trial="reward", reward="amount")
    chosen = engine.process(
        one
        for id, row in enumerate(amounts.tolist())
        for one in [event("request", id=id)]
        + [event("reward", arm=arm, value=value) for arm, value in enumerate(row)]
    )
    return engine, [decision["arm"] for decision in chosen], amounts


@pytest.mark.parametrize("currency", [1e-6, 100, 1e9])
def test_amounts_give_the_same_choices_in_any_currency(currency):
    (usual, usual_choices, _), (other, choices, _) = sales(1, 1000), sales(currency, 1000)
    assert choices == usual_choices
    assert column(other, "mean") == pytest.approx(column(usual, "mean") * currency)
    assert column(other, "p_best") == pytest.approx(column(usual, "p_best"), abs=1e-6)


def test_amounts_are_ranked_by_their_mean_with_its_standard_error():
    engine, choices, amounts = sales(1)
    assert choices[-500:].count("1") > 480
    assert column(engine, "mean") == pytest.approx(amounts.mean(axis=0), rel=0.01)
    width = column(engine, "high") - column(engine, "low")
    assert width == pytest.approx(3.92 * amounts.std(axis=0) / len(amounts) ** 0.5, rel=0.15)


def test_a_low_position_does_not_make_an_arm_look_worse():
    random, rates, seen = np.random.default_rng(0), [0.3, 0.3, 0.4], [1, 0.5, 0.25]
    events = []
    for id in range(12_000):
        order = random.permutation(3).tolist() if id % 4 == 0 else [0, 1, 2]
        events += trial(id, order[0], slate=[{"arm": arm} for arm in order])
        clicked = [arm for at, arm in enumerate(order) if random.random() < rates[arm] * seen[at]]
        events += [event("click", id=id, arm=arm) for arm in clicked]
    engine = engine_with(arms=[0, 1, 2])
    engine.process(events)
    assert engine.report()["experiments"]["e"]["visibility"][:3] == pytest.approx(seen, rel=0.1)
    assert column(engine, "mean") == pytest.approx(rates, rel=0.1)
