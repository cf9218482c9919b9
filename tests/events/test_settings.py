import json

import msgspec
import pytest

from stream_ts.events.codec import decode
from stream_ts.events.settings import Arm, Holdout, Settings


def read(type="experiment", rules=2, **fields):
    usual = {"arms": ["a"]} if type == "experiment" else {"id": "07"}
    return decode(json.dumps({"type": type, "experiment": "x", **usual, **fields}).encode(), rules)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"holdout": {"arm": "a", "share": 5}},
            "holdout.share must be above 0 and below 1, such as 0.05 for 5%, not 5",
        ),
        ({"holdout": {"share": 0.1}}, "holdout.arm is missing: it must be the name of one of"),
        (
            {"arms": {"a": {"bid": 2}}},
            "arms.a.bid is not a setting (prior, value, paused, payload, features, url): remove",
        ),
        ({"arms": {"a": 2}}, "arms.a must be a table of its settings, or {}, not 2"),
        ({"arms": ["a", ""]}, 'arms[1] must be a name of 1 to 256 characters, not ""'),
        ({"arms": {"a": {"url": "javascript:x"}}}, "arms.a.url must start with http"),
        ({"learner": "best"}, "learner must be adaptive or textbook"),
        ({"winner": "z"}, "winner 'z' must be one of the arms"),
        ({"arms": []}, "arms must be 1 to 10000 names"),
        ({"Half-life": 60}, "write half_life, or remove it"),
        ({"arms": ["a", "a"]}, "arms names 'a' more than once"),
    ],
)
def test_a_mistake_is_named_with_what_was_expected_and_found(settings, message):
    refusal = read(**settings)
    assert refusal.reason == "bad_event"
    assert message in refusal.message


def test_every_setting_can_say_what_it_expects():
    places = {
        Settings: lambda field: field,
        Arm: lambda field: {"arms": {"a": field}},
        Holdout: lambda field: {"holdout": field},
    }
    for kind, place in places.items():
        for field in msgspec.structs.fields(kind):
            if field.name != "payload":  # Which may be anything.
                assert " must be " in read(**place({field.name: [[]]})).message


def test_numbers_in_quotes_are_numbers_in_traffic():
    assert read("request", count="2").count == 2
    assert read("decision", arm="a", propensity="0.25").propensity == 0.25
    assert read("decision", arm="a", propensity="nan").reason == "bad_event"
    assert read("decision", arm="a", propensity="0.25").id == "07"
    assert read(floor="0.1").message.endswith('not "0.1"')


def test_the_first_rules_read_events_as_they_did():
    assert read("decision", 1, arm="a", propensity="0.25").reason == "bad_event"
    assert read("request", 1, user={"name": 7}, features="mine").user is None
    assert read("experiment", 1, sticky=True).reason == "bad_event"
    assert read("experiment", 1, arms={"a": {"url": "https://a.example"}}).reason == "bad_event"
    assert read("experiment", 1, prior=[1, 1], exploration=1).prior is None
