"""Prometheus metrics. Counts come from the last checkpoint, so they never step back."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_ts.engine.layout import OUTCOMES
from stream_ts.worker.member import Member

_ARM_METRICS = {
    "selections": (CounterMetricFamily, "selections", "Times the arm was chosen."),
    "wins": (CounterMetricFamily, "wins", "Tries that were rewarded."),
    "losses": (CounterMetricFamily, "losses", "Tries that ended without a reward."),
    "mean": (GaugeMetricFamily, "posterior_mean", "The posterior mean of the arm's reward."),
    "p_best": (GaugeMetricFamily, "p_best", "The chance that the arm is the best."),
}


class Metrics:
    def __init__(self, member: Member) -> None:
        self._member = member
        self.registry = CollectorRegistry()
        self.batch_seconds = Histogram(
            "stream_ts_batch_seconds", "Time to apply one batch.", registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        """Runs on another thread than the worker's, and reads only what is replaced whole."""
        owned = list(self._member.owned.values())
        families = {
            field: kind(f"stream_ts_{name}", text, labels=["experiment", "arm"])
            for field, (kind, name, text) in _ARM_METRICS.items()
        }
        ledger = CounterMetricFamily(
            "stream_ts_events", "Events by outcome.", labels=["partition", "outcome"]
        )
        for one in owned:
            for name, model in one.models.items():
                for arm, figures in model.report()["arms"].items():
                    for field, family in families.items():
                        family.add_metric([name, arm], figures[field])
            for outcome in OUTCOMES:
                ledger.add_metric([str(one.number), outcome], one.partition.ledger[outcome])
        lag = GaugeMetricFamily(
            "stream_ts_lag_records", "Records not yet read.", labels=["topic", "partition"]
        )
        for tp, reader in list(self._member.inputs.items()):
            lag.add_metric([tp.topic, str(tp.partition)], max(0, reader.end - reader.position))
        yield from (*families.values(), ledger, lag)
