"""An install of 0.2.0 opens whole."""

import json

import pytest

from stream_ts import Client
from stream_ts.events.config import load_experiments
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.model_reader import ModelReader
from stream_ts.kafka.security import Security
from stream_ts.local.applied import Applied
from tests.offline.logs import counts, event, invoke, read, replayed, write
from tests.support import produce, wait_for
from tests.upgrade.stored import FOLDER, RECORDS, REPORTS, load

EXPORT = FOLDER / "export.jsonl.gz"


def status(connection, *options):
    return json.loads(
        invoke("status", "--json", "--wait", 90, *options, connection=connection).stdout
    )


@pytest.mark.parametrize("segment", REPORTS)
def test_its_models_give_the_figures_that_they_gave(segment):
    reader = ModelReader("shop.models")
    for one in RECORDS:
        if one["topic"] == "shop.models":
            reader.take(one["key"].encode(), one["value"])
    reader.settle()
    for name, old in REPORTS[segment]["experiments"].items():
        new = reader.models[name].report(segment or None)
        assert new.get("lift") == pytest.approx(old.get("lift"))
        for arm, figures in old["arms"].items():
            assert {key: new["arms"][arm][key] for key in figures} == pytest.approx(figures, 1e-3)


@pytest.mark.parametrize("segment", REPORTS)
def test_its_export_replays_to_its_counts(segment):
    report = replayed(EXPORT, *(["--segment", segment] if segment else []))
    assert counts(report) == counts(REPORTS[segment])
    assert report["ledger"] == REPORTS[segment]["ledger"]


def test_verify_checks_what_it_can_of_its_export_and_names_the_rest():
    said = invoke("replay", EXPORT, "--verify").stderr
    assert "Verified 122 decisions" in said
    assert "72 decisions of 'basket', 'mail', from 20" in said
    assert "60 decisions were made by a Client" in said


def test_ups_folder_applies_nothing_again():
    assert not Applied(FOLDER / "applied-shop.jsonl").edited(
        load_experiments(FOLDER / "config.toml")
    )


def test_a_new_client_and_a_new_worker_carry_on(broker, processes, tmp_path):
    load(broker.address)
    shop, old = Connection(broker.address, "shop", Security()), REPORTS[""]
    assert counts(status(shop)) == counts(old)
    with Client(broker.address, name="shop") as client:
        chosen = client.decide("basket", id="new-client", eligible=["small"])
        assert client.report()["ledger"] == old["ledger"]
    assert chosen.arm == "small"
    invoke("backup", "-o", tmp_path / "backup", connection=shop)

    processes.worker(shop, "--config", FOLDER / "config.toml")
    expected = counts(old)
    expected["basket"]["small"][0] += 1
    expected["basket"]["small"][3] += 1
    wait_for(lambda: counts(status(shop)) == expected)

    # An open decision is paid, a waiting reward finds its decision, and the source goes on.
    produce(shop, [event("decision", None, "early", "basket", arm="large")])
    produce(shop, [{"order": {"visit": "new-client", "total": 30}}], "orders")
    produce(shop, [event("reward", None, "k9", "basket", value=1)])  # Now it adds up.
    produce(shop, [event("request", None, f"after-{n}", "shelf") for n in range(40)])
    produce(shop, [event("reward", None, "k2", "basket", value=3)])

    def paid():
        report = status(shop)
        wins = [sum(arm[1] for arm in counts(one)["basket"].values()) for one in (old, report)]
        return wins[1] == wins[0] + 3 and report

    live = wait_for(paid)
    assert live["ledger"]["duplicate"] == old["ledger"]["duplicate"]
    invoke("export", "-o", log := tmp_path / "log.jsonl", connection=shop)
    lines = read(log)
    assert [line["version"] for line in lines if line["type"] == "rules"] == [1, 2]
    assert counts(report := replayed(log)) == counts(live) and report["ledger"] == live["ledger"]
    # The records were loaded with their senders' times, which here are the old broker's.
    del lines[0]["senders_times"]
    assert "Verified 162 " in invoke("replay", write(log, lines), "--verify").stderr
