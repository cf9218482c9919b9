"""Puts a repair or a warm start into a running install."""

import asyncio
import time
from collections.abc import Iterator

from stream_ts.cli.options import note
from stream_ts.cli.picking import only_experiment
from stream_ts.cli.report import printable
from stream_ts.engine.routing import home_of
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import decode
from stream_ts.events.messages import Adjust, Change
from stream_ts.events.values import text
from stream_ts.kafka.admin import cluster_id
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import open_reader
from stream_ts.model.model import Model
from stream_ts.offline.logs.format import Header
from stream_ts.offline.replay.repair import repair, warm_start
from stream_ts.offline.replay.replay import Replay
from stream_ts.offline.replay.without import Without
from stream_ts.serving.change import make_changes

_ROUNDING_S = 0.0005


class Install:
    """The install that a replay's result is for. `header` is the log's."""

    def __init__(self, connection: Connection, wait_s: float, header: Header | None) -> None:
        self._connection, self._wait_s = connection, wait_s
        self._feed, _ = asyncio.run(caught_up(connection, wait_s))
        own = header and (header.cluster, header.name) == (cluster_id(connection), connection.name)
        self._exported = header if own else None

    def check_repair(self) -> Header:
        if not self._exported:
            raise StreamTsError(
                f"--apply takes counts off the install that they came from, and this log is no "
                f"export of {self._connection.name} at {self._connection.broker}: check --broker "
                "and --name, or add its counts to another experiment with --into"
            )
        return self._exported

    def target(self, name: str) -> Model:
        return only_experiment(self._connection.name, self._feed.models, name)[name]

    def repair(self, names: list[str], whole: Replay, repaired: Replay, without: Without) -> None:
        before, after, now_ms = whole.homes(), repaired.homes(), round(time.time() * 1000)
        for name in names:
            self._check_not_restarted(before[name].model(name))
        events = [one for n in names for one in repair(n, before[n], after[n], without, now_ms)]
        ours = {(event.experiment, event.id) for event in events}
        for earlier in self._adjusted_since_export({text(name) for name, _ in ours}):
            if without.overlaps(earlier) and (earlier.experiment, earlier.id) not in ours:
                raise StreamTsError(
                    f"some of this time has been left out of {earlier.experiment!r} since the log "
                    "was exported, and would be taken off twice: export again"
                )
        self._send(events)
        for name in {text(event.experiment) for event in events}:
            if self.target(name).learner == "contextual":
                note(f"{printable(name)} now learns again, from the start, what its features tell.")

    def seed(self, source: Model, name: str, changes: list[Change] | None = None) -> None:
        """`changes`, if given, are sent in place of the source's sums."""
        if self._exported and source.name == name:
            raise StreamTsError(
                f"the log is this install's own record of {name!r}, so --into would count it "
                "twice: name another experiment, or repair this one with --without and --apply"
            )
        self._send(warm_start(source, self.target(name), changes))

    def _check_not_restarted(self, exported: Model) -> None:
        if _began(self.target(exported.name)) > _began(exported) + _ROUNDING_S:
            raise StreamTsError(
                f"{exported.name!r} has been reset or made anew since the log was exported, so it "
                "no longer has those counts: export again"
            )

    def _adjusted_since_export(self, names: set[str]) -> Iterator[Adjust]:
        positions, topic = self.check_repair().positions, self._connection.topics.events
        with open_reader(self._connection) as reader:
            spans = reader.spans(topic)
            for home in {home_of(name, len(positions)) for name in names}:
                since = range(max(spans[home].start, positions[home]), spans[home].stop)
                for records in reader.records(topic, home, since):
                    found = (decode(raw) for raw in records.values if raw and b'"adjust"' in raw)
                    yield from (e for e in found if type(e) is Adjust and e.experiment in names)

    def _send(self, events: list[Adjust]) -> None:
        if not events:
            note("There is nothing to change, so nothing was sent.")
            return
        make_changes(self._connection, events, self._wait_s)
        for name in dict.fromkeys(text(event.experiment) for event in events):
            changes = [one for event in events if event.experiment == name for one in event.changes]
            sums = ", ".join(
                f"{sum(getattr(change, field) for change in changes):+,} {field}"
                for field in ("selections", "wins", "losses")
            )
            note(f"{printable(name)} now has this change, once however often it is sent: {sums}.")


def _began(model: Model) -> float:
    return max((change.time for change in model.changes if change.kind != "update"), default=0)
