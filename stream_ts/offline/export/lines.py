"""Spells records as the lines of an export. A sender's own bytes are kept where they can be."""

from contextlib import suppress

import msgspec

from stream_ts.engine.batch import Batch
from stream_ts.errors import Refused
from stream_ts.events import codec
from stream_ts.events.messages import Experiment
from stream_ts.events.settings import Arm
from stream_ts.model.model import Model
from stream_ts.offline.logs.format import LoggedTick, Unreadable, one_line

_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_SINCE_RULES_2 = ("learner", "sticky", "goals", "winner")


def stamped(raw: bytes, time: int, marks: bytes = b"") -> bytes:
    """A JSON object on one line, with this `ts`, and with no `answer` of its sender's."""
    if b'"ts"' in raw or b'"answer"' in raw or b"\\u00" in raw:
        with suppress(UnicodeError):  # Of two fields with one name, the later counts.
            fields = _fields(raw).items()
            raw = codec.encode({key: value for key, value in fields if key not in ("ts", "answer")})
    return b'%s%s,"ts":%.3f}' % (one_line(raw)[:-1], marks, time / 1000)


def answer_line(raw: bytes, time: int, is_adopted: bool = False) -> bytes:
    return stamped(raw, time, b',"answer":true' + b',"stream_ts:adopted":true' * is_adopted)


def event_line(batch: Batch, index: int, time: int) -> bytes:
    event, raw = batch.events[index], batch.raws[index]
    if isinstance(event, Refused):
        letter = msgspec.structs.asdict(codec.reject(event, batch.origin(index), raw))
        return codec.encode(Unreadable(**letter, ts=time / 1000))
    return stamped(raw or b"", time)


def tick_line(time: int, partition: int | None = None) -> bytes:
    return codec.encode(LoggedTick(time / 1000, partition))


def settings_lines(model: Model, time: int, rules: int) -> list[bytes]:
    """Events that give an experiment a model's settings, and every arm that it has had."""
    settings, own = msgspec.structs.asdict(model.settings), model.settings.arm_map()
    if rules == 1:
        settings = {name: value for name, value in settings.items() if name not in _SINCE_RULES_2}
        settings["arms"] = {
            name: Arm(arm.prior, arm.value, arm.paused) for name, arm in own.items()
        }
    events = [Experiment(experiment=model.name, **settings)]
    if (arms := list(filter(None, model.arms))) != list(own):
        events.insert(0, Experiment(experiment=model.name, arms=[*arms]))
    return [stamped(codec.encode(event), time) for event in events]
