"""Export, replay and repair, against workers on real Kafka."""

import asyncio
import json
import random
import time

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.reading import end_offsets
from tests.offline.logs import counts, event, invoke, read, replayed, write
from tests.support import produce, read_topic, run, wait_for

ARMS = ["a", "b", "c"]
SETTINGS = {
    "home": {"window": "2s", "learner": "textbook"},
    "slates": {"window": "1h", "holdout": {"arm": "a", "share": 0.1}, "half_life": "1m"},
    "loop": {"trial": "reward", "choose_on_reward": True},
}
EXPERIMENTS = [event("experiment", experiment=n, arms=ARMS, **s) for n, s in SETTINGS.items()]
BAD = [
    b"{oops",
    b"\xff\xfe",
    b"",
    b'{"type":"export","version":9}',
    b'{"type":"tick","ts":9999999999}',
    b'{"type":"decision","experiment":"home","id":"own",\n"arm":"b","answer":true,"ts":"noon"}',
    event("request", id="lost", experiment="nowhere"),
    event("request", id="none", experiment="home", eligible=["z"]),
    event("click", id="r1", experiment="slates", value=7),
]


def send_traffic(connection, numbers):
    """Requests by experiment, some of them repeats, and all else by user."""
    chance, requests, rest = random.Random(numbers.start), [], []
    for number in numbers:
        id, arm = f"r{number - (number % 50 == 49)}", chance.choice(ARMS)
        requests.append(event("request", 5, id, "home", user=number))
        rest.append(event("request", None, id, "slates", count=2, segment=number % 3))
        rest.append(event("reward", None, id, "loop", arm=arm, value=chance.random() < 0.4))
        if chance.random() < 0.3:
            rest += [event("click", None, id, "home"), event("click", None, id, "slates", arm=arm)]
    produce(connection, requests)
    produce(connection, rest, key=lambda _: f"user-{chance.randrange(1000)}")


def status(connection):
    return json.loads(invoke("status", "--json", "--wait", 90, connection=connection).stdout)


def settled(connection, name="home"):
    """The status once an experiment's windows have closed, so that it stands still."""

    def is_settled():
        report = status(connection)
        return not any(arm[3] for arm in counts(report)[name].values()) and report

    return wait_for(is_settled)


def export(connection, path, *args):
    return invoke("export", "-o", path, *args, connection=connection).stderr


def assert_agrees_with_status(connection, path):
    """Orphans go from waiting to unmatched by themselves, so export while none does."""

    def steady():
        before = settled(connection)
        export(connection, path)
        return status(connection)["ledger"] == before["ledger"] and before

    live, report = wait_for(steady), replayed(path, "--verify")
    assert counts(report) == counts(live)
    assert report["ledger"] == live["ledger"]
    return live


def test_an_export_reproduces_a_run_with_a_kill_a_rebalance_and_bad_events(
    connection, processes, tmp_path
):
    path = tmp_path / "log.jsonl"
    first = processes.worker(connection, "--partitions", 3)
    produce(connection, EXPERIMENTS, key=lambda _: "operator")
    send_traffic(connection, range(1500))
    produce(connection, BAD)
    processes.worker(connection)
    published = sum(end_offsets(connection, connection.topics.decisions))
    send_traffic(connection, range(1500, 3000))
    wait_for(lambda: sum(end_offsets(connection, connection.topics.decisions)) > published)
    first.kill()
    send_traffic(connection, range(1000, 2000))  # Old ids again, and no owner for some.
    export(connection, path, "--wait", 0)
    assert "Verified" in invoke("replay", path, "--verify").stderr

    live = assert_agrees_with_status(connection, path)
    assert all(live["ledger"][outcome] for outcome in ("duplicate", "rejected", "applied"))
    log = read(path)
    answers = [line for line in log if line.get("answer")]
    on_topic = {record.value() for record in read_topic(connection, connection.topics.decisions)}
    spelled = {json.dumps(json.loads(raw) | {"answer": True, "ts": 0}) for raw in on_topic}
    assert {json.dumps(line | {"ts": 0}) for line in answers} == spelled
    assert {line["user"] for line in log if "user" in line} == set(range(3000))
    promise = 0
    for line in log[1:]:
        assert line["ts"] >= promise and abs(line["ts"] - time.time()) < 900
        promise = line["ts"] if line["type"] == "tick" and "partition" not in line else promise
    assert promise

    altered = [line for line in answers if line["experiment"] == "home"][700]
    rival = {key: altered[key] for key in ("type", "experiment", "id")} | {"arm": "c"}
    altered["arm"] = "a" if altered["arm"] != "a" else "b"
    failed = invoke("replay", write(tmp_path / "altered", log), "--verify", fails=True)
    assert f"decision '{altered['id']}' of experiment 'home' differs" in failed.stderr

    # As a worker does after a crash, whether or not this one's came between two checkpoints.
    again = [raw for raw in on_topic if b'"slates"' in raw][:100]
    produce(connection, again, connection.topics.decisions, key=lambda _: "slates")
    export(connection, tmp_path / "one.gz", "--experiment", "slates")
    assert (tmp_path / "one.gz").read_bytes().startswith(b"\x1f\x8b")
    assert counts(replayed(tmp_path / "one.gz", "--verify")) == {"slates": counts(live)["slates"]}

    produce(connection, [rival], connection.topics.decisions)
    assert "1 decisions that differ" in export(connection, path)
    assert repr(rival["id"]) in invoke("replay", path, "--verify", fails=True).stderr


def two_phases(connection):
    """Send 200 requests, then 300. Gives the time and the offsets between them."""
    produce(connection, EXPERIMENTS)
    send_traffic(connection, range(200))
    settled(connection)
    topics = connection.topics.events, connection.topics.decisions
    between = time.time(), {topic: end_offsets(connection, topic) for topic in topics}
    send_traffic(connection, range(200, 500))
    settled(connection)
    return between


def test_a_cut_or_trimmed_export_says_so_and_replays(connection, processes, tmp_path):
    processes.worker(connection, "--partitions", 2)
    (between, offsets), path = two_phases(connection), tmp_path / "log.jsonl"
    assert "cut to the period" in export(connection, path, "--until", between)
    assert sum(arm[0] for arm in counts(replayed(path))["home"].values()) == 196
    assert "cut to the period" in export(connection, path, "--since", between)
    later = counts(replayed(path))
    assert sum(arm[0] for arm in later["home"].values()) == 294
    assert "cut to the period" in invoke("replay", path, "--verify", fails=True).stderr

    admin = AdminClient({"bootstrap.servers": connection.broker})
    ends = [TopicPartition(t, n, end) for t in offsets for n, end in enumerate(offsets[t])]
    for deleting in admin.delete_records(ends).values():
        deleting.result(60)
    said = export(connection, path)
    assert "deleted the oldest" in said and "no decision" not in said and "differ" not in said
    done = invoke("replay", path, "--json")
    assert "deleted the oldest" in done.stderr
    assert counts(json.loads(done.stdout)) == later
    assert "cannot verify" in invoke("replay", path, "--verify", fails=True).stderr

    # The log has lost the revision that two editors started from. Only the first one's edit counts.
    revision = asyncio.run(caught_up(connection, 90))[0].models["home"].revision
    edit = EXPERIMENTS[0] | {"if_revision": revision}
    produce(connection, [edit | {"arms": [*ARMS, arm]} for arm in ("first", "second")])
    export(connection, path, "--wait", 90)
    edits = [line for line in read(path) if line["type"] in ("experiment", "reject")][-2:]
    assert [line["type"] for line in edits] == ["experiment", "reject"]
    assert "first" in counts(replayed(path))["home"]


def test_a_repair_and_a_warm_start_apply_once_and_keep_newer_events(
    connection, processes, tmp_path
):
    path, table = tmp_path / "log.jsonl", tmp_path / "history.csv"
    processes.worker(connection, "--partitions", 2)
    between, _ = two_phases(connection)
    export(connection, path)
    produce(connection, [event("decision", None, "new", "home", arm="a")])
    options = "--experiment", "home", "--apply", "--without"
    for _ in range(2):
        wanted = counts(replayed(path, *options, f"0..{between}", connection=connection))["home"]
    assert sum(arm[0] for arm in wanted.values()) == 294
    stale = invoke("replay", path, *options, f"1..{between}", connection=connection, fails=True)
    assert "export again" in stale.stderr
    own = invoke("replay", path, *options[:2], "--into", "home", connection=connection, fails=True)
    assert "twice" in own.stderr

    table.write_text("arm,click\na,1\na,0\nb,0\n")
    for _ in range(2):
        invoke("replay", table, "--into", "home", connection=connection)
    produce(connection, [event("request", None, "last", "home", eligible=["c"])])
    more = {"a": [3, 1, 2, 0], "b": [1, 0, 1, 0], "c": [1, 0, 1, 0]}
    live = assert_agrees_with_status(connection, path)
    for arm, figures in live["experiments"]["home"]["arms"].items():
        expected = [sum(pair) for pair in zip(wanted[arm], more[arm], strict=True)]
        assert counts(live)["home"][arm] == expected
        assert (figures["alpha"], figures["beta"]) == (1 + expected[1], 1 + expected[2])


def test_users_sums_goals_and_features_through_reset_delete_and_forget(
    connection, processes, tmp_path
):
    path, chance = tmp_path / "log.jsonl", random.Random(1)
    processes.worker(connection, "--partitions", 2)
    shop = {"reward": "amount", "sticky": True, "goals": ["buy", "see"], "window": "1h"}
    made = [
        event("experiment", experiment="home", arms=ARMS, window="2s", learner="contextual"),
        event("experiment", experiment="shop", arms=ARMS, **shop),
    ]

    def traffic(numbers):
        for n in numbers:
            user, paid = f"u{n % 40}", {"goal": chance.choice(["buy", "see"]), "reward_id": f"o{n}"}
            yield event("request", None, f"h{n}", "home", features={"hour": n % 24}, page=n)
            yield event("click", None, f"h{n - n % 3}", "home")
            yield event("request", None, f"s{n}", "shop", user=user)
            yield event(
                "reward", None, None, "shop", user=user, value=chance.choice([9, -4]), **paid
            )

    produce(connection, [*made, *traffic(range(60))])
    export(connection, stale := tmp_path / "stale.jsonl")
    assert (
        "60 selections"
        in invoke("reset", "home", connection=connection, input="n", fails=True).stderr
    )
    assert sum(arm[0] for arm in counts(status(connection))["home"].values()) == 60
    invoke("reset", "home", connection=connection, input="y")
    invoke("delete", "shop", "--yes", connection=connection)
    assert counts(status(connection)) == {"home": {arm: [0] * 4 for arm in ARMS}}
    assert (
        "no experiment"
        in invoke("delete", "shop", "--yes", connection=connection, fails=True).stderr
    )
    repair = "--experiment", "home", "--apply", "--without", "0..1"
    assert (
        "been reset" in invoke("replay", stale, *repair, connection=connection, fails=True).stderr
    )

    produce(connection, [made[1], *traffic(range(100))])
    invoke("forget", "u7", connection=connection)
    own = event("decision", None, "own", "home", arm="a")
    produce(connection, [*traffic(range(100, 140)), own])
    live = assert_agrees_with_status(connection, path)
    assert sum(arm[0] for arm in counts(live)["shop"].values()) == 41
    for arm, figures in replayed(path)["experiments"]["shop"]["arms"].items():
        now = live["experiments"]["shop"]["arms"][arm]
        assert (figures["reward_total"], figures["goals"]) == (now["reward_total"], now["goals"])

    export(connection, rows := tmp_path / "rows.jsonl", "--rows", "--experiment", "home")
    assert sorted(row["page"] for row in read(rows) if row["id"] != "own") == sorted(
        [*range(60), *range(140)]
    )
    count = 1 + sum(end_offsets(connection, connection.topics.decisions))
    tail = run("tail", "--from-start", "--count", count, connection=connection).stdout
    assert own in map(json.loads, tail.splitlines())
