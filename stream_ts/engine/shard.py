"""One partition of the events topic: its engine, and how far it has read."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from stream_ts.engine.batch import Batch, Origin, Outputs
from stream_ts.engine.engine import Engine
from stream_ts.engine.routing import PREFIX, Records, Router, home_of, open_routed
from stream_ts.errors import Refused
from stream_ts.events.codec import decode_all, encode
from stream_ts.events.messages import RULES, Rules, Tick
from stream_ts.events.values import text


class Shard:
    """Offsets below `rules_from` count by the first rules. `extra` is saved for the worker."""

    def __init__(self, topic: str, partition: int, partitions: int, rules_from: int = 0) -> None:
        self.engine = Engine(in_order=False, rules=1 if rules_from else RULES)
        self.rules_from = rules_from
        self.extra: dict[str, int] = {}
        self.router = Router(topic, partition, partitions)
        self.position = 0
        # For each input, the last offset whose routed events have been taken.
        self.received: dict[str, int] = {}

    def take(self, records: Records) -> Outputs:
        """Apply the next records. Those for other partitions are left in `router`."""
        return self.engine.feed(self.sort(records))

    def sort(self, records: Records) -> Batch:
        """The events that belong here, in order, with routed ones. The rest go to `router`.

        A `rules` event stands where the new rules begin.
        """
        self.position = records.end
        if self.engine.rules == RULES or records.end < self.rules_from:
            return self._sorted(records, self.engine.rules)
        before, after = records.split(self.rules_from)
        time = before.times[-1] if before.times else int(self.engine.store.fields["clock"])
        change = Batch.of([encode(Rules(RULES))], partial(self._origin, [self.rules_from]), [time])
        parts = self._sorted(before, 1), change, self._sorted(after, RULES)
        return _joined([(part, None) for part in parts])

    def _sorted(self, records: Records, rules: int) -> Batch:
        events = decode_all(records.values, rules)
        whole = Batch(records.values, events, partial(self._origin, records.offsets), records.times)
        return whole if self._knows_all(events) else _joined(list(self._own_parts(whole, records)))

    def _knows_all(self, events: list[Any]) -> bool:
        try:
            return {event.experiment for event in events} <= self.engine.experiments.entries.keys()
        except AttributeError:  # A tick, a routed record or a bad one.
            return False

    def _origin(self, offsets: Sequence[int], index: int) -> Origin:
        router = self.router
        return {"topic": router.topic, "partition": router.partition, "offset": offsets[index]}

    def _own_parts(
        self, whole: Batch, records: Records
    ) -> Iterator[tuple[Batch, list[int] | None]]:
        router = self.router
        own: list[int] = []
        for index, event in enumerate(whole.events):
            raw = records.values[index] or b""
            if isinstance(event, Rules):
                whole.events[index] = Refused("bad_rules", 'the type "rules" is for files only')
            elif not isinstance(event, Refused | Tick):
                home = home_of(text(event.experiment), router.partitions)
                if home != router.partition:
                    router.add(home, records.offsets[index], records.times[index], raw)
                    continue
            elif raw.startswith(PREFIX):
                opened = open_routed(raw, records.times[index], self.received)
                if isinstance(opened, Batch):
                    yield from ((whole, own), (opened, None))
                    own = []
                    continue
                whole.events[index] = opened
            own.append(index)
        yield whole, own


def _joined(parts: list[tuple[Batch, list[int] | None]]) -> Batch:
    """One batch of the given events of each part, or all of them for None."""
    raws: list[bytes | None] = []
    events: list[Any] = []
    times: list[int] = []
    starts: list[int] = []
    for part, indexes in parts:
        starts.append(len(events))
        for joined, column in ((raws, part.raws), (events, part.events), (times, part.times)):
            _extend(joined, column, indexes)

    def origin(index: int) -> Origin:
        number = bisect_right(starts, index) - 1
        part, indexes = parts[number]
        index -= starts[number]
        return part.origin(index if indexes is None else indexes[index])

    return Batch(raws, events, origin, times)


def _extend(joined: list[Any], column: Any, indexes: list[int] | None) -> None:
    joined += column if indexes is None else map(column.__getitem__, indexes)
