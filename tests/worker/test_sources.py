import json
import time

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.faults.verdict import counts_of
from tests.support import produce
from tests.worker.looking import experiment, last_words, scraped, total, values

WINDOW_S = 6
DAY_MS = 86_400_000
CONFIG = """
[sources.views]
topic = "{name}-views"
type = "request"
fields = {{ experiment = "page.slot", id = "view_id" }}

[sources.clicks]
topic = "{name}-actions"
type = "click"
fields = {{ id = "ref.view" }}
constants = {{ experiment = "home" }}
where = {{ action = "click" }}
"""


class Site:
    """A site's own topics, stamped by its own clocks. It writes its actions in transactions."""

    def __init__(self, install):
        name, broker = install.connection.name, install.connection.broker
        self.views, self.actions = f"{name}-views", f"{name}-actions"
        wanted = [NewTopic(self.views, 3), NewTopic(self.actions, 5)]
        for future in install.admin.create_topics(wanted).values():
            future.result()
        self.plain = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
        self.careful = Producer({"bootstrap.servers": broker, "transactional.id": name})
        self.careful.init_transactions(90)

    def view(self, ids):
        for id in ids:
            view = {"page": {"slot": "home"}, "view_id": id}
            self.plain.produce(self.views, json.dumps(view), str(id))
        assert self.plain.flush(90) == 0

    def act(self, ids, action="click", clock_ms=0, abort=False):
        self.careful.begin_transaction()
        for id in ids:
            record = json.dumps({"action": action, "ref": {"view": id}})
            stamp = int(time.time() * 1000) + clock_ms
            self.careful.produce(self.actions, record, f"user-{id}", timestamp=stamp)
        assert self.careful.flush(90) == 0
        (self.careful.abort_transaction if abort else self.careful.commit_transaction)(90)


def test_existing_topics_are_counted_exactly_as_their_mapping_says(install, connection, tmp_path):
    def assert_counts(wins, losses, read):
        install.wait(
            "windows to close", lambda: total(scraped(install), "home", "losses") >= losses
        )
        counts = counts_of(install.status())
        assert [total(counts, "home", kind) for kind in ("wins", "losses")] == [wins, losses]
        assert (counts["ledger", "read"], counts["ledger", "rejected"]) == (read, 2)
        ids = sorted(int(one["id"]) for one in values(connection, connection.topics.decisions))
        assert ids == list(range(wins + losses))

    site, config = Site(install), tmp_path / "sources.toml"
    config.write_text(CONFIG.format(name=connection.name))
    produce(connection, [experiment("home", WINDOW_S)])
    workers = [install.start_worker("--config", config) for _ in range(2)]
    install.wait_for_group()
    site.act(range(50, 60), abort=True)
    site.act(range(60, 70), action="hover")
    time.sleep(2)  # A clock that is behind is set right once the topic has been seen idle.
    site.view(range(100))
    site.act(range(10))
    site.act(range(10, 20), clock_ms=-30 * DAY_MS)
    site.act(range(20, 30), clock_ms=1_800_000)
    produce(connection, [b"not JSON", b'{"page": {"slot": "home"}}'], site.views)
    assert_counts(wins=30, losses=70, read=133)
    rejects = values(connection, connection.topics.rejects)
    assert {(one["reason"], one["origin"]["topic"], one["original"]) for one in rejects} == {
        ("bad_json", site.views, "not JSON"),
        ("missing_field", site.views, '{"page": {"slot": "home"}}'),
    }

    for worker in workers:
        install.stop_worker(worker)
    site.view(range(100, 200))
    site.act(range(100, 140))
    site.act(range(140, 150), abort=True)
    outage_ends = time.monotonic() + WINDOW_S + 2
    refusal = last_words(install, install.start_worker())
    assert connection.name in refusal and "--config" in refusal and "--forget-source" in refusal
    time.sleep(max(0, outage_ends - time.monotonic()))
    worker = install.start_worker("--config", config)
    assert_counts(wins=70, losses=130, read=273)

    install.stop_worker(worker)
    install.start_worker("--forget-source", site.views, "--forget-source", site.actions)
    produce(connection, [{"type": "request", "experiment": "home", "id": 200}])
    assert_counts(wins=70, losses=131, read=274)
