"""Compile, or load from the cache, all that a worker will call, before it takes on any work."""

from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.state.checkpoint import Writer, recover

_EVENTS = (
    b'{"type": "experiment", "experiment": "x", "arms": ["a", "b"]}',
    b'{"type": "request", "experiment": "x", "id": 1}',
    b'{"type": "forget", "experiment": "x", "user": 1}',
    b'{"type": "adjust", "experiment": "x", "id": 1, "changes": []}',
)


def warm_up() -> None:
    shard, restored = Shard("", 0, 1), Shard("", 0, 1)
    shard.take(Records(range(len(_EVENTS)), [0] * len(_EVENTS), _EVENTS, len(_EVENTS)))
    checkpoint = Writer(shard, "", ()).take()
    recover(restored, {**checkpoint.blocks, **checkpoint.head})
    restored.engine.store.make_room(len(restored.engine.store.arrays["buckets"]))
    list(restored.engine.store.changed_chunks())
    restored.engine.advance(2**50)
    restored.engine.report()
