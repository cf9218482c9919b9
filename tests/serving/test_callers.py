"""Payloads, arrays, context, recorded choices and goals, over HTTP and in the client."""

import uuid

import pytest

from stream_ts import Client
from stream_ts.errors import Refused, StreamTsError
from tests.serving.install import path_of

ARMS = {"a": {"payload": {"title": "Hello"}}, "b": {"payload": False}, "c": {}}


def test_a_payload_comes_with_each_arm_and_is_not_logged(site):
    name = site.create(arms=ARMS)
    decision = site.post(name, "decide", count=3)
    payloads = {slot["arm"]: slot.get("payload") for slot in decision["slate"]}
    assert payloads == {"a": {"title": "Hello"}, "b": False, "c": None}
    assert decision.get("payload") == payloads[decision["arm"]]
    with site.client() as client:
        client.decide(name, eligible=["a"]).payload["title"] = "changed by the caller"
        assert client.decide(name, eligible=["a"]).payload == {"title": "Hello"}
    assert "payload" not in str(site.logged(name))


def test_an_array_is_answered_in_order(site):
    name = site.create()
    asked = [{"id": f"mail-{n}", "eligible": ["abc"[n % 3]]} for n in range(1000)]
    answers = site.ok("POST", path_of(name, "decide"), asked)
    assert [(one["id"], [one["arm"]]) for one in answers] == [tuple(a.values()) for a in asked]
    assert site.ok("POST", path_of(name, "decide"), []) == []
    site.wait_for_totals(name, selections=1000)


def test_context_limits_the_choice_and_is_logged(site):
    name = site.create()
    context = {
        "user": "u7",
        "features": {"device": "phone", "geo": {"country": "DE"}},
        "candidates": {"a": {"value": 1e-9}, "b": {"value": 1e9, "features": {"affinity": 0.8}}},
    }
    assert site.post(name, "decide", **context)["arm"] == "b"
    with site.client() as client:
        assert client.decide(name, **context).arm == "b"
    assert [{key: event[key] for key in context} for event in site.logged(name)] == [context] * 2


def test_recorded_choices_are_learned_from(site):
    name = site.create()
    recorded = site.post(name, "record", arm="c", propensity=0.5)
    site.post(name, "reward", id=recorded["id"])
    with site.client() as client:
        client.record(name, "old-1", "c", user="u1")
        client.reward(name, user="u1")
    assert site.wait_for_totals(name, selections=2, wins=2)["c"]["wins"] == 2


def test_track_pays_every_experiment_that_has_the_goal(site):
    goal = uuid.uuid4().hex
    amounts = site.create(goals=[goal], reward="amount")
    wins, other = site.create(goals=[goal]), site.create(goals=["other"])
    for name in (amounts, wins, other):
        site.post(name, "decide", user="u1", eligible=["a"])
    order = {"user": "u1", "goal": goal, "value": 59.5, "reward_id": "order-1"}
    for _ in range(2):
        assert set(site.ok("POST", "/v1/track", order)["experiments"]) == {amounts, wins}
    with site.client() as client:
        assert set(client.track("u1", goal, -20, "refund-1")) == {amounts, wins}
        assert client.track("u1", "a goal of none") == []
        untaken = site.ok("POST", "/v1/track", {"user": "u1", "goal": "a goal of none"})
        assert untaken == {"logged": False, "experiments": []}
    site.wait_for_totals(amounts, wins=1, reward_total=39.5)
    site.wait_for_totals(wins, wins=1)
    assert len(site.logged(other)) == 1
    assert site.call("POST", "/v1/track", {"goal": goal}).json["field"] == "user"


def test_a_client_in_memory_learns_with_no_kafka():
    with Client.in_memory({"home": {"arms": ARMS}}) as client:
        for _ in range(300):
            decision = client.decide("home")
            client.reward("home", decision.id, decision.arm == "a")
        client.flush()
        arms = client.report()["experiments"]["home"]["arms"]
        assert sum(arm["selections"] for arm in arms.values()) == 300
        assert arms["a"]["wins"] == arms["a"]["selections"] > 250
        assert client.decide("home", eligible=["a"]).payload == {"title": "Hello"}
        assert (client.dropped, client.undelivered, client.model_age("home")) == (0, 0, 0)
    with pytest.raises(StreamTsError, match="closed"):
        client.decide("home")


def test_a_client_in_memory_keeps_users_and_adds_up_their_orders():
    settings = {"arms": ["a", "b"], "sticky": True, "goals": ["buy"], "reward": "amount"}
    client = Client.in_memory({"home": settings})
    first = {user: client.decide("home", user=user).arm for user in range(20)}
    for value in (10, 500, -10):
        client.track(0, "buy", value)
    again = {user: client.decide("home", user=user) for user in first}
    assert all(one.returning and one.arm == first[user] for user, one in again.items())
    arms = client.report()["experiments"]["home"]["arms"]
    assert arms["a"]["selections"] + arms["b"]["selections"] == 20
    assert arms[first[0]]["reward_total"] == 500


@pytest.mark.parametrize(
    ("settings", "cause"), [({"arms": ["a"], "stiky": True}, "write sticky"), (["a"], "dict")]
)
def test_a_client_in_memory_refuses_bad_settings(settings, cause):
    with pytest.raises(Refused, match=cause):
        Client.in_memory({"home": settings})
