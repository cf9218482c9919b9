"""The series of experiments, kept as text so that a scrape pays only for models that changed."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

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
    Metric.EARNED: "reward_total",
}
_OF_GOALS = {Metric.GOAL_WINS: "wins", Metric.GOAL_EARNED: "total"}
# The field, and all that it can be. A state that ends stays as 0, so no stale series says 1.
_OF_STATES = {
    Metric.LEARNING: ("learning", ("on", "paused", "concluded")),
    Metric.VERDICT: ("verdict", ("collecting", "winner", "no_difference")),
}
_OF_LIFT = {Metric.LIFT: "value", Metric.LIFT_LOW: "low", Metric.LIFT_HIGH: "high"}
_METRICS = [metric for metric in Metric if "experiment" in metric.value.labels]
# What an experiment counts as, beside its arms. Warnings come and go, so they count as one.
_OWN_SERIES = 12
_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_NOT_PLAIN = re.compile(r"[^\w .,:/@+=()#%&*?!|-]")

# For each metric: the labels that follow the experiment's, and the value.
_Samples = Iterator[tuple[Metric, list[tuple[str, float]]]]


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
        for_each_arm = len(_OF_ARMS) + len(_OF_GOALS) * len(model.settings.goals or ())
        series = _OWN_SERIES + for_each_arm * len(model.arm_numbers)
        if series <= room:
            room -= series
            yield model


def _lines(model: Model) -> list[bytes]:
    """The model's lines for each of `_METRICS`."""
    report, own = model.report(), _label("experiment", model.name)
    samples = dict(_of_arms(report["arms"])) | dict(_of_experiment(report))
    samples[Metric.EXPERIMENT_INFO] = [("," + _label("literal", _literal(model.name)), 1)]
    return [
        "".join([f"{name}{{{own}{more}}} {value}\n" for more, value in samples[metric]]).encode()
        for metric in _METRICS
        for name in [metric.exported]
    ]


def _of_arms(arms: dict[str, Any]) -> _Samples:
    labelled = [("," + _label("arm", arm), figures) for arm, figures in arms.items()]
    for metric, field in _OF_ARMS.items():
        yield metric, [(labels, figures[field]) for labels, figures in labelled]
    goals = [
        (f"{labels},{_label('goal', goal)}", sums)
        for labels, figures in labelled
        for goal, sums in figures.get("goals", {}).items()
    ]
    for metric, field in _OF_GOALS.items():
        yield metric, [(labels, sums[field]) for labels, sums in goals]


def _of_experiment(report: dict[str, Any]) -> _Samples:
    for metric, (field, states) in _OF_STATES.items():
        label = metric.value.labels[-1]
        yield metric, [("," + _label(label, one), int(one == report[field])) for one in states]
    codes = dict.fromkeys(warning["code"] for warning in report["warnings"])
    yield Metric.WARNING, [("," + _label("code", code), 1) for code in codes]
    optional = {metric: report.get("lift", {}).get(field) for metric, field in _OF_LIFT.items()}
    for metric, value in (optional | {Metric.USERS_MOVED_TOTAL: report.get("moved")}).items():
        yield metric, [] if value is None else [("", value)]


def _label(label: str, value: str) -> str:
    return f'{label}="{value.translate(_LABEL_ESCAPES)}"'


def _literal(name: str) -> str:
    """What to put between a query's quotes. Grafana's own escaping lets some names break out."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return _NOT_PLAIN.sub(escape, name)
