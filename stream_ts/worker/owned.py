"""A partition of the events topic that this worker owns, and what it has saved of it."""

import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from stream_ts.engine.batch import Outputs
from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Watermark
from stream_ts.kafka.model_writer import KeyedValues, ModelWriter
from stream_ts.kafka.published import Partition
from stream_ts.kafka.publisher import Queue
from stream_ts.model.model import Model
from stream_ts.state.checkpoint import Checkpoint, Writer
from stream_ts.worker.redo import Redo

# In a checkpoint: the decisions for later events lie at or past this offset of their topic.
NEXT_DECISION = "next decision"

log = logging.getLogger(__name__)


@dataclass
class Saving:
    """A moment of a shard, on its way to Kafka. There is no checkpoint if it is saved already."""

    checkpoint: Checkpoint | None
    models: list[Model]
    removed: list[str]
    partition: Partition


class Owned:
    """`models` and `partition` are as of the last checkpoint, so they never step back."""

    def __init__(
        self,
        shard: Shard,
        stored_keys: Iterable[str],
        models_end: int,
        model_keys: Iterable[bytes] = (),
    ) -> None:
        self.shard = shard
        self.number = shard.router.partition
        self.redo: Redo | None = None
        # This worker's writes to the decisions topic, and where that ended before the first.
        self.decisions, self.decisions_end = Queue(), 0
        self.watermark = Watermark(self.number, shard.received)
        self.models = {model.name: model for model in shard.engine.changed_models(everything=True)}
        self.partition = self._partition()
        self.publish_afresh(model_keys, models_end)
        self._writer = Writer(shard, secrets.token_hex(8), stored_keys)
        self._saved: tuple[int, ...] | None = self._fingerprint()

    def take(self, records: Records) -> list[Outputs]:
        """Apply the next records. Returns what is to be published."""
        if self.redo is None:
            return [self.shard.take(records)]
        outputs = list(self.redo.take(records))
        if self.redo.is_done:
            self.redo = None
        return outputs

    def route_again(self, records: Records) -> None:
        """Give the router what these have for other partitions, and apply none of them."""
        router = self.shard.router
        sorter = Shard(router.topic, router.partition, router.partitions, self.shard.rules_from)
        sorter.router = router
        sorter.sort(records)

    def publish_afresh(self, model_keys: Iterable[bytes], models_end: int) -> None:
        """The last word on any model may be another worker's."""
        self._model_writer, self.must_publish_all = ModelWriter(model_keys), True
        # Where this partition of the models topic ends if no one else writes to it.
        self.models_end = models_end

    def is_unsaved(self) -> bool:
        return self._saved != self._fingerprint()

    def save_afresh(self) -> None:
        """Another worker has written to the changelog, and may have deleted this one's blocks."""
        log.warning("an evicted worker wrote to partition %d: saving it afresh", self.number)
        self._writer = Writer(self.shard, secrets.token_hex(8), self._writer.keys)
        self._saved = None

    def begin_save(self) -> Saving:
        engine, decisions = self.shard.engine, self.decisions
        if self.redo is None:
            in_flight = decisions.put - decisions.delivered
            self.shard.extra[NEXT_DECISION] = max(self.decisions_end, decisions.end) + in_flight
        checkpoint = self._writer.take() if self.is_unsaved() else None
        self._saved = self._fingerprint()
        return Saving(
            checkpoint, engine.changed_models(), engine.removed_models(), self._partition()
        )

    def end_save(self, saving: Saving) -> KeyedValues:
        """Note that the checkpoint is in Kafka. Returns the records for the models topic."""
        kept = self.models.copy()
        for name in saving.removed:
            kept.pop(name, None)
        self.models = kept | {model.name: model for model in saving.models}
        self.partition = saving.partition
        everything, self.must_publish_all = self.must_publish_all, False
        models = self.models.values() if everything else saving.models
        records = self._model_writer.records(models, saving.removed, saving.partition)
        self.models_end += len(records)
        return records

    def _fingerprint(self) -> tuple[int, ...]:
        return self.shard.position, self.shard.engine.open_count

    def _partition(self) -> Partition:
        shard, engine = self.shard, self.shard.engine
        return Partition(
            self.number, shard.position, engine.watermark, engine.ledger(), shard.rules_from
        )
