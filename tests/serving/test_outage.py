import pytest

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from stream_ts.serving.outbox import Undelivered
from tests.serving.install import LINKS, Site, path_of
from tests.support import wait_for


def test_choices_go_on_without_workers_or_kafka_and_are_counted_afterwards(
    tmp_path, processes, caplog
):
    with LocalKafka(tmp_path / "kafka") as kafka:
        connection = Connection(kafka.address, "outage", Security())
        worker = processes.worker(connection, "--partitions", 1)
        server = processes.server(connection, env=LINKS)
        site = Site(connection, server.port)
        name, by_reward = site.create(), site.create(trial="reward")
        sticky = site.create(arms={"a": {"url": f"{site.url}/healthz"}}, sticky=True)
        client, doomed = site.client(buffer_bytes=20_000), site.client(timeout=0.2)
        worker.stop()
        wait_for(lambda: site.post(name, "decide", id=1)["logged"])
        kafka.stop()

        timed_out = site.call("POST", path_of(by_reward, "reward"), {"arm": "a"})
        assert timed_out.status == 503
        assert "is safe" in timed_out.json["error"]
        assert site.call("POST", path_of(by_reward, "reward"), {"arm": "a"}).status == 503
        assert site.post(name, "decide")["logged"] is False
        unsure = site.post(sticky, "decide", user="u")
        assert (unsure["provisional"], unsure["logged"]) == (True, False)
        assert site.call("GET", unsure["links"]["click"].removeprefix(site.url)).status == 302
        site.ok("GET", "/readyz")
        assert site.ok("GET", "/v1/status")["silent_seconds"] > 5
        assert client.model_age(name) > 5

        made = [client.decide(name) for _ in range(1000)]
        dropped = client.dropped
        assert 0 < dropped < 1000
        client.reward(name, made[0].id)
        with pytest.raises(Undelivered, match="they are kept"):
            client.flush(0.1)
        doomed.decide(name)
        with pytest.raises(Undelivered, match="1 events have not reached Kafka and are lost"):
            doomed.close()

        kafka.start()
        processes.worker(connection)
        with pytest.raises(Undelivered, match=f"^{dropped} decisions"):
            client.flush(90)
        wait_for(lambda: client.model(name).counts()["wins"].sum() == 1)
        client.close()
        site.wait_for_totals(name, selections=2 + 1000 - dropped, wins=1)
        site.wait_for_totals(sticky, selections=1, wins=1)
        site.post(by_reward, "reward", arm="a", id=timed_out.json["id"])
        site.post(by_reward, "reward", arm="a", value=0)
        site.wait_for_totals(by_reward, wins=1, losses=1)
        assert server.stop() == 0
        assert len(caplog.records) < 30
