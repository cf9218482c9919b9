"""Puts models together from the records of the models topic. `published.py` has the format."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from stream_ts.kafka.model_check import checked
from stream_ts.kafka.published import Part, Partition, decode_published, name_in
from stream_ts.model.model import Model
from stream_ts.state.difference import Sections, changed_by, model_from, unpack

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Run:
    """`pieces` wait for the rest of their base or difference, and `updates` for `settle`."""

    name: str
    parts: int = 0
    pieces: list[bytes] = field(default_factory=list)
    updates: list[bytes] = field(default_factory=list)
    sections: Sections = field(default_factory=dict)
    model: Model | None = None


class ModelReader:
    """`take` each record in order, then `settle`. No record makes either raise.

    `models` is replaced, never changed. `unreadable` says why a model, or under "" a ledger, is not
    the latest: it then stays as it last was, until a whole one comes.
    """

    def __init__(self, topic: str, experiments: Collection[str] | None = None) -> None:
        self.models: dict[str, Model] = {}
        self.partitions: dict[int, Partition] = {}
        self.unreadable: dict[str, str] = {}
        self._topic = topic
        self._wanted = None if experiments is None else {"", *experiments}
        # By experiment: the run that is followed, and one whose base has not all come.
        self._runs: dict[str, _Run] = {}
        self._coming: dict[str, _Run] = {}
        # What `settle` has to do. None stands for a deleted experiment.
        self._news: dict[str, _Run | Model | None] = {}
        self._ledgers: dict[int, Partition] = {}

    def take(self, key: bytes | None, value: bytes | None) -> None:
        if key is None:
            return
        name = name_in(key).decode(errors="replace")
        if self._wanted is not None and name not in self._wanted:
            return
        if value is None:
            if key == name_in(key):
                self._replace(name, None)
            return
        try:
            published = decode_published(self._topic, value)
        except Exception as error:
            self._fail(name, error)
            return
        if published.part:
            self._add(name, published.part)
        elif published.model:
            self._replace(name, published.model)
        elif published.partition:
            self._ledgers[published.partition.partition] = published.partition
            self.unreadable.pop("", None)

    def settle(self) -> None:
        """Bring `models` up to the records taken, and only then `partitions`."""
        if self._news:
            models, news, self._news = dict(self.models), self._news, {}
            for name, one in news.items():
                try:
                    if one is None:
                        models.pop(name, None)
                    else:
                        models[name] = checked(name, _built(one) if isinstance(one, _Run) else one)
                except Exception as error:
                    self._runs.pop(name, None)
                    self._fail(name, error)
            self.models = models
        self.partitions.update(self._ledgers)
        self._ledgers.clear()

    def _add(self, name: str, part: Part) -> None:
        """A part that is not the next of a known run is an evicted writer's, or is left over."""
        if part.number == 0:
            self._coming[name] = _Run(part.run)
        for run in (self._coming.get(name), self._runs.get(name)):
            if run and (run.name, run.parts) == (part.run, part.number):
                break
        else:
            return
        run.parts += 1
        run.pieces.append(part.data)
        if not part.more:
            run.updates.append(b"".join(run.pieces))
            run.pieces.clear()
            if run is self._coming.get(name):
                self._replace(name, run)
            self._news[name] = run

    def _replace(self, name: str, new: _Run | Model | None) -> None:
        for old in (self._runs, self._coming, self.unreadable):
            old.pop(name, None)
        if isinstance(new, _Run):
            self._runs[name] = new
        self._news[name] = new

    def _fail(self, name: str, error: Exception) -> None:
        why = f"{error!s:.300}"
        if self.unreadable.get(name) != why:
            what = f"the model of {name!r}" if name else "a ledger"
            log.warning("Cannot read %s, so the last good one stays: %s", what, why)
        self.unreadable[name] = why


def _built(run: _Run) -> Model:
    changed = changed_by(map(unpack, run.updates), run.sections)
    run.updates.clear()
    run.sections |= changed
    run.model = model_from(changed, run.model)
    return run.model
