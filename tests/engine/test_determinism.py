import json
import subprocess
import sys
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ts import Engine
from stream_ts.engine.batch import Batch
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import from_objects
from stream_ts.events.messages import Decision
from tests.engine.logs import engine_with, event, mixed_log, records_of
from tests.support.commands import environment

LENGTH = 400
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
cuts = st.lists(st.integers(0, LENGTH), max_size=60).map(lambda some: sorted({0, LENGTH, *some}))


def without_origins(outputs):
    return [output | {"origin": None} for output in outputs]


@seeded
@given(st.integers(0, 10**6), cuts)
def test_a_log_gives_the_same_outputs_wherever_it_is_cut(seed, edges):
    log = mixed_log(seed, LENGTH)
    whole, cut, outputs = Engine(), Engine(), []
    for start, end in pairwise(edges):
        outputs += cut.process(log[start:end])
        if start % 5 == 0:
            cut.report()
    assert without_origins(outputs) == without_origins(whole.process(log))
    assert cut.report() == whole.report()
    ledger = whole.ledger()
    assert ledger.pop("read") == sum(ledger.values()) == LENGTH


@seeded
@given(st.integers(0, 10**6), cuts)
def test_when_windows_are_closed_changes_no_decision_and_no_final_count(seed, edges):
    log = mixed_log(seed, LENGTH)
    late, prompt, decisions = Shard("t", 0, 1), Shard("t", 0, 1), []
    for start, end in pairwise(edges):
        prompt.engine.advance(round(log[start]["ts"] * 1000))
        decisions += prompt.take(records_of(log, start, end)).decisions
    assert decisions == late.take(records_of(log)).decisions
    for shard in (late, prompt):
        shard.engine.advance(10**7)
    assert prompt.engine.report() == late.engine.report()


@seeded
@given(st.integers(0, 10**6))
def test_usual_events_count_as_they_do_when_written_the_long_way(seed):
    log = mixed_log(seed, LENGTH)
    logged = {
        index: Decision(one["experiment"], one["id"], "abc"[index % 3], 0.5)
        for index, one in enumerate(log)
        if one["type"] == "request" and index % 2
    }
    quick, thorough = Engine(), Engine()
    thorough.published = lambda *_: None  # Only `Program` can ask for published decisions.
    one, other = (
        engine.feed(Batch(*from_objects(log), lambda index: {"index": index}, None, logged))
        for engine in (quick, thorough)
    )
    assert one == other
    assert quick.report() == thorough.report()


def test_an_experiment_decides_the_same_beside_others_as_alone():
    log = mixed_log(3, 2000)

    def decisions(events):
        outputs = Engine().process(events)
        return [one for one in outputs if one.get("experiment") == "x0"]

    together = decisions(log)
    assert len(together) > 200
    assert together == decisions([one for one in log if one["experiment"] == "x0"])


def test_another_process_makes_the_same_decisions():
    log = mixed_log(1, 2000)
    program = "import json, sys, stream_ts; print(json.dumps(stream_ts.Engine().process(json.load(sys.stdin))))"  # noqa: E501
    other = subprocess.run(
        [sys.executable, "-c", program],
        input=json.dumps(log),
        env=environment(env={"PYTHONHASHSEED": 7}),
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(other.stdout) == Engine().process(log)


def test_the_seed_changes_the_decisions():
    requests = [event("request", id=number) for number in range(50)]
    assert engine_with(seed=1).process(requests) != engine_with(seed=2).process(requests)
