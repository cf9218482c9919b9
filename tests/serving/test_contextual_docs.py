"""Runs the examples of the pages on features."""

import json

from confluent_kafka.admin import AdminClient, NewTopic

from stream_ts.cli.demo_view import _TASTES
from stream_ts.local.services import READY_S
from tests.serving.install import Site
from tests.serving.test_docs import Page
from tests.support import free_port, run


def test_the_page_on_features(connection, tmp_path):
    page = Page("contextual.md", Site(connection, 0), tmp_path)
    ((language, code),) = page.blocks("python")
    (feature,) = page.run(
        language,
        code
        + "import json; print(json.dumps(client.report()['experiments']['ads']['features'][0]))",
    )
    shown = json.loads(page.blocks("json")[0][1])
    assert (feature.keys(), feature["name"]) == (shown.keys(), shown["name"])


def test_the_ad_slot_guide(connection, processes, tmp_path):
    page = Page("guides/ad-slot.md", Site(connection, 0), tmp_path)
    config, *steps = page.blocks("toml|python|sh")
    page.run(*config)
    admin = AdminClient({"bootstrap.servers": connection.broker})
    for made in admin.create_topics(
        [NewTopic("ad-requests", 1), NewTopic("ad-clicks", 1)]
    ).values():
        made.result()
    processes.worker(connection, "--partitions", 1, "--config", tmp_path / "ads.toml")
    for language, code in steps:
        page.run(language, code.replace("stream-ts.decisions", connection.topics.decisions))
    report = json.loads(run("status", "--json", connection=connection).stdout)
    first = report["experiments"]["ads"]["features"]
    (device,) = [feature for feature in first if feature["of"] == "request"][:1]
    assert {one["value"]: one["arm"] for one in device["values"]} == {
        "phone": "game",
        "desktop": "suit",
    }


def test_the_contextual_demo_finds_each_devices_banner(processes):
    ports = "--port", free_port(), "--kafka-port", free_port(), "--worker-port", free_port()
    demo = processes.start("demo", "--features", "--rate", 2000, *ports)
    demo.wait_until(lambda: f"goes by device: {_TASTES}" in demo.output(), READY_S)
    assert demo.stop(120) == 0
    assert "Only the device truly matters" in demo.output()
