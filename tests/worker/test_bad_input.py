import base64
import json

from benchmarks.faults.verdict import counts_of
from stream_ts.limits import REJECT_BYTES
from tests.support import produce, read_topic
from tests.worker.looking import events, experiment, total, values, write

# Kafka's limit is on a record with its batch's header. Each of these bytes takes six in JSON.
LARGEST = b"\x01" * (REJECT_BYTES - 80)
BAD = {
    b'{"type": "request", "experi': "bad_json",
    b'{"type": "request", "experiment": "x", "id": "\xff\xfe"}': "bad_json",
    None: "empty",
    b"": "empty",
    b'{"type": "reward", "experiment": "x", "id": "0", "value": NaN}': "bad_json",
    b'{"type": "reward", "experiment": "x", "id": "0", "value": "NaN"}': "bad_value",
    b'{"type": "request", "experiment": ["x"], "id": {}}': "bad_event",
    b"[1, 2]": "bad_event",
    b'{"type": "request", "experiment": "x", "id": "deep", "more": ' + b"[" * 200_000: "bad_json",
    b'{"type":"routed","version":1}': "bad_event",
    b'{"type": "request", "experiment": "nowhere", "id": 1}': "unknown_experiment",
    b'{"type": "decision", "experiment": "x", "id": "d", "arm": "z"}': "unknown_arm",
    b"\xff" * len(LARGEST): "too_large",
    LARGEST: "too_large",
}


def original(reject):
    if "original_base64" in reject:
        return base64.b64decode(reject["original_base64"])
    return reject["original"].encode() if "original" in reject else None


def test_bad_input_is_rejected_whole_and_harms_no_neighbour(install, connection):
    topic = connection.topics.events
    produce(connection, [experiment("x")])
    good = iter(events("request", "x", range(1000)))
    records = [
        (partition, None, value)
        for partition in range(4)
        for bad in BAD
        for value in (json.dumps(next(good)), bad)
    ]
    write(connection, topic, [*records, (0, None, json.dumps(next(good)))])
    sent = {(r.partition(), r.offset()): r.value() for r in read_topic(connection, topic)}
    bad = {place: (BAD[value], value) for place, value in sent.items() if value in BAD}
    assert len(bad) == 4 * len(BAD)

    install.start_worker()
    install.wait("every reject", lambda: install.status()["ledger"]["rejected"] == len(bad))
    rejects = values(connection, connection.topics.rejects)
    found = {(r["origin"]["partition"], r["origin"]["offset"]): r for r in rejects}
    assert len(rejects) == len(bad)
    assert {place: r["reason"] for place, r in found.items()} == {p: b[0] for p, b in bad.items()}
    assert [place for place, r in found.items() if original(r) != bad[place][1]] == []
    assert all(reject["message"] for reject in rejects)
    assert total(counts_of(install.status()), "x", "selections") == len(bad) + 1
    assert len(values(connection, connection.topics.decisions)) == len(bad) + 1
