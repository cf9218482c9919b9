"""The records of the models and progress topics. Each is JSON with a `version`.

A model is published as a run of numbered parts: a base, which is the whole model, and then one
difference after another. A base or a difference that is too long for a record takes several parts.

The last part of a base has the experiment's name for its key, so compaction drops the base before
only once this one is whole. A tombstone there says that the experiment is deleted. The other parts'
keys add a bank and the part's number. A new run takes a bank that the run before it does not use.
"""

import cramjam
import msgspec
import numpy as np

from stream_ts.arrays import NEVER
from stream_ts.engine import watermark
from stream_ts.engine.watermark import Progress
from stream_ts.events.stored import read_stored
from stream_ts.model.model import Model

VERSION = 2
PARTITION_KEY = b""
_END_OF_NAME = b"\xff"  # No UTF-8 text has this byte.
_COMPRESSED_IN_VERSION_1 = ("packed_counts", "packed_evidence", "packed_posteriors")
_POSTERIOR_FIELDS_IN_VERSION_1 = 5


class Partition(msgspec.Struct):
    """A partition's ledger at its last checkpoint. It follows that checkpoint's models.

    Offsets below `rules_from` were counted under rules 1.
    """

    partition: int
    position: int
    watermark: int
    ledger: dict[str, int]
    rules_from: int = 0


class Part(msgspec.Struct, array_like=True):
    """`run` is a random name. With `more`, the next part's data goes on from this one's."""

    run: str
    number: int
    more: bool
    data: bytes


class Published(msgspec.Struct, omit_defaults=True):
    """A record of the models topic. In version 1, each model was whole in one record."""

    version: int
    part: Part | None = None
    partition: Partition | None = None
    model: Model | None = None


def part_key(name: bytes, bank: int, number: int) -> bytes:
    return b"%s%s%d.%d" % (name, _END_OF_NAME, bank, number)


def name_in(key: bytes) -> bytes:
    return key.partition(_END_OF_NAME)[0]


def is_in_bank(key: bytes, bank: int) -> bool:
    return key.partition(_END_OF_NAME)[2].startswith(b"%d." % bank)


def decode_progress(topic: str, raw: bytes) -> Progress:
    return read_stored(f"a record of {topic}", raw, Progress, watermark.VERSION)


def decode_published(topic: str, raw: bytes) -> Published:
    published = read_stored(f"a record of {topic}", raw, Published, VERSION)
    if model := published.model:
        model.settings.learner = "textbook"
        for name in _COMPRESSED_IN_VERSION_1:
            setattr(model, name, bytes(cramjam.lz4.decompress_block(getattr(model, name))))
        model.packed_posteriors = _with_hope(model.packed_posteriors)
    if published.version == 1 and published.partition:
        published.partition.rules_from = NEVER
    return published


def _with_hope(packed: bytes) -> bytes:
    """Version 1's posteriors lack the last field."""
    first = np.frombuffer(packed, "<f8").reshape(-1, _POSTERIOR_FIELDS_IN_VERSION_1)
    return np.pad(first, ((0, 0), (0, 1)), constant_values=1).tobytes()
