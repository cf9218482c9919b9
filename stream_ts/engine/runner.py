"""Drives the compiled loop: hands it programs, makes room when it asks, and outlives its errors."""

import logging
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from xxhash import xxh3_128_digest

from stream_ts import limits
from stream_ts.arrays import address_of
from stream_ts.choice.layout import SLOT
from stream_ts.compiled import Array
from stream_ts.engine import layout, machine
from stream_ts.engine.experiments import Experiments
from stream_ts.engine.program import Program
from stream_ts.join.layout import REJECTED
from stream_ts.join.store import Store
from stream_ts.learners.tables import new_cache

log = logging.getLogger(__name__)

# The outcome of an operation that raised an error.
FAILED = -1


class Runner:
    def __init__(self, store: Store, experiments: Experiments) -> None:
        self._store, self._experiments = store, experiments
        self._record = np.zeros(1, layout.MACHINE)
        self._fields = fields = self._record[0]
        self._answers, self._tables = np.zeros(4096, layout.ANSWER), new_cache()
        fields["store"] = address_of(store.record)
        fields["answers"] = address_of(self._answers), len(self._answers)
        self.positions = np.zeros(4 * len(self._answers), layout.POSITION)
        fields["positions"] = address_of(self.positions), len(self.positions)
        fields["tables"] = address_of(self._tables), len(self._tables)
        self._slots = np.zeros(limits.SLATE_LENGTH, SLOT)
        fields["slots"] = address_of(self._slots), len(self._slots)
        self._places: Array | None = None
        self._silent = False

    def run(
        self, program: Program, times: Sequence[int], closes: bool, silent: bool
    ) -> Iterator[Array]:
        """Run a program, in lots of answers. Each, with `positions`, lasts until the next."""
        # Bytes take a fraction of the time that numpy's arrays take to make.
        arguments = (
            self._linked(),
            b"".join(program.operations),
            b"".join(map(xxh3_128_digest, map(str.encode, program.ids))),
            struct.pack(f"{len(times)}q", *times),
            b"".join(program.operands),
            closes,
        )
        if silent != self._silent:
            self._fields["silent"] = self._silent = silent
        while True:
            try:
                count, ended = machine.run(*arguments)
            except (ArithmeticError, LookupError, ValueError, AssertionError):
                log.exception("an event met an unforeseen error")
                count, ended = self._pass_over(), False
            yield self._answers[:count]
            if ended:
                return
            self._make_room()

    def close(self, watermark: int) -> Iterator[None]:
        """Close windows, pausing whenever recorded trials should be read."""
        fields = self._store.fields
        fields["watermark"] = max(fields["watermark"], watermark)
        fields["clock"] = max(fields["clock"], watermark)
        while watermark >= fields["due"]:
            machine.close(self._linked(), watermark)
            yield

    def take_trials(self) -> Array:
        """The recorded trials that the counts have had. They are valid until the loop goes on."""
        fields, trials = self._store.fields, self._store.arrays["trials"]
        if self._fields["trials_read"] < fields["trial_count"]:
            return trials[:0]
        count, fields["trial_count"], self._fields["trials_read"] = fields["trial_count"], 0, 0
        return trials[:count]

    def _linked(self) -> Array:
        if (places := self._experiments.places) is not self._places:
            self._places, self._fields["places"] = places, (address_of(places), len(places))
        return self._record

    def _make_room(self) -> None:
        event = self._fields["event"]
        self._store.make_room(words=int(event["words"]))
        if entry := self._experiments.numbered[event["experiment"]]:
            entry.bandit.make_period_room()

    def _pass_over(self) -> int:
        """Reject the operation that failed. If a learner did, the event has counted already."""
        fields = self._fields
        count = int(fields["answers_before"])
        if fields["is_running"]:
            self._answers[["operation", "outcome"]][count] = fields["operation"], FAILED
            self._store.fields["ledger"][REJECTED] += 1
            fields["is_running"], fields["operation"] = False, fields["operation"] + 1
            count += 1
        return count
