"""The decisions lately made for ids that callers gave, so that a repeat gets the same arm."""

import threading
import time
from collections import OrderedDict
from typing import Any

from stream_ts.events.values import text
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice
from stream_ts.serving.outbox import Receipt


class Recent:
    """Holds the last `size` ids. Hold `lock` from `find` until `add`.

    Those from before an experiment was reset or deleted are of another generation, and not found.
    """

    def __init__(self, size: int) -> None:
        self.lock = threading.RLock()
        self._size = size
        self._entries: OrderedDict[tuple[str, int, str], tuple[Choice, Receipt]] = OrderedDict()

    def find(self, model: Model, id: str) -> Choice | None:
        """The decision for this id whose window is open. It opens when Kafka has the decision."""
        if (entry := self._entries.get((model.name, model.generation, id))) is None:
            return None
        choice, receipt = entry
        if time.monotonic() <= receipt.time + model.settings.window_ms() / 1000:
            return choice
        del self._entries[model.name, model.generation, id]
        return None

    def is_slate(self, model: Model, id: Any) -> bool:
        """Whether this id is known to have several arms. It needs no lock."""
        entries = self._entries
        entry = entries.get((model.name, model.generation, text(id))) if entries else None
        return entry is not None and len(entry[0].slate or ()) > 1

    def add(self, model: Model, id: str, choice: Choice, receipt: Receipt) -> None:
        self._entries[model.name, model.generation, id] = choice, receipt
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)
