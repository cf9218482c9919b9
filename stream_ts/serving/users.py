"""What this process knows of sticky users' arms. The experiment's worker is the authority."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

import msgspec
from xxhash import xxh3_128_digest

from stream_ts.events.messages import Decision
from stream_ts.events.values import Id, text
from stream_ts.model.model import Model

# An arm is trusted for this part of a window, so a return visit reaches Kafka while it is open.
_TRUSTED = 0.5


class Known(msgspec.Struct, gc=False):
    """A user's arm, and the epoch time of their last visit that a worker is sure to count."""

    decision: Decision
    generation: int
    forgotten: int
    seen: float

    def is_trusted(self, model: Model) -> bool:
        """After a `forget`, which names no user to clients, the worker is asked about all again."""
        is_fresh = time.time() - self.seen < _TRUSTED * model.settings.window_ms() / 1000
        return is_fresh and self.forgotten == model.forgotten


class Users:
    """Holds the last `size` users, by their hashes. Safe to share between threads.

    `away` has the experiments whose worker has missed an answer, and has given none since.
    """

    def __init__(self, model_of: Callable[[str], Model | None], size: int) -> None:
        self.away: set[str] = set()
        self.lock = threading.RLock()
        self._model_of, self._size = model_of, size
        self._known: OrderedDict[bytes, Known] = OrderedDict()
        self._expected: dict[tuple[str, str], Future[Decision]] = {}

    def find(self, model: Model, user: Id) -> Known | None:
        key = _key(model, user)
        with self.lock:
            known = self._known.get(key)
            if known is None or known.generation != model.generation:
                return None
            self._known.move_to_end(key)
        return known

    def remember(self, model: Model, user: Id, decision: Decision, seen: float = -math.inf) -> None:
        """Without `seen`, the arm is only one to fall back on while no worker answers."""
        arms = Decision(
            model.name,
            "",
            decision.arm,
            decision.propensity,
            decision.slate,
            None,
            decision.holdout,
        )
        key = _key(model, user)
        with self.lock:
            self._known[key] = Known(arms, model.generation, model.forgotten, seen)
            self._known.move_to_end(key)
            if len(self._known) > self._size:
                self._known.popitem(last=False)

    def expect(self, experiment: str, id: str) -> Future[Decision]:
        """The worker's answer to a request that is about to be sent."""
        return self._expected.setdefault((experiment, id), Future())

    def give_up(self, experiment: str, id: str) -> None:
        self._expected.pop((experiment, id), None)
        self.away.add(experiment)

    def hear(self, decision: Decision, seen: float | None) -> None:
        """Take in a worker's decision, whoever asked. `seen` is None if it may be out of date."""
        name = text(decision.experiment)
        answer = self._expected.pop((name, text(decision.id)), None)
        if answer or seen:
            self.away.discard(name)
            model = self._model_of(name)
            if model and decision.user is not None:
                self.remember(model, decision.user, decision, seen or time.time())
        if answer:
            answer.set_result(decision)


def _key(model: Model, user: Id) -> bytes:
    return xxh3_128_digest(f"{len(model.name)} {model.name}{text(user)}".encode())
