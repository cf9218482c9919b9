"""Compile, or load from the cache, all that a worker will call, before it takes on any work."""

from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import encode
from stream_ts.events.messages import Experiment
from stream_ts.events.settings import LEARNERS
from stream_ts.state.checkpoint import Writer, recover

_EVENTS = [
    *(encode(Experiment(experiment="x", arms=["a", "b"], learner=name)) for name in LEARNERS),
    b'{"type": "request", "experiment": "x", "id": 1}',
    b'{"type": "forget", "experiment": "x", "user": 1}',
    b'{"type": "adjust", "experiment": "x", "id": 1, "changes": []}',
]


def warm_up() -> None:
    shard, restored = Shard("", 0, 1), Shard("", 0, 1)
    shard.take(Records(range(len(_EVENTS)), [0] * len(_EVENTS), _EVENTS, len(_EVENTS)))
    checkpoint, store = Writer(shard, "", ()).take(), restored.engine.store
    recover(restored, {**checkpoint.blocks, **checkpoint.head})
    store.make_room(len(store.arrays["buckets"]))
    store.fields["change_count"] = 1  # Row 0, which has not changed.
    list(store.changed_chunks())
    restored.engine.advance(2**50)
    restored.engine.report()
