"""The decisions lately made for ids that callers gave, so that a repeat gets the same arm."""

import threading
import time
from collections import OrderedDict
from typing import Any

from stream_ts.events.messages import Decision
from stream_ts.events.values import text
from stream_ts.model.model import Model
from stream_ts.serving.outbox import Receipt


class Recent:
    """Holds the last `size` ids. Hold `lock` from `find` until `add`."""

    def __init__(self, size: int) -> None:
        self.lock = threading.RLock()
        self._size = size
        self._entries: OrderedDict[tuple[str, str], tuple[Decision, Receipt]] = OrderedDict()

    def find(self, model: Model, id: str) -> Decision | None:
        """The decision for this id whose window is open. It opens when Kafka has the decision."""
        if (entry := self._entries.get((model.name, id))) is None:
            return None
        decision, receipt = entry
        if time.monotonic() <= receipt.time + model.settings.window_ms() / 1000:
            return decision
        del self._entries[model.name, id]
        return None

    def is_slate(self, model: Model, id: Any) -> bool:
        """Whether this id is known to have several arms. It needs no lock."""
        entry = self._entries.get((model.name, text(id))) if self._entries else None
        return entry is not None and len(entry[0].slate or ()) > 1

    def add(self, model: Model, id: str, decision: Decision, receipt: Receipt) -> None:
        self._entries[model.name, id] = decision, receipt
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)
