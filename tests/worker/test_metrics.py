"""What a scrape says of partitions that a worker owns, without a broker."""

import json
import math
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_ts import limits
from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.kafka.topics import Topics
from stream_ts.model.model import Model
from stream_ts.state.checkpoint import Writer, recover
from stream_ts.worker.metrics import Metrics
from stream_ts.worker.owned import Owned
from tests.deploy.programs import ODD_NAME, promtool
from tests.engine.logs import event


class Worker:
    """One partition, saved when a test says so."""

    def __init__(self, shard=None):
        self.owned = Owned(shard or Shard("events", 0, 1), (), 0)
        self.member = SimpleNamespace(
            owned={0: self.owned},
            inputs={},
            serving=True,
            topics=Topics("test"),
            plan=SimpleNamespace(partitions=1),
            publisher=SimpleNamespace(queues={}),
        )
        self.metrics = Metrics(self.member)

    def take(self, *events, save=True, time_ms=1000):
        shard = self.owned.shard
        offsets = range(shard.position, shard.position + len(events))
        values = [json.dumps(event).encode() for event in events]
        shard.take(Records(list(offsets), [time_ms] * len(events), values, offsets.stop))
        if save:
            self.owned.end_save(self.owned.begin_save())

    def scrape(self, name, *labels):
        """A metric's values by these labels."""
        return {
            tuple(sample.labels[label] for label in labels): sample.value
            for family in text_string_to_metric_families(self.metrics.render().decode())
            for sample in family.samples
            if sample.name == f"stream_ts_{name}"
        }


@pytest.fixture
def worker():
    return Worker()


def test_each_figure_equals_the_report_whatever_the_names(worker):
    arms, holdout = ["red", ODD_NAME, "\\n", "\r"], {"arm": "red", "share": 0.4}
    worker.take(
        event("experiment", ODD_NAME, arms=arms, holdout=holdout, window=1),
        *(event("request", ODD_NAME, id=number) for number in range(300)),
        *(event("click", ODD_NAME, id=number) for number in range(0, 300, 3)),
    )
    worker.owned.shard.engine.advance(5000)
    worker.take(event("request", ODD_NAME, id="open"))
    report = worker.owned.shard.engine.report()["experiments"][ODD_NAME]
    for name, field in {
        "selections_total": "selections",
        "wins_total": "wins",
        "losses_total": "losses",
        "pending_tries": "pending",
        "posterior_mean": "mean",
        "best_probability": "p_best",
        "share_ratio": "share",
        "earned": "reward_total",
    }.items():
        expected = {(ODD_NAME, arm): report["arms"][arm][field] for arm in arms}
        assert any(expected.values())
        assert worker.scrape(name, "experiment", "arm") == expected
    for name, field in {"lift": "value", "lift_low": "low", "lift_high": "high"}.items():
        assert worker.scrape(name, "experiment") == {(ODD_NAME,): report["lift"][field]}
    promtool("check", "metrics", input=worker.metrics.render())


def test_states_goals_warnings_and_moved_users_are_exported(worker):
    settings = {"arms": ["a", "b"], "goals": ["click", ODD_NAME], "sticky": True}
    worker.take(
        event("experiment", **settings),
        event("decision", id=1, user="u", arm="a"),
        event("decision", id=2, user="u", arm="b"),
        event("reward", id=2, goal=ODD_NAME),
    )
    for name in "goal_wins", "goal_earned":
        found = worker.scrape(name, "arm", "goal")
        assert (len(found), found["b", ODD_NAME], sum(found.values())) == (4, 1, 1)
    assert worker.scrape("users_moved_total") == {(): 1}
    assert worker.scrape("warning", "code") == {("users_moved",): 1}
    assert worker.scrape("verdict", "verdict")["collecting",] == 1
    worker.take(event("experiment", **settings, winner="a"))
    assert worker.scrape("learning", "state") == {("on",): 0, ("paused",): 0, ("concluded",): 1}
    promtool("check", "metrics", input=worker.metrics.render())


def test_deleted_experiments_and_folded_arms_have_no_series(worker):
    worker.take(event("experiment", "gone", arms=["a"]), event("experiment", arms=list(range(300))))
    assert len(worker.scrape("wins_total", "experiment", "arm")) == 301
    worker.take(event("delete", "gone"), event("experiment", arms=["new"]))
    worker.take(event("experiment", arms=["new", "newer"]), time_ms=10**10)
    arms = worker.owned.shard.engine.report()["experiments"]["x"]["arms"]
    assert len(arms) < 300
    assert worker.scrape("wins_total", "experiment", "arm").keys() == {("x", arm) for arm in arms}
    assert b"gone" not in worker.metrics.render()


def test_only_saved_counts_of_owned_partitions_are_exported(worker):
    worker.take(event("experiment", arms=["a"]), event("request", id=1))
    worker.take(event("request", id=2), save=False)
    assert worker.scrape("selections_total") == {(): 1}
    assert worker.scrape("events_read_total") == {(): 2}
    worker.member.owned = {}
    assert not worker.scrape("selections_total")
    assert not worker.scrape("events_read_total")
    assert not worker.scrape("experiments_left_out")


def test_a_waiting_reward_leaves_the_gauge_for_a_counter(worker):
    worker.take(event("experiment", arms=["a"]), event("click", id=1))
    assert worker.scrape("events_waiting") == {(): 1}
    worker.take(event("request", id=1), event("request", id=1))
    assert worker.scrape("events_waiting") == {(): 0}
    outcomes = {("applied",): 3, ("duplicate",): 1, ("unmatched",): 0, ("rejected",): 0}
    assert worker.scrape("events_total", "outcome") == outcomes


def test_the_watermark_is_followed_between_checkpoints(worker, monkeypatch):
    assert worker.scrape("watermark_lag_seconds") == {(): math.inf}
    worker.owned.shard.engine.advance(97_000)
    monkeypatch.setattr("time.time", lambda: 100.0)
    assert worker.scrape("watermark_lag_seconds") == {(): 3}


def test_a_scrape_works_out_only_the_models_that_changed(worker, monkeypatch):
    worker.take(*(event("experiment", name, arms=["a"]) for name in ("home", "cart")))
    worker.metrics.render()
    asked, report = [], Model.report
    monkeypatch.setattr(Model, "report", lambda model: asked.append(model.name) or report(model))
    worker.take(event("request", "cart", id=1))
    for _ in range(2):
        assert worker.scrape("selections_total", "experiment") == {("home",): 0, ("cart",): 1}
    assert asked == ["cart"]


def test_past_the_limit_the_same_whole_experiments_are_left_out_visibly(
    worker, monkeypatch, caplog
):
    monkeypatch.setattr(limits, "METRIC_SERIES", 60)
    sizes = {"old": 2, "large": 10, "newer": 2, "a-flood": 2}
    for name, arms in sizes.items():
        worker.take(event("experiment", name, arms=list(range(arms))))
    checkpoint, restored = Writer(worker.owned.shard, "", ()).take(), Shard("events", 0, 1)
    recover(restored, {**checkpoint.blocks, **checkpoint.head})
    for owner in (worker, Worker(restored)):
        caplog.clear()
        shown = owner.scrape("wins_total", "experiment", "arm")
        assert shown.keys() == {(name, arm) for name in ("old", "newer") for arm in "01"}
        assert owner.scrape("experiments_left_out", "partition") == {("0",): 2}
        (line,) = caplog.messages
        assert "leaves out 2 of its experiments, such as 'large'" in line
