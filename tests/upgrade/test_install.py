"""An install of 0.2.0 opens whole."""

import json

import pytest

from stream_ts import Client
from stream_ts.arrays import NEVER
from stream_ts.engine.routing import Records, home_of
from stream_ts.engine.shard import Shard
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.config import load_experiments
from stream_ts.events.messages import Decision
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.model_reader import ModelReader
from stream_ts.kafka.security import Security
from stream_ts.local.applied import Applied
from stream_ts.offline.backup.restore import summary_of
from stream_ts.state.checkpoint import recover
from tests.offline.logs import counts, event, invoke, read, replayed, write
from tests.support import produce, read_topic, wait_for
from tests.upgrade.stored import FOLDER, PARTITIONS, RECORDS, REPORTS, load

EXPORT = FOLDER / "export.jsonl.gz"


def status(connection, *options):
    return json.loads(
        invoke("status", "--json", "--wait", 90, *options, connection=connection).stdout
    )


def assert_alike(new, old):
    """The new report has all that the old one had."""
    if isinstance(old, dict):
        for key in old:
            assert_alike(new[key], old[key])
    else:
        assert new == (pytest.approx(old, rel=1e-3, abs=1e-6) if isinstance(old, float) else old)


@pytest.mark.parametrize("segment", REPORTS)
def test_its_models_give_the_figures_that_they_gave(segment):
    reader = ModelReader("shop.models")
    for one in RECORDS:
        if one["topic"] == "shop.models":
            reader.take(one["key"].encode(), one["value"])
    reader.settle()
    for name, old in REPORTS[segment]["experiments"].items():
        assert_alike(reader.models[name].report(segment or None), old)


def test_its_checkpoints_go_on_as_they_did_under_its_rules():
    shards = [Shard("shop.events", number, PARTITIONS) for number in range(PARTITIONS)]
    for number, shard in enumerate(shards):
        own = (r for r in RECORDS if (r["topic"], r["partition"]) == ("shop.changelog", number))
        recover(shard, {one["key"]: one["value"] for one in own})
        shard.rules_from = NEVER
    *events, tick = read(FOLDER / "continuation.jsonl")
    (old,), made = read(FOLDER / "continued.json"), []
    for one in events:
        shard = shards[home_of(one["experiment"], PARTITIONS)]
        at = shard.position
        made += shard.take(
            Records([at], [round(one["ts"] * 1000)], [encode(one)], at + 1)
        ).decisions
    for shard in shards:
        shard.engine.advance(round(tick["ts"] * 1000))
    made = json.loads(encode(made))
    assert [one["id"] for one in made] == [one["id"] for one in old["decisions"]]
    for name in ("banner", "shelf"):  # Their rewards are binary.
        new, was = (
            [one for one in some if one["experiment"] == name] for some in (made, old["decisions"])
        )
        assert new == was
        for segment, report in old["reports"].items():
            model = shards[home_of(name, PARTITIONS)].engine.model(name)
            assert_alike(model.report(segment or None), report["experiments"][name])
    for entry, count in old["reports"][""]["ledger"].items():
        assert sum(shard.engine.ledger()[entry] for shard in shards) == count


@pytest.mark.parametrize("segment", REPORTS)
def test_its_export_replays_to_its_counts(segment):
    report = replayed(EXPORT, *(["--segment", segment] if segment else []))
    assert counts(report) == counts(REPORTS[segment])
    assert report["ledger"] == REPORTS[segment]["ledger"]


def test_verify_checks_what_it_can_of_its_export_and_names_the_rest():
    said = invoke("replay", EXPORT, "--verify").stderr
    assert "Verified 122 decisions" in said
    assert "73 decisions of 'basket', 'mail', from 20" in said
    assert "60 decisions were made by a Client" in said


def test_ups_folder_applies_nothing_again():
    assert not Applied(FOLDER / "applied-shop.jsonl").edited(
        load_experiments(FOLDER / "config.toml")
    )


def test_a_new_client_and_a_new_worker_carry_on(broker, processes, tmp_path):
    load(broker.address)
    shop, old = Connection(broker.address, "shop", Security()), REPORTS[""]
    assert counts(status(shop)) == counts(old)
    # 0.2.0 is killed after it has answered ten more requests.
    produce(shop, [event("request", None, f"last-{n}", "shelf") for n in range(10)])
    last = [encode(Decision("shelf", f"last-{n}", "c", 0.5)) for n in range(10)]
    produce(shop, last, shop.topics.decisions, key=lambda _: "shelf")
    with Client(broker.address, name="shop") as client:
        chosen = client.decide("basket", id="new-client", eligible=["small"])
        assert client.report()["ledger"] == old["ledger"]
    assert chosen.arm == "small"
    said = invoke("backup", "-o", tmp_path / "backup", connection=shop).stderr
    assert "4 experiments, and 11 events" in said
    copy = Connection(broker.address, "shop-copy", Security())
    anew = [f"--new-source={topic}" for topic in summary_of(tmp_path / "backup").source_topics]
    invoke("restore", tmp_path / "backup", "--partitions", 1, *anew, connection=copy)
    stored = {one.key().decode(): one.value() for one in read_topic(copy, copy.topics.changelog)}
    recover(shard := Shard(copy.topics.events, 0, 1), stored)
    assert counts(shard.engine.report()) == counts(old) and shard.engine.ledger() == old["ledger"]
    assert not read_topic(copy, copy.topics.progress)
    with pytest.raises(StreamTsError, match="lacks records"):  # As if the restore had been cut off.
        recover(Shard(copy.topics.events, 0, 1), dict([next(iter(stored.items()))]))

    processes.worker(shop, "--config", FOLDER / "config.toml")
    expected = counts(old)
    expected["shelf"]["c"][0] += 10
    expected["basket"]["small"][0] += 1
    expected["basket"]["small"][3] += 1
    wait_for(lambda: counts(status(shop)) == expected)

    # An open decision is paid, a waiting reward finds its decision, and the source goes on.
    produce(shop, [event("experiment", experiment="mail", arms=["x", "z"], if_revision="0")])
    produce(shop, [event("decision", None, "early", "basket", arm="large")])
    produce(shop, [{"order": {"visit": "new-client", "total": 30}}], "orders")
    produce(shop, [event("request", None, f"after-{n}", "shelf") for n in range(40)])
    produce(shop, [event("reward", None, "k2", "basket", value=value) for value in (3, 4)])

    def paid():
        report = status(shop)
        wins = [sum(arm[1] for arm in counts(one)["basket"].values()) for one in (old, report)]
        return wins[1] == wins[0] + 3 and report

    live = wait_for(paid)
    assert live["ledger"]["duplicate"] == old["ledger"]["duplicate"]
    assert "z" in counts(live)["mail"]
    invoke("export", "-o", log := tmp_path / "log.jsonl", connection=shop)
    lines = read(log)
    assert [line["version"] for line in lines if line["type"] == "rules"] == [1, 2]
    assert counts(report := replayed(log)) == counts(live) and report["ledger"] == live["ledger"]
    # The records were loaded with their senders' times, which here are the old broker's.
    del lines[0]["senders_times"]
    said = invoke("replay", write(log, lines), "--verify").stderr
    assert "Verified 162 " in said and "10 decisions of 'shelf', from 20" in said
