import random

import pytest

from stream_ts import Engine
from tests.engine.logs import engine_with, event, report


def warned(log, **settings):
    engine = engine_with(**{"learner": "textbook"} | settings)
    engine.process([*log, {"type": "tick", "ts": 9999}])
    return {warning["code"]: warning["message"] for warning in report(engine)["warnings"]}


def test_rewards_that_miss_the_window():
    def log(delay):
        return [event("request", id=id, ts=1) for id in range(50)] + [
            event("click", id=id, ts=delay) for id in range(50)
        ]

    assert "50 recent rewards (100%)" in warned(log(700))["rewards_missed"]
    assert warned(log(500)) == {}


def test_an_arm_that_is_chosen_but_seldom_shown():
    log = [event("decision", id=id, arm="ab"[id % 2]) for id in range(400)]
    shown = [event("impression", id=id) for id in range(400)]
    assert (
        "'b' is shown 10%"
        in warned(log + shown[::2] + shown[1::20], trial="impression")["arm_not_shown"]
    )
    assert warned(log + shown[:100], trial="impression") == {}


def test_propensities_that_do_not_fit_the_frequencies():
    rng = random.Random(0)

    def log(chance, logged):
        for id in range(2000):
            of_a = chance()
            arm, propensity = ("a", of_a) if rng.random() < of_a else ("b", 1 - of_a)
            yield event("decision", id=id, arm=arm, propensity=logged or propensity)

    assert list(warned(log(lambda: 0.8, 0.5))) == ["propensities_do_not_fit"]
    assert list(warned(log(lambda: 0.5, 1))) == ["propensities_do_not_fit"]
    assert (
        warned(log(lambda: 0.8, None))
        == warned(log(lambda: rng.betavariate(5, 0.3) * 0.999, None))
        == {}
    )


def test_a_near_miss_of_a_field_but_not_a_field_of_the_senders_own():
    own = {"user_id": 1, "page": "/", "segment_name": "x", "country": "DE", "session": 3}
    assert warned([event("request", id=1, **own)]) == {}
    assert "'elegible'" in warned([event("request", id=1, elegible=["a"])])["ignored_field"]
    assert "'value'" in warned([event("reward", id=1, Value=0)])["ignored_field"]


@pytest.mark.parametrize("field", ["vaule", "amount"])
def test_one_amount_under_another_name_is_found_in_heavy_traffic(field):
    engine = Engine()
    engine.process([event("experiment", arms=["a"], reward="amount")])
    engine.process(event("request", id=id) for id in range(999))
    engine.process([event("reward", id=1, value=5, amount=5), event("reward", id=2, **{field: 55})])
    (warning,) = report(engine)["warnings"]
    assert repr(field) in warning["message"]


def test_a_near_miss_is_found_in_heavy_traffic():
    engine = Engine()
    engine.process(
        [event("experiment", arms=["a"]), *(event("request", id=id) for id in range(999))]
    )
    engine.process(event("request", id=-id, segmnet="s") for id in range(1, 100))
    assert [warning["code"] for warning in report(engine)["warnings"]] == ["ignored_field"]
