"""What a learner is. To add one, write a module that makes a `Learner` and registers it.

A learner turns trials into a Beta posterior for each arm. Counts, the delay curve, positions,
periods and choosing are shared. What it learns may depend only on trials and on the experiment's
own clock, never on when windows are closed or where a batch ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from stream_ts.arrays import Hook
from stream_ts.choice.layout import POLICY, POSTERIOR, SCORE
from stream_ts.events.settings import LEARNERS, Settings
from stream_ts.learners.layout import EVIDENCE, EXPERIMENT
from stream_ts.trial import TRIAL

_STEP = Hook(EXPERIMENT, int, [EVIDENCE])
_LEARN = Hook(EXPERIMENT, TRIAL, [np.uint64], [np.uint64])
_BELIEVE = Hook(EXPERIMENT, int, int, [EVIDENCE], [EVIDENCE], [float], POLICY, [POSTERIOR])
call_step, call_learn, call_believe = _STEP.call, _LEARN.call, _BELIEVE.call

_Kernel = Callable[..., None]
_NOTHING = np.dtype([])


@dataclass(frozen=True)
class Learner:
    """The functions are `@kernel`s that return nothing, and only `believe` is needed.

    believe(experiment, segment, now, own, overall, in_flight, policy, posteriors)
        Sets each arm's alpha, beta and unit, and may set its `hope` and the policy's `exploration`,
        `optimism`, `uniform` and `rough`. Reports call it too, so it changes no state. `own` is the
        segment's evidence and `overall` the root's, corrected for delay, position and half-life,
        and with freak orders capped. `in_flight` has the tries left out of `overall` because they
        may yet win. A segment not yet seen is NONE.
    start(experiment, now, overall)
        Begins from the shared counts: with zeroed state at creation, an upgrade or a switch of
        learner, and with the state that it has after a repair.
    learn(experiment, trial, features, own_features)
        Hears of each try and of each change in what a try has earned toward the first goal.
    step(experiment, now, overall)
        Runs before each refresh of posteriors, and as often when all decisions are made elsewhere.
    score(weights, arm_features, features, candidates, words, posteriors)
        Overwrites the candidates' posteriors for one request. Clients call it too. A learner gets
        features only if it has this.
    describe(weights, arms, settings)
        Is plain Python, and gives what to add to the report.

    `state` is one record for the experiment, `arm_state` one for each arm, and `cell_state` one for
    each arm in each segment. `weights` is one record that is published with the model. All start as
    zeros. Stored ones of another `version` are dropped, and the learner starts again.
    """

    name: str
    version: int
    believe: _Kernel
    start: _Kernel | None = None
    learn: _Kernel | None = None
    step: _Kernel | None = None
    score: _Kernel | None = None
    describe: Callable[[Any, list[str], Settings], dict[str, Any]] | None = None
    state: np.dtype[Any] = _NOTHING
    arm_state: np.dtype[Any] = _NOTHING
    cell_state: np.dtype[Any] = _NOTHING
    weights: np.dtype[Any] = _NOTHING

    @cached_property
    def addresses(self) -> dict[str, int]:
        """Of the kernels that an engine calls. They are compiled, or loaded, on first use."""
        hooks = {"believe": _BELIEVE, "start": _STEP, "learn": _LEARN, "step": _STEP}
        return {name: hook.address(getattr(self, name)) for name, hook in hooks.items()}

    @cached_property
    def score_address(self) -> int:
        return SCORE.address(self.score)


_registered: dict[str, Learner] = {}


def register(learner: Learner) -> None:
    _registered[learner.name] = learner
    if learner.name not in LEARNERS:
        LEARNERS.append(learner.name)


def learner_named(name: str) -> Learner:
    """A built-in one is imported on first use, from the module that has its name."""
    if name not in _registered:
        import_module(f"stream_ts.learners.{name}")
    return _registered[name]
