"""Owns one experiment's arrays. They stand alone, so they can be saved, moved or freed as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_ts.arrays import NONE, address_of
from stream_ts.choice.layout import POSTERIOR
from stream_ts.compiled import Array
from stream_ts.learners import layout
from stream_ts.learners.contract import Learner
from stream_ts.learners.fitting import UNFITTED_POOLING
from stream_ts.learners.learning import catch_up, start_learner

# The axes of each array.
_SHARED = {
    "checks": (layout.CHECK, ("arm",)),
    "cells": (layout.CELL, ("segment", "arm")),
    "frozen": (POSTERIOR, ("segment", "arm")),
    "segments": (layout.SEGMENT, ("segment",)),
    "goals": (layout.GOAL, ("segment", "arm", "goal")),
    "periods": (layout.PERIOD, ("period",)),
    "tallies": (layout.TALLY, ("period", "arm")),
}
_LEARNERS = {
    "state": ("one",),
    "weights": ("one",),
    "arm_state": ("arm",),
    "cell_state": ("segment", "arm"),
}
_AXES = _LEARNERS | {name: axes for name, (_, axes) in _SHARED.items()}
_COUNTS = {
    "arm": "arms",
    "segment": "segment_count",
    "goal": "goal_count",
    "period": "period_count",
}


class Bandit:
    """`record` is an array of the one EXPERIMENT record that kernels get, and `fields` is that."""

    __slots__ = ("_arm_features", "_buffers", "_rooms", "arrays", "fields", "learner", "record")

    def __init__(self, learner: Learner) -> None:
        self.record = np.zeros(1, layout.EXPERIMENT)
        self.fields = fields = self.record[0]
        fields["segment_count"], fields["tick"], fields["period_room"] = 1, 1, 2
        fields["visibility"], fields["pooling"] = 1, UNFITTED_POOLING
        self.arrays: dict[str, Array] = {}
        self._buffers: list[Any] | None = None
        self._rooms = {"one": 1, "arm": 0, "segment": 1, "goal": 0, "period": 2}
        for name, (dtype, _) in _SHARED.items():
            self._allocate(name, dtype)
        self.arrays["segments"][["seen", "next"]] = 1, NONE
        self.use(learner)

    def use(self, learner: Learner) -> None:
        """Take on a learner, with zeroed state. Call `start` once the settings are in."""
        self.learner, self.fields["paused"], self.fields["step_due"] = learner, False, 0
        for name in _LEARNERS:
            self.arrays.pop(name, None)
            self._buffers = None
            if (dtype := getattr(learner, name)).itemsize:
                self._allocate(name, dtype)
        self._link_learner()

    def start(self) -> None:
        start_learner(self.record)

    def set_arm_features(self, words: Array) -> None:
        self._arm_features = words
        self.fields["scorer"]["arm_features"] = address_of(words), len(words)

    def catch_up(self, time: int, segments: Sequence[int]) -> None:
        """Move the clock, before the evidence or the settings of these segments are changed."""
        if time >= self.fields["period_end"]:
            self.make_period_room()
        catch_up(self.record, time, np.array(segments, np.int64))

    def make_period_room(self) -> None:
        if self.fields["period_count"] >= self._rooms["period"]:
            self._resize("period", self._rooms["period"] * 3 // 2 + 2)

    def grow(self, axis: str, count: int) -> None:
        """Have at least this many arms, segments or goals. The new ones are zeros."""
        if count > self._rooms[axis]:
            spare = self._rooms[axis] * 3 // 2 if axis == "segment" else 0
            self._resize(axis, max(count, spare))
        self.fields[_COUNTS[axis]] = max(count, self.fields[_COUNTS[axis]])

    def used(self, name: str) -> Array:
        """An array without its spare room."""
        count = _COUNTS.get(_AXES[name][0])
        return self.arrays[name][: self.fields[count]] if count else self.arrays[name]

    def clear_arms(self, numbers: list[int]) -> None:
        """Zero all that is kept of these arms."""
        for name, array in self.arrays.items():
            if "arm" in _AXES[name]:
                where = (slice(None),) * _AXES[name].index("arm") + (numbers,)
                array[where] = np.zeros((), array.dtype)

    def keep_segments(self, kept: list[int]) -> None:
        """Drop the other segments, and number these from 0. The root must be first."""
        self._rooms["segment"] = self.fields["segment_count"] = len(kept)
        for name, array in self.arrays.items():
            if _AXES[name][0] == "segment":
                self._put(name, array[kept])
        segments = self.arrays["segments"]
        seen = np.flatnonzero(segments["seen"])
        segments["next"][seen], self.fields["seen_segments"] = [*seen[1:], NONE], len(seen) - 1

    def buffers(self) -> list[Any]:
        """All the state, as the bytes that `load` takes. They are views, not copies."""
        if self._buffers is None:
            own = (_bytes(self.arrays[name]) if name in self.arrays else b"" for name in _AXES)
            self._buffers = [_bytes(self.record), *own]
        return self._buffers

    def load(self, buffers: Sequence[Any], with_learner: bool) -> None:
        """Fill a new bandit. Unless `with_learner`, the learner's state stays zero."""
        _bytes(self.record)[:] = np.frombuffer(buffers[0], np.uint8)
        stored, fields = dict(zip(_AXES, buffers[1:], strict=True)), self.fields
        self._rooms |= {
            "arm": fields["arms"],
            "goal": fields["goal_count"],
            "period": fields["period_room"],
            "segment": len(stored["segments"]) // layout.SEGMENT.itemsize,
        }
        for name in list(self.arrays):
            self._allocate(name, self.arrays.pop(name).dtype)
            if with_learner or name in _SHARED:
                _bytes(self.arrays[name])[:] = np.frombuffer(stored[name], np.uint8)
        self.arrays["segments"][["table_room", "table_nodes"]] = 0, 0
        self._link_learner()

    def _link_learner(self) -> None:
        for name, address in self.learner.addresses.items():
            self.fields[name] = address
        weights = self.fields["weights"], self.learner.weights.itemsize
        self.fields["scorer"] = self.learner.score_address, weights, (0, 0)

    def _resize(self, axis: str, room: int) -> None:
        self._rooms[axis] = room
        self.fields["period_room"] = self._rooms["period"]
        for name, array in self.arrays.items():
            if axis in _AXES[name]:
                self._allocate(name, array.dtype)

    def _allocate(self, name: str, dtype: np.dtype[Any]) -> None:
        array = np.zeros([self._rooms[axis] for axis in _AXES[name]], dtype)
        if (old := self.arrays.get(name)) is not None and old.size:
            kept = array[tuple(map(slice, old.shape))]
            kept.view(f"V{dtype.itemsize}")[...] = old.view(f"V{dtype.itemsize}")
        self._put(name, array)

    def _put(self, name: str, array: Array) -> None:
        self.arrays[name], self.fields[name], self._buffers = array, address_of(array), None


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
