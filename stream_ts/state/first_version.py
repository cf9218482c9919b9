"""Opens a checkpoint of version 1, which release 0.2.0 wrote. The types here are that format."""

from collections.abc import Iterable

import msgspec
import numpy as np

from stream_ts.arrays import NONE, record
from stream_ts.compiled import Array
from stream_ts.engine.configuring import write_settings
from stream_ts.engine.entry import Entry, Profile
from stream_ts.engine.parked import Parked, ParkedEvent
from stream_ts.engine.shard import Shard
from stream_ts.events.settings import Settings
from stream_ts.join import layout as join
from stream_ts.join.saving import Saved
from stream_ts.learners.bandit import Bandit
from stream_ts.learners.contract import learner_named
from stream_ts.state.snapshot import StoredChunk, Summary, restore_chunk, restore_summary

_I4, _I8, _F8 = "<i4", "<i8", "<f8"
# fmt: off
_ARRAYS = {
    "experiments": record(
        window=_I8, tick=_I8, half_life=_I8, trial=_I4, reward=_I4, arms=_I4, root=_I4,
        segments=_I8, clock=_I8, tried=_F8, recent=(_I4, 48), delays=(_F8, 27),
        slate_tries=(_I8, 2), visibility=(_F8, 8), pooling=_F8, refit_due=_F8, lift_since=_I8,
        lift=(_F8, (2, 3)),
    ),
    "segments": record(
        experiment=_I4, first_cell=_I4, next=_I4, seen=_I4, tick=_I8, landmark=_I8, moved=_F8,
        due=_F8, root_due=_F8, frozen_at=_I8, table_start=_I4, table_room=_I4, table_nodes=_I8,
    ),
    "cells": record(
        selections=_I8, wins=_I8, losses=_I8, pending=_I8, tries=(_F8, 8), hits=(_F8, 8),
        total=_F8, squares=_F8, unpaid=(_I4, 48), prior=(_F8, 2), value=_F8, playing=_I8,
    ),
    "frozen": record(alpha=_F8, beta=_F8, unit=_F8, scale=_F8, share=_F8),
    "accounts": record(lane=_I8, period=_I8, waiting=_I8, issued=_I8, changed=_I8),
}
_ROW = record(
    key="<u8", time=_I8, number=_F8, check="<u4", segment=_I4, next=_I4, chain=_I4, arm="<i2",
    lane="<u2", flags="<u2", position="<u2",
)
# fmt: on
# The low two bits of a row's flags were its kind.
_KINDS = np.array([join.DECISION, join.EARLY_REWARD, join.EARLY_IMPRESSION, join.RECEIPT])
_FLAGS = {
    4: join.TRIED,
    8: join.SHOWN,
    16: join.WON | join.FINAL,
    32: join.SPENT,
    64: join.SLATE,
    128: join.HOLDOUT,
    256: join.COMPARED,
    1024: join.CHANGED,
}
_KEPT = (
    *("window", "tick", "clock", "tried", "recent", "delays", "slate_tries", "visibility"),
    *("pooling", "refit_due", "lift_since"),
)


class _Entry(msgspec.Struct, array_like=True):
    name: str
    number: int
    root: int
    settings: Settings
    arms: dict[str, int]
    segments: dict[str, int]
    room: int
    adjustments: list[str]
    settings_time: int = 0


def restore(
    shard: Shard,
    summary: Summary,
    sections: dict[str, bytes],
    chunks: Iterable[StoredChunk],
    rows: int,
) -> None:
    engine = shard.engine
    restore_summary(shard, summary)
    engine.parked = Parked(
        msgspec.msgpack.decode(sections["held"], type=dict[str, list[ParkedEvent]])
    )
    arrays = {name: np.frombuffer(sections[name], dtype) for name, dtype in _ARRAYS.items()}
    # Segments were numbered across all experiments. This has each one's number in its own.
    numbers = np.zeros(len(arrays["segments"]) + 1, np.int64)
    numbers[NONE] = NONE
    for old in msgspec.msgpack.decode(sections["entries"], type=dict[str, _Entry]).values():
        numbers[list(old.segments.values())] = range(1, len(old.segments) + 1)
        account = arrays["accounts"][old.number]
        entry = engine.experiments.add(_profile(old, int(account["issued"])), _bandit(), old.number)
        _fill(entry, old, arrays, numbers)
        engine.store.configure(old.number, old.settings)
        for field in ("period", "waiting"):
            engine.store.join(old.number)[field] = account[field]
    engine.store.make_room(rows)
    for queue, end, _, content in chunks:
        saved = _rows(np.frombuffer(content, _ROW), arrays["segments"]["experiment"], numbers)
        restore_chunk(shard, summary, queue, end, saved)


def _bandit() -> Bandit:
    return Bandit(learner_named("textbook"))


def _profile(old: _Entry, issued: int) -> Profile:
    live = old.settings.arm_map()
    return Profile(
        name=old.name,
        settings=old.settings,
        learner=("textbook", learner_named("textbook").version),
        generation=0,
        arms=list(old.arms),
        segments=list(old.segments),
        retired={arm: old.settings_time for arm in old.arms if arm not in live},
        settings_time=old.settings_time,
        revision="0",
        lift_holdout=old.settings.holdout,
        adjustments=dict.fromkeys(old.adjustments),
        issued=issued,
    )


def _copy(target: Array, source: Array) -> None:
    """The fields that both have."""
    for name in set(target.dtype.names or ()) & set(source.dtype.names or ()):
        target[name] = source[name]


def _fill(entry: Entry, old: _Entry, arrays: dict[str, Array], numbers: Array) -> None:
    bandit, experiment = entry.bandit, arrays["experiments"][old.number]
    segments = arrays["segments"][[old.root, *old.segments.values()]]
    bandit.grow("arm", len(old.arms))
    bandit.grow("segment", len(segments))
    bandit.catch_up(int(experiment["clock"]), [])  # Opens the period that takes all its history.
    for name in _KEPT:
        bandit.fields[name] = experiment[name]
    bandit.fields["seen_segments"] = experiment["segments"]
    places = segments["first_cell"][:, None] + np.arange(len(old.arms))
    cells, own = bandit.used("cells"), bandit.used("segments")
    _copy(cells, arrays["cells"][places])
    _copy(bandit.used("frozen"), arrays["frozen"][places])
    _copy(own, segments)
    write_settings(entry)
    own["next"], own["active"] = numbers[segments["next"]], experiment["clock"]
    own["policy"], own[["table_room", "table_nodes"]] = bandit.fields["policy"], (0, 0)
    cells["tick"] = own["tick"][:, None]
    # Under a half-life only faded sums were kept, so a win is taken to be worth their mean.
    hits = cells["hits"].sum(axis=2)
    cells["reward_total"] = cells["wins"] * np.divide(
        cells["total"], hits, np.ones_like(hits), where=hits > 0
    )
    tally, period = bandit.arrays["tallies"][0], bandit.arrays["periods"][0]
    for name in ("selections", "wins", "reward_total"):
        tally[name] = cells[0][name]
    tally["tries"] = cells[0]["wins"] + cells[0]["losses"] + cells[0]["pending"]
    period["tries"], period["lift"] = tally["tries"].sum(), experiment["lift"]
    entry.link()


def _rows(old: Array, experiments: Array, numbers: Array) -> Saved:
    rows = np.zeros(len(old), join.ROW)
    for name in ("key", "time", "arm", "position"):
        rows[name] = old[name]
    rows["experiment"], rows["segment"] = experiments[old["segment"]], numbers[old["segment"]]
    rows["check"], rows["queue"] = old["check"] ^ rows["experiment"], old["lane"]
    rows["kind"] = _KINDS[old["flags"] & 3]
    rows["number"] = np.where(rows["kind"] == join.RECEIPT, 0, old["number"])
    for flag, now in _FLAGS.items():
        rows["flags"][old["flags"] & flag > 0] |= now
    return Saved(rows, np.zeros(0, np.uint64))
