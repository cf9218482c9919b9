"""An install in this process's memory: an `Engine` in place of Kafka and the workers."""

import logging
import threading
import time
from collections.abc import Mapping
from typing import Any

from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.engine import Engine
from stream_ts.errors import Refused, StreamTsError
from stream_ts.model.model import Model
from stream_ts.serving.calls import Calls
from stream_ts.serving.client import Client
from stream_ts.serving.decider import Decider
from stream_ts.serving.encoding import checked
from stream_ts.serving.link import REMEMBERED
from stream_ts.serving.outbox import CLOSED, Receipt
from stream_ts.serving.signing import Signer
from stream_ts.serving.users import Users

log = logging.getLogger(__name__)


class Memory:
    """A `Backend` that is its own feed and outbox. Each event counts at once, by the wall clock."""

    def __init__(self, experiments: Mapping[str, Any]) -> None:
        self.closed = False
        self.models: dict[str, Model] = {}
        self.feed = self.outbox = self
        self.users = Users(lambda name: self.models.get(name), size=0)
        self._engine, self._lock = Engine(), threading.RLock()
        for name, settings in experiments.items():
            if not isinstance(settings, Mapping):
                raise Refused("bad_event", f"{name!r} needs a dict of settings, with its arms")
            raw, _ = checked({**settings, "type": "experiment", "experiment": name})
            for reject in self._apply(raw).rejects:
                raise Refused(reject.reason, reject.message)

    def put(self, experiment: str, raw: bytes) -> None:
        if self.closed:
            raise StreamTsError(CLOSED)
        outputs = self._apply(raw)
        for decision in outputs.decisions:
            self.users.hear(decision, time.time())
        for reject in outputs.rejects:
            log.warning("An event for %r was rejected: %s", experiment, reject.message)

    def put_decision(self, experiment: str, raw: bytes) -> bool:
        self.put(experiment, raw)
        return True

    ask = put_decision

    def why_missing(self, experiment: str) -> str:
        return f"there is no experiment {experiment!r}: give its settings to Client.in_memory"

    def receipt(self) -> Receipt:
        return Receipt(time.monotonic())

    def age_s(self, model: Model) -> float:
        return 0.0

    def report(self, segment: str | None = None) -> dict[str, Any]:
        with self._lock:
            self._engine.advance(_now_ms())
            return self._engine.report(segment)

    def _apply(self, raw: bytes) -> Outputs:
        with self._lock:
            outputs = self._engine.feed(Batch.of([raw], lambda _: {}, [_now_ms()]))
            if changed := self._engine.changed_models():
                self.models = self.models | {model.name: model for model in changed}
        return outputs


class InMemory(Client):
    """What `Client.in_memory` returns. Nothing is ever buffered, so there is nothing to flush."""

    dropped = undelivered = 0

    def __init__(self, experiments: Mapping[str, Any], signer: Signer | None) -> None:
        self._memory = Memory(experiments)
        Calls.__init__(self, Decider(self._memory, REMEMBERED, signer))

    def flush(self, timeout: float | None = None) -> None:
        pass

    async def aflush(self, timeout: float | None = None) -> None:
        pass

    def close(self) -> None:
        self._memory.closed = True


def _now_ms() -> int:
    return round(time.time() * 1000)
