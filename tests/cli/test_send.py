import gzip
import json

import pytest
from kafka.partitioner import murmur2

from stream_ts.cli.miscounts import Miscounts
from stream_ts.errors import StreamTsError
from tests.support import read_topic, run


def request(number, experiment="home", **more):
    return json.dumps({"type": "request", "experiment": experiment, "id": number, **more})


def events(connection):
    return read_topic(connection, connection.topics.events)


def test_each_line_lands_in_order_on_its_experiments_partition(connection, tmp_path):
    names = ["home", "café", 7]
    lines = [request(number, names[number % 3]) for number in range(60_000)]
    path = tmp_path / "log.jsonl.gz"
    path.write_bytes(gzip.compress(("\ufeff" + "\r\n \r\n".join(lines)).encode()))
    assert "No worker is running" in run("send", path, connection=connection).stderr
    records = events(connection)
    assert len(records) == len(lines)
    for first, name in enumerate(names):
        key = str(name).encode()
        own = [record for record in records if record.key() == key]
        assert [record.value().decode() for record in own] == lines[first::3]
        assert {record.partition() for record in own} == {(murmur2(key) & 0x7FFFFFFF) % 8}


def test_bad_lines_are_sent_and_one_too_large_is_named(connection):
    lines = [request(1), "{oops", "x" * 9_000_000, "y" * 4_000_000, request(2)]
    lines += ['{"type": "reward", "experiment": "x", "id": 1, "vaule": 55}'] * 2
    done = run("send", input="\n".join(lines), connection=connection, check=False)
    assert done.returncode == 1
    assert "line 2: JSON is malformed" in done.stderr
    assert "line 3: not sent" in done.stderr
    assert "line 6: the field 'vaule' is ignored. Did you mean 'value'?" in done.stderr
    assert "line 7" not in done.stderr
    del lines[2]
    assert sorted(record.value().decode() for record in events(connection)) == sorted(lines)


def test_an_export_is_sent_at_its_pace_without_what_workers_wrote(connection):
    decision = {"type": "decision", "experiment": "home", "id": 1, "arm": "a", "ts": 100}
    kept = [request(1, ts=100), json.dumps(decision), request(2, ts="1970-01-01T00:02:40Z")]
    header, tick = '{"type":"export","version":1}', '{"type":"tick","ts":130}'
    lines = [header, kept[0], json.dumps(decision | {"answer": True}), kept[1], tick, kept[2]]
    run("send", "--speed", 40, input="\n".join(lines), connection=connection)
    records = events(connection)
    assert [record.value().decode() for record in records] == kept
    assert records[2].timestamp()[1] - records[0].timestamp()[1] > 500


def test_a_cut_off_archive_fails(connection, tmp_path):
    path = tmp_path / "log.gz"
    path.write_bytes(gzip.compress("\n".join(map(request, range(5000))).encode())[:-300])
    done = run("send", path, connection=connection, check=False)
    assert done.returncode == 1
    assert f"first {len(events(connection)):,} lines are done" in done.stderr


def test_an_export_from_a_later_release_is_refused(connection):
    log = '{"type":"export","version":99}\n' + request(1)
    done = run("send", input=log, connection=connection, check=False)
    assert (done.returncode, events(connection)) == (1, [])
    assert "format version 99" in done.stderr


def timed(kind, seconds, **more):
    return json.dumps({"type": kind, "experiment": "home", "ts": 1_700_000_000 + seconds, **more})


SETTINGS = timed("experiment", 0, arms=["a"], window="1m")


@pytest.mark.parametrize(
    ("last", "remedy"),
    [
        ('{"type":"export","version":1}', "backup"),
        ('{"type":"rules","version":1,"partition":0}', "backup"),
        (timed("decision", 1, id=1, arm="a", answer=True), "backup"),
        (timed("click", 61, id=1), "replay"),
        (timed("request", 61, id="1"), "replay"),
        (timed("click", 61, user="u"), "replay"),
    ],
)
def test_what_would_miscount_is_found(connection, last, remedy):
    miscounts = Miscounts(connection)
    prompt = timed("request", 3600, id=2), timed("click", 3659, id=2)
    for line in SETTINGS, timed("request", 0, id=1, user="u"), *prompt:
        miscounts.check(1, line.encode())
    with pytest.raises(StreamTsError, match=f"line 5 .*stream-ts {remedy}"):
        miscounts.check(5, last.encode())


def test_nothing_is_sent_of_a_log_that_the_live_window_would_miscount(
    connection, processes, tmp_path
):
    processes.worker(connection, "--partitions", 1)
    run("send", input=SETTINGS, connection=connection)
    run("status", "--wait", 60, connection=connection)
    path = tmp_path / "log.jsonl"
    lines = [timed("request", 0, id=number) for number in range(40_000)]
    path.write_text("\n".join([*lines, timed("click", 90, id=7)]))
    done = run("send", path, connection=connection, check=False)
    assert (done.returncode, len(events(connection))) == (1, 1)
    assert "line 40001 has a ts" in done.stderr
    run("send", path, "--speed", "inf", connection=connection)
    assert len(events(connection)) == 40_002
