"""Compile, or load from the cache, all that a worker will call, before it takes on any work."""

from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.state.checkpoint import Writer, recover

_EVENTS = (
    b'{"type": "experiment", "experiment": "x", "arms": ["a", "b"]}',
    b'{"type": "request", "experiment": "x", "id": 1}',
)


def warm_up() -> None:
    shard, restored = Shard("", 0, 1), Shard("", 0, 1)
    shard.take(Records((0, 1), (0, 0), _EVENTS, 2))
    checkpoint = Writer(shard, "", ()).take()
    recover(restored, {**checkpoint.blocks, **checkpoint.head})
    restored.engine.keeper.make_room(len(restored.engine.keeper.book.buckets))
    restored.engine.advance(2**50)
    restored.engine.report()
