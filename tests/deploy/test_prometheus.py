"""A real Prometheus watches real workers."""

import json
import math
import time

from prometheus_client.parser import text_string_to_metric_families

from stream_ts.worker.metrics.catalog import Metric
from tests.deploy.programs import ODD_NAME, Prometheus, fetch, panel_queries, promtool
from tests.support import free_port, produce, run, wait_for

NAMES = [ODD_NAME, "a", *(f"shop-{number}" for number in range(6))]
SETTINGS = {"arms": ["red", ODD_NAME], "window": "3s", "holdout": {"arm": "red", "share": 0.3}}
SETTINGS |= {"sticky": True, "goals": ["click", "buy"]}
TRIES = 200


def visit(connection, wave):
    events = [b"not JSON"]
    for name in NAMES:
        for number in range(TRIES - 2):
            events.append({"type": "request", "experiment": name, "id": f"{wave}-{number}"})
            if number % 4 == 0:
                events.append(events[-1] | {"type": "click"})
        # One user is shown both arms, which is a move and so a warning.
        events += [
            {"type": "decision", "experiment": name, "id": f"{wave}{arm}", "user": wave, "arm": arm}
            for arm in SETTINGS["arms"]
        ]
    produce(connection, events)


def assert_panels_equal_status(prometheus, connection, waves):
    closed = "sum(arm:stream_ts_wins:max) + sum(arm:stream_ts_losses:max)"
    wait_for(lambda: prometheus.values(closed) == [waves * TRIES * len(NAMES)], what=closed)
    report = json.loads(run("status", "--json", connection=connection).stdout)
    for count in ("selections", "wins", "losses"):
        assert {
            (labels["experiment"], labels["arm"]): value
            for labels, value in prometheus.query(f"arm:stream_ts_{count}:max")
        } == {
            (name, arm): figures[count]
            for name, experiment in report["experiments"].items()
            for arm, figures in experiment["arms"].items()
        }
    names = prometheus.query("stream_ts_experiment_info")
    (literal,) = {labels["literal"] for labels, _ in names if labels["experiment"] == ODD_NAME}
    panels = panel_queries(literal, "1m")
    arms = report["experiments"][ODD_NAME]["arms"].values()
    expected = {
        title: [sum(arm[title.lower()] for arm in arms)]
        for title in ("Selections", "Wins", "Losses", "Pending")
    }
    expected["Events read"] = [report["ledger"]["read"]]
    expected["Events waiting"] = [report["ledger"]["waiting"]]
    assert {title: prometheus.values(panels[title][0]) for title in expected} == expected
    return panels


def test_every_panel_is_right_while_partitions_move_between_workers(
    connection, processes, tmp_path
):
    first, second_port = processes.worker(connection, "--partitions", 4), free_port()
    with Prometheus(tmp_path, [first.port, second_port]) as prometheus:

        def partitions_held():
            return sorted(prometheus.values("count by (instance) (stream_ts_events_read_total)"))

        started = time.time()
        produce(connection, [{"type": "experiment", "experiment": n, **SETTINGS} for n in NAMES])
        visit(connection, 1)
        processes.start("worker", "--port", second_port, connection=connection)
        wait_for(lambda: partitions_held() == [2, 2], what="each worker to hold two partitions")
        visit(connection, 2)
        panels = assert_panels_equal_status(prometheus, connection, waves=2)
        for query in (query for panel in panels.values() for query in panel):
            wait_for(lambda q=query: any(map(math.isfinite, prometheus.values(q))), 30, query)

        first.stop()
        visit(connection, 3)
        wait_for(lambda: partitions_held() == [4], what="one worker to hold all")
        assert_panels_equal_status(prometheus, connection, waves=3)

        span = {"start": started, "end": time.time(), "step": 0.5}
        (history,) = prometheus.ask("query_range", query=panels["Selections"][0], **span)["result"]
        totals = [float(value) for _, value in history["values"]]
        assert totals == sorted(totals)
        assert totals[-1] == 3 * TRIES
        rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}

    _, text, _ = fetch(second_port, "/metrics")
    promtool("check", "metrics", input=text)
    exported = {
        family.name + "_total" * (family.type == "counter"): family.type
        for family in text_string_to_metric_families(text.decode())
        if family.samples and not family.name.startswith("process_")
    }
    assert exported == {metric.exported: metric.value.kind for metric in Metric}
