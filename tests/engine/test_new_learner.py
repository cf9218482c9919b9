"""A learner is one module that registers itself. This module is one."""

from collections import Counter

import pytest

from stream_ts.arrays import record
from stream_ts.compiled import kernel
from stream_ts.engine.shard import Shard
from stream_ts.learners.contract import Learner, register
from stream_ts.learners.layout import arm_states_of
from stream_ts.state.checkpoint import Writer, recover
from tests.engine.logs import counts, engine_with, event, figures, reasons, records_of

EPSILON, SURE = 0.2, 1e9
ARM = record(tries="<f8", wins="<f8")


@kernel
def learn(experiment, trial, features, own_features):
    arm = arm_states_of(experiment, ARM)[trial.arm]
    arm.tries += trial.tries
    arm.wins += trial.wins


@kernel
def believe(experiment, segment, now, own, overall, in_flight, policy, posteriors):
    policy.uniform = EPSILON
    for number, arm in enumerate(arm_states_of(experiment, ARM)):
        rate = (arm.wins + 1) / (arm.tries + 2)
        one = posteriors[number]
        one.alpha, one.beta, one.unit = SURE * rate, SURE * (1 - rate), 1


@kernel
def fail_in_a_segment(experiment, segment, now, own, overall, in_flight, policy, posteriors):
    if segment > 0:
        raise ValueError("a fault in the learner")


register(Learner("epsilon-greedy", 1, believe, learn=learn, arm_state=ARM))
register(Learner("faulty", 1, fail_in_a_segment))


def test_an_epsilon_greedy_learner_chooses_logs_and_recovers():
    log = [event("experiment", arms=["a", "b"], learner="epsilon-greedy", trial="impression", ts=0)]
    log += [event("decision", id="seen", arm="b", ts=1), event("click", id="seen", ts=1)]
    log += [event("request", id=id, ts=2) for id in range(2000)]
    shard, restored = Shard("t", 0, 1), Shard("t", 0, 1)
    shard.take(records_of(log, 0, 3))
    blocks, head, _ = Writer(shard, "w", ()).take()
    recover(restored, {**blocks, **head})
    made = restored.take(records_of(log, 3)).decisions
    assert {(one.arm, one.propensity) for one in made} == {("a", 0.1), ("b", 0.9)}
    assert counts(restored.engine)[0] == pytest.approx(200, abs=45)
    assert figures(restored.engine, "b")["share"] == pytest.approx(0.9)


def test_switching_the_learner_keeps_the_counts():
    engine = engine_with()
    engine.process([event("decision", id=1, arm="a"), event("click", id=1)])
    engine.process([event("experiment", arms=["a", "b"], learner="textbook")])
    assert (counts(engine), figures(engine)["alpha"]) == ((1, 1, 0, 0), 2)


def test_an_unforeseen_error_rejects_its_event_and_the_neighbours_count(monkeypatch):
    engine = engine_with(["a"], learner="faulty")
    monkeypatch.setattr("stream_ts.engine.program.Program.impression", lambda *_: 1 / 0)
    outputs = engine.process(
        [
            event("request", id=1, eligible=["a"]),
            event("request", id=2, eligible=["a"], segment="s"),
            event("impression", id=1),
            event("request", id=3, eligible=["a"]),
        ]
    )
    assert [one.get("id") or one["origin"]["index"] for one in outputs] == ["1", 1, 2, "3"]
    assert reasons(outputs) == ["internal_error"] * 2
    assert Counter(engine.ledger()) == Counter(read=5, applied=3, rejected=2)
