import asyncio
from collections import Counter

from tests.serving.install import path_of
from tests.support import run, wait_for


def visit(site, name, users, **fields):
    """Each user's decision. On a busy machine some are provisional, which moves no new user."""
    asked = [{"user": user, **fields} for user in users]
    return dict(zip(users, site.ok("POST", path_of(name, "decide"), asked), strict=True))


def settled(decide):
    """A decision that a worker stands behind."""
    return wait_for(lambda: not (decision := decide()).provisional and decision)


def test_a_user_keeps_their_arm_and_group_in_a_process_that_never_saw_them(site):
    name = site.create(sticky=True, holdout={"arm": "a", "share": 0.3})
    first = visit(site, name, range(60))
    assert len({one["arm"] for one in first.values()}) == 3
    site.ok("PATCH", path_of(name), {"arms": {"c": {"prior": [1e6, 1]}}})
    with site.client() as client:
        settled(lambda: client.decide(name, user="warms up"))
        again = {user: client.decide(name, user=user) for user in first}
        assert asyncio.run(client.adecide(name, user="new", eligible=["b", "c"])).arm == "c"
    for user, decision in again.items():
        assert decision.returning
        assert (decision.arm, decision.holdout) == (first[user]["arm"], "holdout" in first[user])
    site.wait_for_totals(name, selections=62)


def test_a_return_visit_comes_from_the_cache_and_its_id_can_be_paid(site):
    name = site.create(sticky=True)
    with site.client() as client:
        first = settled(lambda: client.decide(name, user="u"))
        again = client.decide(name, user="u")
        client.reward(name, again.id)
    *_, visit, _ = site.logged(name)
    assert (visit["type"], visit["id"], visit["returning"]) == ("decision", again.id, True)
    assert site.wait_for_totals(name, selections=1, wins=1)[first.arm]["wins"] == 1


def test_a_user_who_must_move_is_moved_in_every_process(site):
    name = site.create(sticky=True)
    with site.client() as client:
        assert settled(lambda: client.decide(name, user="u", eligible=["a"])).arm == "a"
        client.flush()
        assert site.post(name, "decide", user="u", eligible=["b"])["arm"] == "b"
        wait_for(
            lambda: client._decider.backend.users.find(client.model(name), "u").decision.arm == "b"
        )
        assert client.decide(name, user="u").arm == "b"
    site.wait_for_totals(name, selections=2)


def test_the_users_of_a_paused_arm_are_spread_as_their_propensities_say(site):
    name = site.create(sticky=True, arms={arm: {"prior": [1e6, 1e6]} for arm in "abc"})
    first = visit(site, name, range(900))
    site.ok("PATCH", path_of(name), {"arms": {"a": {"paused": True}}})
    again = visit(site, name, range(900))
    moved = Counter(again[user]["arm"] for user in first if first[user]["arm"] == "a")
    assert moved.keys() == {"b", "c"}
    assert min(moved.values()) > 80
    assert all(again[user]["arm"] == one["arm"] for user, one in first.items() if one["arm"] != "a")


def test_a_user_keeps_a_slate(site):
    name = site.create(sticky=True)
    slates = [site.post(name, "decide", user="u", count=2)["slate"] for _ in range(5)]
    assert slates == [slates[0]] * 5
    site.wait_for_totals(name, selections=2)


def test_a_user_is_a_new_try_after_a_window_or_a_reset(site):
    name = site.create(sticky=True, window="1s")
    site.post(name, "decide", user="u")
    site.wait_for_totals(name, losses=1)
    assert "returning" not in site.post(name, "decide", user="u")
    site.ok("PATCH", path_of(name), {"window": "1h"})
    site.post(name, "decide", user="u")
    site.ok("POST", path_of(name, "reset"))
    assert "returning" not in site.post(name, "decide", user="u")


def test_a_forgotten_user_is_new_to_a_process_that_had_cached_them(site):
    name = site.create(sticky=True)
    with site.client() as client:
        settled(lambda: client.decide(name, user="u"))
        run("forget", "u", connection=site.connection)
        wait_for(lambda: client.model(name).forgotten)
        assert not client.decide(name, user="u").returning
