import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ts import limits
from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import encode
from tests.engine.logs import counts, event

BAD = {
    "tombstone": (None, "empty"),
    "cut short": (b'{"type": "reward", "experi', "bad_json"),
    "not UTF-8": (b'{"type": "request", "experiment": "x", "id": "\xff"}', "bad_json"),
    "half a character": (rb'{"type": "request", "experiment": "x", "id": "\udc00"}', "bad_json"),
    "NaN": (b'{"type": "reward", "experiment": "x", "id": 1, "value": NaN}', "bad_json"),
    "NaN in quotes": (
        b'{"type": "reward", "experiment": "x", "id": 1, "value": "nan"}',
        "bad_value",
    ),
    "null value": (b'{"type": "reward", "experiment": "x", "id": 1, "value": null}', "bad_event"),
    "wrong type": (b'{"type": "request", "experiment": "x", "id": [1]}', "bad_event"),
    "no id": (b'{"type": "request", "experiment": "x"}', "bad_event"),
    "deep": (b'{"type": "request", "x": ' + b"[" * 100_000, "bad_json"),
    "large": (b"\x01" * (limits.EVENT_BYTES + 1), "too_large"),
    "false parcel": (b'{"type":"routed","version":1}', "bad_event"),
    "unknown arm": (b'{"type": "decision", "experiment": "x", "id": 9, "arm": "z"}', "unknown_arm"),
}


def between_good_events(raw, **settings):
    good = [
        event("experiment", arms=["a"], **settings),
        event("request", id=1),
        event("click", id=1),
    ]
    first, *rest = [json.dumps(one).encode() for one in good]
    shard = Shard("t", 0, 1)
    outputs = shard.take(Records(range(4), [0] * 4, [first, raw, *rest], 4))
    return shard.engine, outputs.rejects + shard.engine.advance(5000).rejects


@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_refused_with_its_bytes_and_its_neighbours_count(name):
    raw, reason = BAD[name]
    engine, (reject,) = between_good_events(raw)
    letter = json.loads(encode(reject))
    assert (letter["reason"], letter["origin"]) == (
        reason,
        {"topic": "t", "partition": 0, "offset": 1},
    )
    kept = letter.get("original", "").encode() or base64.b64decode(
        letter.get("original_base64", "")
    )
    assert kept == (raw or b"")
    assert counts(engine) == (1, 1, 0, 0)


scalars = st.sampled_from(
    ["a", "x", "", 0, 1, -1, 2, 0.5, 1e308, 2**64, True, None, "1e999", "10m"]
)
names = st.sampled_from(
    [
        "id",
        "arm",
        "arms",
        "value",
        "segment",
        "count",
        "eligible",
        "slate",
        "propensity",
        "holdout",
        "share",
        "prior",
        "window",
        "reward",
        "half_life",
        "floor",
        "exploration",
        "seed",
        "trial",
        "changes",
        "wins",
        "losses",
        "ts",
    ]
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2)
)
kinds = st.sampled_from(["request", "decision", "reward", "impression", "experiment", "adjust"])
SOUND = {"experiment": {"arms": ["a"]}, "adjust": {"id": 1, "changes": []}}


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(kinds, st.dictionaries(names, values, max_size=2), st.sampled_from(["binary", "amount"]))
def test_no_event_stops_the_engine_or_unbalances_the_ledger(kind, fields, reward):
    one = event(kind, **SOUND.get(kind, {"id": 2, "arm": "a"}) | fields)
    engine, rejects = between_good_events(json.dumps(one).encode(), reward=reward)
    ledger = json.loads(json.dumps(engine.report(), allow_nan=False))["ledger"]
    assert ledger.pop("read") == sum(ledger.values()) == 4
    assert ledger["rejected"] == len(rejects)
