"""Whether a model's parts fit together. Compiled code reads its arrays, and checks no bounds."""

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.choice.layout import POLICY, POSTERIOR
from stream_ts.events.settings import LEARNERS
from stream_ts.learners.contract import learner_named
from stream_ts.learners.layout import CHECK, COUNTS, EVIDENCE, GOAL, PERIOD, TALLY
from stream_ts.model.model import Model


def checked(name: str, model: Model) -> Model:
    """Raises now what would otherwise be raised at each use."""
    if model.name != name:
        raise ValueError(f"it has the name {model.name!r}")
    if model.learner not in LEARNERS:
        raise ValueError(f"this release has no learner {model.learner!r}: upgrade it")
    if len(model.arm_numbers) != len(model.arms) - model.arms.count("") or not model.arm_numbers:
        raise ValueError("it has no arms, or two with one name")
    if set(model.settings.goal_names()[1:]) - set(model.goals):
        raise ValueError("it lacks a goal that its settings have")
    if model.lift and list(map(len, model.lift)) != [3, 3]:
        raise ValueError("its lift has the wrong shape")
    for field, size in _sizes(model).items():
        if (found := len(getattr(model, field))) != size:
            raise ValueError(f"its {field} has {found} bytes, and should have {size}")
    held = np.frombuffer(model.packed_policies or model.policy().tobytes(), POLICY)["holdout_arm"]
    if not NONE <= held.min() <= held.max() < len(model.arms):
        raise ValueError("its holdout is none of its arms")
    return model


def _sizes(model: Model) -> dict[str, int]:
    arms, rows = len(model.arms), len(model.segments) + 2
    periods = len(model.packed_periods) // PERIOD.itemsize
    always = {
        "packed_counts": rows * arms * COUNTS.itemsize,
        "packed_evidence": rows * arms * EVIDENCE.itemsize,
        "packed_posteriors": rows * arms * POSTERIOR.itemsize,
        "packed_goals": rows * arms * len(model.goals) * GOAL.itemsize,
        "packed_periods": periods * PERIOD.itemsize,
        "packed_tallies": periods * arms * TALLY.itemsize,
    }
    optional = {
        "packed_totals": rows * arms * np.dtype(float).itemsize,
        "packed_policies": rows * POLICY.itemsize,
        "packed_checks": arms * CHECK.itemsize,
    }
    if model.packed_weights:  # Or else the learner need not be imported.
        always["packed_weights"] = learner_named(model.learner).weights.itemsize
    return always | {field: size for field, size in optional.items() if getattr(model, field)}
