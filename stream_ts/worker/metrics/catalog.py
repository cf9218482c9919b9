"""Every metric that a worker exports. Tests hold the docs, the alerts and the dashboard to it."""

from enum import Enum
from typing import Literal, NamedTuple


class Spec(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str


_ARM, _EXPERIMENT, _PARTITION = ("experiment", "arm"), ("experiment",), ("partition",)
_GOAL = (*_ARM, "goal")


class Metric(Enum):
    """Each is exported under its own name, in lower case, after `stream_ts_`."""

    SELECTIONS_TOTAL = Spec("counter", _ARM, "Times the arm was chosen.")
    WINS_TOTAL = Spec("counter", _ARM, "Tries that were rewarded.")
    LOSSES_TOTAL = Spec("counter", _ARM, "Tries that ended without a reward.")
    PENDING_TRIES = Spec("gauge", _ARM, "Open tries that are not yet won.")
    POSTERIOR_MEAN = Spec("gauge", _ARM, "The arm's estimated reward for each try.")
    BEST_PROBABILITY = Spec("gauge", _ARM, "The chance that the arm is the best.")
    SHARE_RATIO = Spec("gauge", _ARM, "The chance that a plain request gets the arm now.")
    EARNED = Spec("gauge", _ARM, "The sum of the arm's rewards, less refunds.")
    GOAL_WINS = Spec("gauge", _GOAL, "Tries that reached the goal.")
    GOAL_EARNED = Spec("gauge", _GOAL, "The sum of the rewards toward the goal, less refunds.")

    LEARNING = Spec(
        "gauge", ("experiment", "state"), "1 for its state, else 0: on, paused, concluded."
    )
    VERDICT = Spec(
        "gauge",
        ("experiment", "verdict"),
        "1 for its verdict, else 0: collecting, winner, no_difference.",
    )
    WARNING = Spec("gauge", ("experiment", "code"), "1 while the report has this warning.")
    USERS_MOVED_TOTAL = Spec(
        "counter", _EXPERIMENT, "Times a sticky user was shown another arm than their own."
    )
    LIFT = Spec("gauge", _EXPERIMENT, "How much more a try earns than one of the holdout's.")
    LIFT_LOW = Spec("gauge", _EXPERIMENT, "The low end of the lift's 95% interval.")
    LIFT_HIGH = Spec("gauge", _EXPERIMENT, "The high end of the lift's 95% interval.")
    EXPERIMENT_INFO = Spec(
        "gauge", ("experiment", "literal"), "1, with the name as a PromQL string spells it."
    )

    EVENTS_READ_TOTAL = Spec("counter", _PARTITION, "Events read.")
    EVENTS_TOTAL = Spec(
        "counter", ("partition", "outcome"), "Events applied, duplicate, unmatched or rejected."
    )
    EVENTS_WAITING = Spec("gauge", _PARTITION, "Events that wait for their decision or settings.")
    WATERMARK_LAG_SECONDS = Spec(
        "gauge",
        _PARTITION,
        "How far the closing of windows trails the clock; +Inf until it starts.",
    )
    EXPERIMENTS_LEFT_OUT = Spec("gauge", _PARTITION, "Experiments past the limit on series.")
    LAG_RECORDS = Spec("gauge", ("topic", "partition"), "Records not yet read.")

    BATCH_SECONDS = Spec("histogram", (), "Time to apply one fetched batch.")
    LAST_SAVE_TIMESTAMP_SECONDS = Spec(
        "gauge", (), "When Kafka last took this worker's progress, if it has partitions."
    )
    READY = Spec("gauge", (), "1 while the worker reads, 0 while it rebalances or recovers.")
    PARTITIONS = Spec("gauge", (), "Partitions of the events topic, whoever owns them.")

    @property
    def exported(self) -> str:
        return f"stream_ts_{self.name.lower()}"
