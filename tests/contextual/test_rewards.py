"""The contextual learner under late, partial, changing and missing rewards."""

import json

import numpy as np
import pytest

from stream_ts.events.messages import Request
from stream_ts.learners.contextual.layout import QUEUE
from tests.contextual.site import LIKES, Site, by_device, hit_rate, visitor

OTHER_LIKES = {"phone": "b", "tablet": "c", "desktop": "a"}


def mean_for(site, device, arm):
    chooser, request = site.chooser(), Request("x", "probe", features={"device": device, "age": 40})
    one = chooser.posteriors_for(request, chooser.model.posteriors())[
        chooser.model.arm_numbers[arm]
    ]
    return one["unit"] * one["alpha"] / (one["alpha"] + one["beta"])


def test_late_clicks_leave_the_rates_unbiased():
    site = Site(window="3h")
    assert hit_rate(site.run(7000, delay=600)) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(0.3, abs=0.06)


def test_more_tries_in_flight_than_the_queue_holds_still_teach_it():
    site, chance = Site(window="3h"), Site().chance
    engine, due = site.engine, {}
    for turn in range(12):
        about = {"experiment": "x", "ts": 600 * turn}
        asked = [visitor(chance) for _ in range(QUEUE // 3)]
        engine.process(due.pop(turn, []))
        made = engine.process(
            {"type": "request", "id": f"{turn}-{n}", "features": features} | about
            for n, features in enumerate(asked)
        )
        due[turn + 4] = [
            {"type": "click", "experiment": "x", "id": one["id"], "ts": 600 * (turn + 4)}
            for features, one in zip(asked, made, strict=True)
            if chance.random() < by_device(features, one["arm"])
        ]
    assert hit_rate(list(zip(asked, made, strict=True))) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(0.3, abs=0.08)


def test_a_slate_puts_the_best_arm_first():
    site = Site()
    assert hit_rate(site.run(4000, count=2)) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize(("reward", "size"), [("fraction", 1), ("amount", 1e-6), ("amount", 1e9)])
def test_it_goes_by_the_size_of_rewards(reward, size):
    site = Site(reward=reward)
    seen = site.run(3000, lambda *_: 0.8, pay=lambda *given: [size * by_device(*given)])
    assert hit_rate(seen) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(0.24 * size, rel=0.2)


def test_a_freak_order_does_not_unsettle_it():
    site = Site(reward="amount")
    site.run(2000, pay=lambda *_: [50])
    site.run(1, lambda *_: 1, pay=lambda *_: [5e6])
    assert hit_rate(site.run(1000, pay=lambda *_: [50])) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(15, rel=0.3)


def test_refunds_count_against_the_arm():
    def pay(features, arm):
        return [50] if LIKES[features["device"]] == arm else [60, -55]

    assert hit_rate(Site(reward="amount").run(4000, lambda *_: 0.3, pay=pay)) > 0.85


def test_it_follows_a_change_of_taste():
    site = Site()
    site.run(5000)
    seen = site.run(
        5000, lambda features, arm: 0.1 + 0.2 * (OTHER_LIKES[features["device"]] == arm)
    )
    assert hit_rate(seen, lambda features: OTHER_LIKES[features["device"]]) > 0.85


def test_a_half_life_lets_old_evidence_go():
    def doubt_after_a_day(**settings):
        site = Site(**settings)
        site.run(3000)
        site.now += 86_400
        return 1 - hit_rate(site.run(60, lambda *_: 0.2), last=60)

    assert doubt_after_a_day() < 0.2 < 0.4 < doubt_after_a_day(half_life="1h")


def test_a_slump_in_every_rate_leaves_each_visitor_the_same_best_arm():
    site = Site()
    site.run(4000)
    assert hit_rate(site.run(4000, lambda *given: by_device(*given) / 3)) > 0.85


def test_it_pauses_while_rewards_stop_and_then_goes_on():
    site = Site()
    site.run(4000)
    site.run(4000, lambda *_: 0)
    assert site.report()["learning"] == "paused"
    assert hit_rate(site.run(600)) > 0.85
    assert mean_for(site, "phone", "a") == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("tries", [1, 10**15])
def test_extreme_input_gives_finite_figures(tries):
    def extreme(chance):
        return visitor(chance) | {"x": chance.choice([-1.7e308, 0, 5e-324, 1.7e308])}

    site = Site(reward="amount")
    site.run(1500, visitor=extreme, pay=lambda *_: [site.chance.choice([1e-12, 1, 1e15])])
    change = {"arm": "a", "wins": tries, "features": {"device": "phone"}}
    site.send("adjust", id="sums", changes=[change])
    seen = site.run(1500, visitor=extreme)
    assert all(0 < made["propensity"] <= 1 for _, made in seen)
    json.dumps(site.report(), allow_nan=False)
    assert np.isfinite(
        site.engine.experiments.find("x").bandit.arrays["state"]["sites"]["pull"]
    ).all()
