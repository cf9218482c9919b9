"""What the contextual learner finds, from features with no schema and no scaling."""

import pytest

from tests.contextual.site import LIKES, Site, by_device, hit_rate, visitor


def favouring(best, high=0.6, low=0.1):
    return lambda features, arm: high if arm == best(features) else low


@pytest.mark.parametrize(
    ("origin", "unit"), [(0, 1), (0, 1e-200), (-1e305, 1e299), (1.8e9, 3600), (1.8e12, 1e7)]
)
def test_it_finds_a_bend_in_a_number_of_any_unit(origin, unit):
    def best(features):
        return "a" if 0.3 < (features["x"] - origin) / unit < 0.7 else "b"

    seen = Site().run(2500, favouring(best), lambda chance: {"x": origin + unit * chance.random()})
    assert hit_rate(seen, best) > 0.85


@pytest.mark.parametrize("order", [2, 3])
def test_it_finds_an_interaction_of_features_that_say_nothing_alone(order):
    def best(features):
        return "ab"[sum(features["flags"].values()) % 2]

    def flags(chance):
        return {"flags": {str(at): chance.random() < 0.5 for at in range(order)}}

    assert hit_rate(Site(arms=["a", "b"]).run(2500, favouring(best), flags), best) > 0.9


def test_no_traffic_is_spread_evenly_once_features_are_sure():
    seen = Site().run(1500, favouring(lambda features: LIKES[features["device"]], 1, 0))
    assert hit_rate(seen, last=1000) > 0.995


def test_it_reads_sets_and_vectors():
    def best(features):
        return "c" if "golf" in features["tags"] else "ab"[sum(features["taste"]) > 0]

    def tastes(chance):
        tags = chance.sample(["golf", "wine", "art", "cars", "jazz", "film"], 2)
        return {"tags": tags, "taste": [chance.gauss(0, 1) for _ in range(3)]}

    assert hit_rate(Site().run(3000, favouring(best), tastes), best) > 0.85


def noisy(chance):
    noise = {f"noise{at}": chance.random() for at in range(15)}
    return visitor(chance) | noise | {"session": str(chance.random()), str(chance.random()): 1}


def test_among_level_arms_noise_is_seldom_reported_as_a_feature():
    reported = 0
    for site in map(Site, range(4)):
        for _ in range(5):
            site.run(400, lambda features, arm: 0.2, noisy)
            reported += bool(site.report()["features"])
    assert reported <= 2


def test_useless_and_ever_new_features_cost_little():
    sites = list(map(Site, range(4)))  # How soon it finds the feature varies widely.
    assert sum(hit_rate(site.run(4000, visitor=noisy)) for site in sites) / len(sites) > 0.85
    assert {one["name"] for site in sites for one in site.report()["features"]} == {"device"}
    for site in sites:  # One that guessed right early has not tried the other arms enough to say.
        site.configure(floor=0.1)
        site.run(500, visitor=noisy)
    assert {site.report()["features"][0]["name"] for site in sites} == {"device"}


def test_a_new_arm_starts_from_arms_like_it():
    arms = {f"{likes}{n}": {"features": {"topic": likes}} for likes in "abc" for n in range(5)}
    site = Site(arms=arms)
    site.run(5000, lambda features, arm: by_device(features, arm[0]))
    site.configure(arms={f"new {likes}": {"features": {"topic": likes}} for likes in "abc"})
    seen = site.run(40, lambda features, arm: by_device(features, arm[-1]))
    assert (
        hit_rate(seen, lambda features: f"new {LIKES[features['device']]}", 40) > 0.55
    )  # 1/3 by luck.


def test_it_matches_a_number_of_the_request_with_a_number_of_the_arm():
    leans = {str(arm): arm / 20 - 1 for arm in range(41)}
    site = Site(arms={arm: {"features": {"lean": lean}} for arm, lean in leans.items()})
    seen = site.run(
        1500,
        lambda features, arm: 0.3 + 0.25 * features["lean"] * leans[arm],
        lambda chance: {"lean": chance.uniform(-1, 1)},
    )
    matches = [features["lean"] * leans[made["arm"]] for features, made in seen[-500:]]
    assert sum(matches) / len(matches) > 0.35  # 0.5 at best, and 0 by luck.


def copies(chance):
    return dict.fromkeys("stuvwxyz", chance.choice("ab"))


def test_features_that_stand_in_for_each_other_are_reported():
    site = Site(arms=["a", "b"])
    site.run(1000, favouring(lambda features: features["x"], 1, 0), copies)
    assert {one["name"] for one in site.report()["features"]} == set("stuvwxyz")


def test_an_arm_shown_only_where_it_wins_is_not_said_to_win_everywhere():
    site = Site(arms=["a", "b"])
    site.run(1000, favouring(lambda features: features["x"], 1, 0), copies)
    arms = site.report()["arms"].values()
    assert all(arm["low"] < 0.5 < arm["high"] for arm in arms)
    assert sum(arm["mean"] for arm in arms) == pytest.approx(1, abs=0.1)  # One wins each request.


def test_features_of_an_arm_for_one_request_count():
    def affinities(chance):
        return {arm: chance.random() for arm in "abc"}

    site, offers = Site(), []

    def offer(_):
        offers.append(affinities(site.chance))
        return {arm: {"features": {"affinity": value}} for arm, value in offers[-1].items()}

    seen = site.run(3000, lambda _, arm: offers[-1][arm] / 2, lambda _: {}, offer=offer)
    paired = list(zip(offers, (made for _, made in seen), strict=True))
    assert hit_rate(paired, lambda offered: max(offered, key=offered.get)) > 0.8
    assert [(one["name"], one["of"]) for one in site.report()["features"]] == [("affinity", "arm")]


def test_a_segment_is_one_more_feature():
    site = Site()
    for _ in range(1500):
        for device in LIKES:
            seen = site.run(
                1,
                lambda _, arm, d=device: 0.1 + 0.3 * (arm == LIKES[d]),
                lambda _: {},
                segment=device,
            )
    assert seen[0][1]["arm"] == "c"
    assert site.report()["features"][0]["name"] == "segment"


def test_without_features_it_chooses_as_the_adaptive_learner_does():
    def arms(learner):
        seen = Site(learner=learner).run(1500, favouring(lambda _: "b", 0.2), lambda _: {})
        return [made["arm"] for _, made in seen]

    assert arms("contextual") == arms("adaptive")


def test_what_all_arms_share_is_not_taken_for_a_reason_to_choose():
    def rate(features, arm):
        return (0.2 if arm == "b" else 0.1) * (1 + "abc".index(LIKES[features["device"]]))

    for site in map(Site, range(3)):
        assert hit_rate(site.run(3000, rate), lambda _: "b") > 0.9
        assert site.report()["features"] == []


def test_no_arm_is_called_the_winner_while_the_best_depends_on_the_request():
    site = Site(floor=0.1)
    site.run(3000, lambda features, arm: {"a": features["device"] == "phone", "b": 0.8}.get(arm, 0))
    assert site.report()["verdict"] == "collecting"


def test_after_a_switch_it_chooses_by_the_counts_until_it_has_caught_up():
    site, rate = Site(learner="adaptive"), favouring(lambda _: "c", 0.2, 0.05)
    site.run(2000, rate)
    site.configure(learner="contextual")
    assert hit_rate(site.run(200, rate), lambda _: "c", 200) > 0.9


def test_switching_learners_keeps_the_counts():
    site = Site(learner="textbook")
    site.run(500)
    before = {arm: (one["selections"], one["wins"]) for arm, one in site.report()["arms"].items()}
    site.configure(learner="contextual")
    assert before == {
        a: (one["selections"], one["wins"]) for a, one in site.report()["arms"].items()
    }
    assert hit_rate(site.run(4000)) > 0.85


def test_adjustments_with_features_warm_start_it_and_a_repair_undoes_that():
    site = Site()
    changes = [
        {"arm": arm, "wins": wins, "losses": 20 - wins, "features": {"device": device}}
        for _ in range(20)
        for device in LIKES
        for arm in "abc"
        for wins in [round(20 * by_device({"device": device}, arm))]
    ]
    assert site.send("adjust", id="warm", changes=changes) == []
    assert hit_rate(site.run(60), last=60) > 0.9
    assert site.send("adjust", id="repair", changes=[{"arm": "a", "wins": -5}]) == []
    assert site.report()["features"] == []
