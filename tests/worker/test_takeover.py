"""A published decision stands, through an upgrade and a rebuild."""

import json
import re
import time
from collections import Counter, defaultdict

from benchmarks.faults.verdict import counts_of
from stream_ts.engine.routing import Records, home_of
from stream_ts.events.messages import Decision
from stream_ts.worker.answers import Answers
from tests.support import produce, read_topic
from tests.worker.looking import events, experiment, get, start_changed_worker, total, values, write
from tests.worker.release import use_release

# Once these files exist, a worker writes no more checkpoints, and then no more progress either.
SLIPPING = """
from pathlib import Path
from stream_ts.worker.saver import Saver
from stream_ts.worker.table import StateTable

async def write(table, records, sound=StateTable.write):
    await sound(table, {{}} if Path("{folder}/no-checkpoints").exists() else records)

async def save(saver, sound=Saver.save):
    if not Path("{folder}/no-progress").exists():
        await sound(saver)

StateTable.write, Saver.save = write, save
"""
WATCHING_MEMORY = """
from stream_ts.engine.shard import Shard

def take(shard, records, sound=Shard.take):
    outputs = sound(shard, records)
    print("open:", shard.engine.open_count, flush=True)
    return outputs

Shard.take = take
"""


def answers_by_id(connection):
    answers = defaultdict(set)
    for record in read_topic(connection, connection.topics.decisions):
        decision = json.loads(record.value())
        answers[decision["experiment"], decision["id"]].add(record.value())
    return answers


def progress_of(connection, partition):
    place = connection.topics.events, partition
    stated = values(connection, connection.topics.progress)
    return [one for one in stated if (one["topic"], one["partition"]) == place][-1]


def lose_the_changelog(install):
    for worker in list(install.workers):
        install.stop_worker(worker)
    topic = install.connection.topics.changelog
    install.admin.delete_topics([topic])[topic].result()
    install.wait("it to go", lambda: topic not in install.admin.list_topics().topics)


def wait_for_rebuild(install, worker):
    """The report, once a new event shows that it is the rebuilt one."""
    read = install.status()["ledger"]["read"]
    write(install.connection, install.connection.topics.events, [(n, None, b"") for n in range(4)])
    install.catch_up()
    install.wait("the rebuild", lambda: install.status()["ledger"]["read"] == read + 4)
    assert "has no checkpoint" in worker.output()
    return install.status()


def arm_counts(report):
    return {key: count for key, count in counts_of(report).items() if key[0] != "ledger"}


def test_decisions_and_counts_survive_a_killed_old_release_and_then_a_rebuild(
    install, connection, tmp_path
):
    def traffic(stage):
        """300 requests, 50 decisions that follow rewards, and two orders for one id."""
        ids = [f"{stage}-{number}" for number in range(300)]
        log = [*events("request", "ads", ids[:100]), *events("click", "ads", ids[:100:3])]
        log += [one | {"arm": "a"} for one in events("reward", "mail", ids[:50])]
        log += [events("reward", "ads", ids[1:2])[0] | {"value": value} for value in (5, 95)]
        produce(connection, log + events("request", "ads", ids[100:200]))
        routed = [json.dumps(one) for one in events("request", "ads", ids[200:])]
        write(connection, connection.topics.events, [((home + 1) % 4, None, r) for r in routed])
        install.wait("its decisions", lambda: len(answers_by_id(connection)) == 350 * (stage + 1))

    home = home_of("ads", 4)
    ads = experiment("ads") | {"arms": list("abcdef"), "reward": "amount"}
    mail = experiment("mail") | {"trial": "reward", "choose_on_reward": True}
    produce(connection, [ads, mail])
    old = start_changed_worker(install, use_release() + SLIPPING.format(folder=tmp_path))
    for stage, flag in enumerate(["no-checkpoints", "no-progress"]):
        traffic(stage)
        install.catch_up()
        (tmp_path / flag).touch()
    traffic(2)
    install.kill_worker(old)
    published, reached = answers_by_id(connection), progress_of(connection, home)["position"]
    assert reached < install.ends()[home]

    install.start_worker()
    traffic(3)
    install.catch_up()
    answers, report = answers_by_id(connection), install.status()
    assert {key: answers[key] for key in published} == published
    chosen = Counter(json.loads(raw)["arm"] for key, (raw,) in answers.items() if key[0] == "ads")
    arms = report["experiments"]["ads"]["arms"]
    assert {name: arm["selections"] for name, arm in arms.items()} == chosen
    assert progress_of(connection, home)["rules_from"] == reached
    # 0.2.0 took a second order for a repeat. That holds for the two stages that it had got through.
    assert report["ledger"]["duplicate"] == 2

    written = len(read_topic(connection, connection.topics.decisions))
    lose_the_changelog(install)
    rebuilt = wait_for_rebuild(install, install.start_worker())
    assert arm_counts(rebuilt) == arm_counts(report)
    assert rebuilt["ledger"]["duplicate"] == 2
    assert len(read_topic(connection, connection.topics.decisions)) == written


def test_a_rebuild_keeps_a_repair_and_holds_only_a_window_open(install, connection):
    def losses(name):
        return total(counts_of(install.status()), name, "losses")

    worker = install.start_worker()
    shown = [one | {"arm": "a"} for one in events("decision", "x", range(100))]
    produce(connection, [experiment("x", window=1), experiment("busy", window=0.001), *shown])
    for start in range(0, 60_000, 4000):
        produce(connection, events("request", "busy", range(start, start + 4000)))
        time.sleep(0.01)
    install.wait("every window", lambda: (losses("x"), losses("busy")) == (100, 60_000))
    change = {"arm": "a", "selections": -60, "losses": -60}
    produce(connection, [{"type": "adjust", "experiment": "x", "id": "fix", "changes": [change]}])
    install.wait("the repair", lambda: losses("x") == 40)
    report = install.status()

    lose_the_changelog(install)
    worker = start_changed_worker(install, WATCHING_MEMORY)
    wait_for_rebuild(install, worker)
    install.wait("every window", lambda: losses("busy") == 60_000)
    assert arm_counts(install.status()) == arm_counts(report)
    assert total(arm_counts(report), "x", "selections") == 40
    assert 4000 <= max(map(int, re.findall(r"open: (\d+)", worker.output()))) < 25_000


def test_a_deleted_experiment_leaves_the_models_topic_and_the_metrics(install, connection):
    def live_keys():
        last = {one.key(): one.value() for one in read_topic(connection, connection.topics.models)}
        return {key for key, value in last.items() if key and value is not None}

    port = install.workers[install.start_worker()]
    produce(connection, [experiment("gone"), experiment("kept")])
    install.wait("both models", lambda: live_keys() == {b"gone", b"kept"})
    produce(connection, [{"type": "delete", "experiment": "gone"}])
    install.wait("a tombstone", lambda: live_keys() == {b"kept"})
    assert '"gone"' not in (metrics := get(port, "/metrics")[1]) and '"kept"' in metrics


def test_an_id_that_was_used_twice_gets_each_answer_in_turn_despite_repeats():
    first = [("x", "a"), ("y", "a"), ("z", "b")]
    published = [*first[:2], *first, ("x", "b"), *first[1:]]  # Two crashes, and an evicted writer.
    raws = [
        json.dumps({"type": "decision", "experiment": "e", "id": id, "arm": arm}).encode()
        for id, arm in published
    ]
    answers = Answers()
    answers.add(Records(range(8), [10_000] * 8, raws, 8))
    answers.index()
    assert [answers.find("e", id, 9000).arm for id in "xyz"] == ["a", "a", "b"]
    assert answers.find("e", "never", 9000) is None and not answers.are_used_up(9000)
    assert answers.find("e", "x", 9000).arm == "b" and answers.are_used_up(9000)
    assert answers.find("e", "x", 20_000) is None

    own = [Decision("e", id, "own") for id in ("x", "never", "x")]
    assert answers.swap(own) == 1
    assert [decision.arm for decision in own] == ["a", "own", "b"]
