"""The records of the models and progress topics. Each is JSON with a `version`."""

import cramjam
import msgspec

from stream_ts.engine import watermark
from stream_ts.engine.watermark import Progress
from stream_ts.events.stored import read_stored
from stream_ts.model.model import Model

VERSION = 1
_PACKED = ("packed_counts", "packed_evidence", "packed_posteriors")


class Partition(msgspec.Struct):
    """A partition's ledger at its last checkpoint. It follows that checkpoint's models."""

    partition: int
    position: int
    watermark: int
    ledger: dict[str, int]


class Published(msgspec.Struct, omit_defaults=True):
    """A record of the models topic: a model keyed by its name, or a partition with an empty key."""

    version: int
    model: Model | None = None
    partition: Partition | None = None


def decode_progress(topic: str, raw: bytes) -> Progress:
    return read_stored(f"a record of {topic}", raw, Progress, watermark.VERSION)


def encode_models(models: list[Model], partition: Partition) -> dict[bytes, bytes]:
    """The records that publish a checkpoint, by key."""
    records = {}
    for model in models:
        packed = {name: bytes(cramjam.lz4.compress_block(getattr(model, name))) for name in _PACKED}
        smaller = msgspec.structs.replace(model, **packed)
        records[model.name.encode()] = msgspec.json.encode(Published(VERSION, model=smaller))
    return records | {b"": msgspec.json.encode(Published(VERSION, partition=partition))}


def decode_published(topic: str, raw: bytes) -> Published:
    published = read_stored(f"a record of {topic}", raw, Published, VERSION)
    if model := published.model:
        for name in _PACKED:
            setattr(model, name, bytes(cramjam.lz4.decompress_block(getattr(model, name))))
    return published
