"""Answers a scrape: the experiments' series, then those of the partitions and the worker."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from stream_ts.join.layout import OUTCOMES
from stream_ts.worker.member import Member
from stream_ts.worker.metrics.catalog import Metric
from stream_ts.worker.metrics.experiments import ExperimentSeries

_BUCKETS_S = (0.0002, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_Sample = tuple[Metric, tuple[object, ...], float]


class Metrics:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._experiments = ExperimentSeries()
        self._scraping = threading.Lock()
        self._registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        batch = Metric.BATCH_SECONDS
        self.batch_seconds = Histogram(
            batch.exported, batch.value.help, buckets=_BUCKETS_S, registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def render(self) -> bytes:
        """Blocks, so call it off the worker's thread. It reads only what is replaced whole."""
        with self._scraping:
            models = {one.number: one.models for one in list(self._member.owned.values())}
            return self._experiments.render(models) + generate_latest(self._registry)

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        samples = defaultdict(list)
        for metric, labels, value in (*self._of_partitions(), *self._of_worker()):
            samples[metric].append((list(map(str, labels)), value))
        for metric, found in samples.items():
            spec = metric.value
            kind = CounterMetricFamily if spec.kind == "counter" else GaugeMetricFamily
            family = kind(metric.exported, spec.help, labels=spec.labels)
            for names, value in found:
                family.add_metric(names, value)
            yield family

    def _of_partitions(self) -> Iterator[_Sample]:
        for number, owned in list(self._member.owned.items()):
            ledger = owned.partition.ledger
            yield Metric.EVENTS_READ_TOTAL, (number,), ledger["read"]
            for outcome in OUTCOMES:
                if outcome == "waiting":
                    yield Metric.EVENTS_WAITING, (number,), ledger[outcome]
                else:
                    yield Metric.EVENTS_TOTAL, (number, outcome), ledger[outcome]
            # Not the checkpoint's, since an idle partition moves on in time without saving.
            watermark_ms = owned.shard.engine.watermark
            behind = max(0.0, time.time() - watermark_ms / 1000) if watermark_ms else math.inf
            yield Metric.WATERMARK_LAG_SECONDS, (number,), behind
        for number, count in self._experiments.left_out.items():
            yield Metric.EXPERIMENTS_LEFT_OUT, (number,), count

    def _of_worker(self) -> Iterator[_Sample]:
        member = self._member
        readers = list(member.inputs.values())
        for reader in readers:
            yield Metric.LAG_RECORDS, reader.tp, max(0, reader.end - reader.position)
        progress = member.publisher.queues.get((member.topics.progress, 0))
        if readers and progress and progress.time_ms:
            yield Metric.LAST_SAVE_TIMESTAMP_SECONDS, (), progress.time_ms / 1000
        yield Metric.READY, (), member.serving
        yield Metric.PARTITIONS, (), member.plan.partitions
