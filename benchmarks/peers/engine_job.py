"""Times `Engine`, of whichever release is on the path. Takes a file of [setup, events] as JSON."""

import gc
import json
import sys
import time
from pathlib import Path

from stream_ts import Engine

_TRIES = 3
setup, events = json.loads(Path(sys.argv[1]).read_text())


def rate(per_call: int, count: int) -> float:
    engine = Engine()
    engine.process(setup)
    gc.freeze()  # Otherwise the collector's walks over the prepared events would be timed.
    start = time.process_time()
    for first in range(0, count, per_call):
        engine.process(events[first : first + per_call])
    seconds, ledger = time.process_time() - start, engine.ledger()
    assert not ledger["rejected"] and ledger["applied"] > 0.99 * ledger["read"], ledger
    return count / seconds


Engine().process([*setup[:1], *events[:100]])  # Loads the compiled code.
sizes = (1, len(events) // 10), (10_000, len(events))
print(json.dumps([max(rate(*size) for _ in range(_TRIES)) for size in sizes]))
