"""The worker's Prometheus metrics. Counts come from the last checkpoint, so no crash undoes one."""

from stream_ts.worker.metrics.collector import Metrics

__all__ = ["Metrics"]
