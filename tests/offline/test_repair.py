from itertools import chain

import msgspec
import pytest

from stream_ts import Engine, limits
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.offline.logs.log import Log
from stream_ts.offline.replay.repair import repair, warm_start
from stream_ts.offline.replay.replay import Replay
from stream_ts.offline.replay.without import Without
from tests.offline.logs import START, counts, event, invoke, played, replayed, tick, write

PERIOD = (START + 50) * 1000, (START + 150) * 1000


def repair_of(path, *periods):
    """The events that repair the log's experiment, and the engine that did without the periods."""
    log, without = Log(path), Without(periods)
    whole, repaired = Replay(log.header), Replay(log.header)
    for stretch in log.stretches():
        whole.feed(stretch)
        repaired.feed(without.apply(stretch))
    events = repair("x", whole.homes()["x"], repaired.homes()["x"], without, 0)
    return msgspec.to_builtins(events), repaired.homes()["x"]


def test_a_try_belongs_to_the_moment_of_its_decision(tmp_path):
    log = [
        event("experiment", 0, arms=["before", "inside", "after"]),
        event("decision", 9, 1, arm="before"),
        event("request", 10, 2, eligible=["inside"]),
        event("click", 15, 1),
        event("decision", 19, 3, arm="inside"),
        event("decision", 20, 4, arm="after"),
        event("click", 25, 3),
        event("decision", 35, 5, arm="inside"),
        tick(9000),
    ]
    report = replayed(write(tmp_path / "log", log), "--without", "10..20", "--without", "30..40")
    assert counts(report)["x"] == {"before": [1, 1, 0, 0], "inside": [0] * 4, "after": [1, 0, 1, 0]}


def test_rewards_that_are_their_own_tries_are_left_out(tmp_path):
    log = [event("experiment", 0, arms=["a"], trial="reward")]
    log += [event("reward", ts, arm="a") for ts in (5, 15, 25)]
    report = replayed(write(tmp_path / "log", log), "--without", "10..1970-01-01T00:00:20Z")
    assert counts(report)["x"]["a"] == [0, 2, 0, 0]


@pytest.mark.parametrize("settings", [{}, {"half_life": "100s"}, {"reward": "amount"}])
def test_a_repair_gives_the_posteriors_of_a_log_that_never_had_the_period(tmp_path, settings):
    log, live = played(asking=lambda number: {"segment": ["", "tv"][number % 2]}, **settings)
    events, wanted = repair_of(write(tmp_path / "log", log), PERIOD)
    assert not live.process(events + events)
    for engine in (live, wanted):
        engine.advance((START + 400) * 1000)
    for segment in (None, "tv"):
        found, expected = (engine.model("x") for engine in (live, wanted))
        assert found.counts(segment).tolist() == expected.counts(segment).tolist()
        for mass in ("tries", "wins", "total", "squares"):
            assert found.evidence(segment)[mass] == pytest.approx(expected.evidence(segment)[mass])


def test_time_that_an_earlier_repair_took_off_is_not_taken_off_again(tmp_path):
    log, live = played()
    path, wider = tmp_path / "log", (PERIOD[0], PERIOD[1] + 50_000)
    _, wanted = repair_of(write(path, log), wider)
    first, _ = repair_of(path, PERIOD)
    write(path, log + first)
    assert repair_of(path, PERIOD)[0] == []
    assert counts(replayed(path))["x"] == counts(repair_of(path, PERIOD)[1].report())["x"]
    live.process(first + repair_of(path, wider)[0])
    assert counts(live.report()) == counts(wanted.report())
    done = invoke("replay", path, "--without", f"{START}..{START + 60}", fails=True)
    assert "add --without 2025-06-15T15:07:30Z..2025-06-15T15:09:10Z" in done.stderr


def test_a_period_whose_windows_are_open_cannot_be_repaired_yet(tmp_path):
    with pytest.raises(StreamTsError, match=r"still open.*export again"):
        repair_of(write(tmp_path / "log", played(160)[0]), PERIOD)


def test_a_large_warm_start_is_split_into_events_that_fit():
    settings = event("experiment", 0, arms=[f"arm-{n}" * 9 for n in range(60)], trial="reward")
    source, target = Engine(), Engine()
    source.process([settings])
    source.process(
        event("reward", arm=arm, segment=n) for arm in settings["arms"] for n in range(50)
    )
    target.process([settings])
    events = warm_start(source.model("x"), target.model("x"))
    assert len(events) > 1
    assert max(len(encode(each)) for each in events) < limits.EVENT_BYTES
    assert not target.process(msgspec.to_builtins(events))
    for segment in (None, "7"):
        assert counts(target.report(segment)) == counts(source.report(segment))


@pytest.mark.parametrize(
    ("source", "cause"),
    [({"arms": ["a", "z"]}, "lacks 1 of the log's arms"), ({"reward": "amount"}, "amount")],
)
def test_a_warm_start_that_the_experiment_cannot_hold_is_refused(source, cause):
    engine = Engine()
    settings = event("experiment", arms=["a"], trial="reward")
    engine.process([settings, settings | source | {"experiment": "old"}])
    engine.process([event("reward", experiment="old", arm="z")])
    with pytest.raises(StreamTsError, match=cause):
        warm_start(engine.model("old"), engine.model("x"))


def shop(half_life=None):
    """A sticky shop's log: a new user every second, of whom some come back, buy and look."""
    settings = {"reward": "amount", "sticky": True, "goals": ["buy", "see"], "window": "30s"}
    log = [event("experiment", START, arms=["a", "b"], half_life=half_life, **settings)]
    for n in range(1, 200):
        own = {"user": f"u{n - 5 * (n % 4 == 0)}", "segment": ["", "tv"][n % 2]}
        log.append(event("decision", START + n, n, arm="ab"[n % 3 == 0], **own))
        paid = [("buy", n), ("buy", -2), ("see", 1)][: n % 5]
        log += [event("reward", START + n, user=own["user"], goal=g, value=v) for g, v in paid]
    return [*log, tick(START + 300)]


def sums(engine, segment):
    arms = engine.report(segment)["experiments"]["x"]["arms"].values()
    goals = [list(goal.values()) for arm in arms for goal in arm["goals"].values()]
    return [*chain(*goals), *(arm[figure] for arm in arms for figure in ("selections", "losses"))]


@pytest.mark.parametrize("half_life", [None, "100s"])
def test_a_repair_holds_with_users_sums_and_goals(tmp_path, half_life):
    live, log = Engine(), shop(half_life)
    live.process(log)
    events, wanted = repair_of(write(tmp_path / "log", log), PERIOD)
    assert events[0]["without"] == [(START + 50, START + 150)]
    assert sums(live, None) != sums(wanted, None) and not live.process(events)
    for segment in (None, "tv"):
        assert sums(live, segment) == pytest.approx(sums(wanted, segment))


def test_a_repair_takes_nothing_off_for_time_before_a_reset(tmp_path):
    log = [*shop(), event("reset", START + 301), event("decision", START + 302, "new", arm="a")]
    assert repair_of(write(tmp_path / "log", log), PERIOD)[0] == []


def test_a_warm_start_brings_sums_and_goals():
    source, target, other = Engine(), Engine(), Engine()
    source.process(log := shop("100s"))
    target.process(log[:1])
    assert not target.process(msgspec.to_builtins(warm_start(source.model("x"), target.model("x"))))
    assert sums(target, "tv") == pytest.approx(sums(source, "tv"))
    other.process([log[0] | {"goals": ["see", "buy"]}])
    with pytest.raises(StreamTsError, match="goal 'buy'"):
        warm_start(source.model("x"), other.model("x"))
