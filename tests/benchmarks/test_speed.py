from collections import Counter

import pytest

from benchmarks.drain import STEADY, WHOLE, Sample, Speed, speed_of
from benchmarks.tables import Figure, at_least, figures_table, medians, number
from benchmarks.workloads import WORKLOADS, place_of
from stream_ts import Engine


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_has_its_share_of_rewards_and_every_event_applies(name):
    workload = WORKLOADS[name]
    length = max(3000, 200 * workload.period)
    events = list(workload.traffic(length))
    assert events == list(workload.traffic(length))
    kinds = Counter(event["type"] for event in events[-900:])
    assert kinds["reward"] == 900 // workload.period

    engine = Engine()
    decisions = engine.process(workload.setup() + events)
    asked = [place for place, event in enumerate(events) if event["type"] == "request"]
    assert [place_of(decision["id"]) for decision in decisions] == asked
    assert engine.ledger()["applied"] == workload.experiments + len(events)


def test_speed_leaves_out_the_warm_up_and_the_final_burst():
    samples = [
        Sample(time_s=0, outputs=10, cpu_s=5, resident=1),
        Sample(time_s=4, outputs=100, cpu_s=9, resident=7),
        Sample(time_s=5, outputs=100, cpu_s=9.5, resident=3),
        Sample(time_s=6, outputs=900, cpu_s=10, resident=3),
        Sample(time_s=6.6, outputs=1000, cpu_s=10.5, resident=3),
        Sample(time_s=9, outputs=1000, cpu_s=11, resident=3),
    ]
    assert speed_of(samples, 2, STEADY) == Speed(800, 1600, 7)
    assert speed_of(samples, 2, WHOLE) == Speed(300, 360, 7)


def test_tables_show_medians_and_judge_them_before_rounding():
    assert medians([Speed(1, 30, 5), Speed(9, 10, 5), Speed(2, 20, 6)]) == Speed(2, 20, 5)
    assert [number(each) for each in (1234567, 0.04567, float("nan"))] == [
        "1,230,000",
        "0.0457",
        "-",
    ]
    assert at_least(2.9999, 3, "x") == "at least 3x: **missed**"
    runs = [[Figure("p99", value, " ms", 25)] for value in (90, 12, 20)]
    assert "| p99 | 20 ms | at most 25 ms: met |" in figures_table("Latency", [runs], "")
