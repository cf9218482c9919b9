"""The series of experiments, kept as text so that a scrape pays only for models that changed."""

import logging
import re
from collections.abc import Iterator, Mapping

from stream_ts import limits
from stream_ts.model.model import Model
from stream_ts.worker.metrics.catalog import Metric

log = logging.getLogger(__name__)

# Each metric's field in the report.
_OF_ARMS = {
    Metric.SELECTIONS_TOTAL: "selections",
    Metric.WINS_TOTAL: "wins",
    Metric.LOSSES_TOTAL: "losses",
    Metric.PENDING_TRIES: "pending",
    Metric.POSTERIOR_MEAN: "mean",
    Metric.BEST_PROBABILITY: "p_best",
    Metric.SHARE_RATIO: "share",
}
_OF_LIFT = {Metric.LIFT: "value", Metric.LIFT_LOW: "low", Metric.LIFT_HIGH: "high"}
_METRICS = (*_OF_ARMS, *_OF_LIFT, Metric.EXPERIMENT_INFO)
_ARM_FIELDS = [(metric.exported, field) for metric, field in _OF_ARMS.items()]
_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_NOT_PLAIN = re.compile(r"[^\w .,:/@+=()#%&*?!|-]")


class ExperimentSeries:
    """`left_out` counts, for each partition, the experiments that were past the limit."""

    def __init__(self) -> None:
        self.left_out: dict[int, int] = {}
        self._kept: dict[str, tuple[Model, list[bytes]]] = {}

    def render(self, partitions: Mapping[int, Mapping[str, Model]]) -> bytes:
        """The exposition text for these models, which are in the order they were created."""
        kept, left_out = {}, {}
        for number, models in partitions.items():
            fitting = list(_within_limit(models))
            left_out[number] = len(models) - len(fitting)
            for model in fitting:
                last = self._kept.get(model.name)
                kept[model.name] = last if last and last[0] is model else (model, _lines(model))
            if left_out[number] and not self.left_out.get(number):
                log.warning(
                    "partition %d has more than %d series, so /metrics leaves out %d of its "
                    "experiments, such as %r: see them with `stream-ts status`, or start an "
                    "install with more --partitions",
                    number,
                    limits.METRIC_SERIES,
                    left_out[number],
                    next(name for name in models if name not in kept),
                )
        self._kept, self.left_out = kept, left_out
        parts = []
        for index, metric in enumerate(_METRICS):
            name, spec = metric.exported, metric.value
            parts.append(f"# HELP {name} {spec.help}\n# TYPE {name} {spec.kind}\n".encode())
            parts += [lines[index] for _, lines in kept.values()]
        return b"".join(parts)


def _within_limit(models: Mapping[str, Model]) -> Iterator[Model]:
    """Oldest first, so that a flood of new experiments cannot push out those being watched."""
    room = limits.METRIC_SERIES
    for model in models.values():
        series = len(_OF_ARMS) * (len(model.arms) - 1) + len(_METRICS)
        if series <= room:
            room -= series
            yield model


def _lines(model: Model) -> list[bytes]:
    """The model's lines for each of `_METRICS`."""
    report, own = model.report(), _label("experiment", model.name)
    arms = [(f"{{{own},{_label('arm', arm)}}}", one) for arm, one in report["arms"].items()]
    lines = [
        "".join([f"{name}{labels} {figures[field]}\n" for labels, figures in arms])
        for name, field in _ARM_FIELDS
    ]
    for metric, field in _OF_LIFT.items():
        value = report.get("lift", {}).get(field)
        lines.append("" if value is None else f"{metric.exported}{{{own}}} {value}\n")
    literal = _label("literal", _literal(model.name))
    lines.append(f"{Metric.EXPERIMENT_INFO.exported}{{{own},{literal}}} 1\n")
    return [text.encode() for text in lines]


def _label(label: str, value: str) -> str:
    return f'{label}="{value.translate(_LABEL_ESCAPES)}"'


def _literal(name: str) -> str:
    """What to put between a query's quotes. Grafana's own escaping lets some names break out."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return _NOT_PLAIN.sub(escape, name)
