"""The record, in `up`'s data folder, of the settings that it last applied from a file.

It is JSON Lines: a header with the format's version, then an `experiment` event for each.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stream_ts.events.codec import UNREADABLE, decode_all, encode
from stream_ts.events.messages import Experiment
from stream_ts.events.stored import read_stored

VERSION = 1


class Applied:
    """Lets a restart apply only what was edited, and so undo no change made in another way."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_new = not path.exists()
        lines = [] if self.is_new else path.read_bytes().split(b"\n")
        with suppress(IndexError, *UNREADABLE):  # A record without a header is of version 1 too.
            read_stored(str(path), lines[0], dict, VERSION)
        self._last = {
            event.experiment: event for event in decode_all(lines) if isinstance(event, Experiment)
        }

    def edited(self, experiments: Iterable[Experiment]) -> list[Experiment]:
        """Those that are new, or differ from what was last applied."""
        return [one for one in experiments if self._last.get(one.experiment) != one]

    def add(self, experiments: Iterable[Experiment]) -> None:
        """Record these as applied. A crash leaves the old record or the new one."""
        self._last |= {one.experiment: one for one in experiments}
        draft = self._path.with_suffix(".new")
        draft.write_bytes(b"\n".join(map(encode, [{"version": VERSION}, *self._last.values()])))
        draft.replace(self._path)
