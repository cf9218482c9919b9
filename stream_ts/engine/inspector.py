"""Looks at a sample of events for fields that seem misspelled, and notes them for the report."""

import logging
from collections.abc import Sequence
from typing import Any

from stream_ts.engine.batch import Batch
from stream_ts.engine.experiments import Experiments
from stream_ts.events.near_misses import near_misses
from stream_ts.events.values import text

log = logging.getLogger(__name__)

# It looks at every one of the first events after a start or a change of settings, then at some.
_FIRST, _EVERY = 200, 61
_MOST_FIELDS, _HOUR_MS = 10, 3_600_000


class Inspector:
    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self.eager, self.skip = _FIRST, 0

    def restart(self) -> None:
        self.eager, self.skip = _FIRST, 0

    def inspect(
        self, batch: Batch, times: Sequence[int], start: int, end: int, doubted: list[int]
    ) -> None:
        """Events that have been applied. `doubted` count from `start`, and are all looked at."""
        for at in doubted:
            self._inspect(batch.events[start + at], batch.raws[start + at], times[start + at])
        index = start + self.skip
        while index < end:
            self._inspect(batch.events[index], batch.raws[index], times[index])
            self.eager = max(0, self.eager - 1)
            index += 1 if self.eager else _EVERY
        self.skip = index - end

    def _inspect(self, event: Any, raw: bytes | None, time: int) -> None:
        entry = self._experiments.entries.get(text(getattr(event, "experiment", "")))
        if not (entry and raw):
            return
        profile, now = entry.profile, int(entry.bandit.fields["clock"])
        is_amount = entry.settings.reward == "amount"
        for field, meant in near_misses(type(event), raw, time > 0, is_amount).items():
            if field not in profile.near_misses:
                log.warning("%r: the field %r is ignored. Is %r meant?", entry.name, field, meant)
            elif profile.near_misses[field][1] // _HOUR_MS == now // _HOUR_MS:
                continue
            kept = list(profile.near_misses.items())[1 - _MOST_FIELDS :]
            profile.near_misses, entry.encoded = dict(kept) | {field: (meant, now)}, None
