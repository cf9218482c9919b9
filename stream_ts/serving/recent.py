"""The decisions lately made for ids that callers gave, so that a repeat gets the same arm."""

import threading
import time
from collections import OrderedDict
from typing import Any

from stream_ts.events.values import text
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice
from stream_ts.serving.outbox import Receipt

# An experiment's name and generation, and an id.
Key = tuple[str, int, str]


class Recent:
    """Holds the last `size` ids. Hold `lock` from `find` until `add`.

    Those from before an experiment was reset or deleted are of another generation, and not found.
    """

    def __init__(self, size: int) -> None:
        self.lock = threading.RLock()
        self._size = size
        self.entries: OrderedDict[Key, tuple[Choice, Receipt]] = OrderedDict()

    def find(self, key: Key, model: Model) -> Choice | None:
        """The decision of an entry, if its window is open. It opens when Kafka has the decision."""
        choice, receipt = self.entries[key]
        if time.monotonic() <= receipt.time + model.settings.window_ms() / 1000:
            return choice
        del self.entries[key]
        return None

    def is_slate(self, model: Model, id: Any) -> bool:
        """Whether this id is known to have several arms. It needs no lock."""
        entry = self.entries.get((model.name, model.generation, text(id)))
        return entry is not None and len(entry[0].slate or ()) > 1

    def add(self, key: Key, choice: Choice, receipt: Receipt) -> None:
        entries = self.entries
        entries[key] = choice, receipt
        if len(entries) > self._size:
            entries.popitem(False)
