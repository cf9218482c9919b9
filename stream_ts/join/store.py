"""Owns the join's arrays: makes room in them, and copies rows out and back."""

from collections.abc import Iterator

import numpy as np

from stream_ts import limits
from stream_ts.arrays import NEVER, NONE, address_of, grown
from stream_ts.compiled import Array, Record, kernel
from stream_ts.errors import Refused
from stream_ts.events.settings import Settings
from stream_ts.join import layout
from stream_ts.join.layout import MOST_ROWS, MOST_TRIALS, SPENT
from stream_ts.join.saving import Saved, copy_changed, copy_queue, put_back, refile
from stream_ts.trial import REWARDS, TRIAL, TRIALS

# A chunk fits in a Kafka record of 1 MB, and holds the longest note.
CHUNK_ROWS, _CHUNK_WORDS = 16_384, 96 * 1024
# One event makes or moves fewer notes than this, and none that it does not bring is longer than
# twice the longest so far, or than a full list of payments.
_NOTES_AN_EVENT, _PAYMENTS_WORDS = 256, 1024


@kernel
def has_room(store: Record, words: int) -> bool:
    """For one more event, which brings this many words."""
    longest = max(2 * store.longest_note, 2 * words + _PAYMENTS_WORDS)
    return bool(
        store.open_rows + MOST_ROWS <= min(store.rows[1], store.buckets[1])
        and store.note_words + _NOTES_AN_EVENT * longest <= store.notes[1]
        and store.trial_count + MOST_TRIALS <= store.trials[1]
    )


class Store:
    """`record` is an array of the one STORE record that kernels get, and `fields` is that."""

    def __init__(self, recording: bool = False) -> None:
        self.record = np.zeros(1, layout.STORE)
        self.fields = self.record[0]
        self.fields["recording"] = recording
        self.arrays: dict[str, Array] = {}
        self._queues: dict[int, int] = {}
        self._put("queues", np.zeros(0, layout.QUEUE))
        self._put("joins", np.zeros(0, layout.JOIN))
        self._put("trials", np.zeros(MOST_TRIALS * (8 if recording else 2), TRIAL))
        self._empty()

    def _empty(self) -> None:
        fields, queues = self.fields, self.arrays["queues"]
        fields["due"], fields["free_row"], fields["free_notes"] = NEVER, NONE, NONE
        for count in ("open_rows", "touched_rows", "change_count", "note_words", "longest_note"):
            fields[count] = 0
        queues["opened"] = queues["closed"] = self.arrays["joins"]["rows"] = 0
        queues["head"] = queues["tail"] = queues["unsaved"] = NONE
        self._put("rows", np.zeros(1024, layout.ROW))
        self._put("buckets", np.full(1024, NONE, np.int32))
        self._put("changes", np.zeros(1024, np.int32))
        self._put("note_places", np.zeros(1024, np.uint32))
        self._put("notes", np.zeros(0, np.uint64))

    def _put(self, name: str, array: Array) -> None:
        self.arrays[name], self.fields[name] = array, (address_of(array), len(array))

    def _grow(self, name: str, length: int, used: int | None = None) -> None:
        if length > len(self.arrays[name]):
            self._put(name, grown(self.arrays[name], length, used))

    def queue(self, window: int) -> int:
        """The number of the queue for a length of window. It is made on first use."""
        if (number := self._queues.get(window)) is None:
            if len(self._queues) >= limits.WINDOW_LENGTHS:
                raise Refused(
                    "too_many_windows",
                    f"a partition allows {limits.WINDOW_LENGTHS} different lengths of window: "
                    "use one that another experiment has",
                )
            number = self._queues[window] = len(self._queues)
            added = np.array([(window, 0, 0, NONE, NONE, NONE)], layout.QUEUE)
            self._put("queues", np.concatenate([self.arrays["queues"], added], dtype=layout.QUEUE))
        return number

    def join(self, experiment: int) -> Record:
        self._grow("joins", experiment + 1)
        return self.arrays["joins"][experiment]

    def configure(self, experiment: int, settings: Settings) -> None:
        join = self.join(experiment)
        join["queue"], join["sticky"] = self.queue(settings.window_ms()), settings.sticky
        join["trial"], join["reward"] = TRIALS[settings.trial], REWARDS[settings.reward]
        join["concluded"] = settings.winner is not None

    def make_room(self, rows: int = 0, words: int = 0, saved_words: int = 0) -> None:
        """For this many more rows and their notes, and then one event that brings `words`."""
        fields = self.fields
        used, needed = int(fields["note_words"]), int(fields["open_rows"]) + rows + MOST_ROWS
        longest = max(2 * int(fields["longest_note"]), 2 * words + _PAYMENTS_WORDS)
        self._grow("notes", used + 2 * saved_words + _NOTES_AN_EVENT * longest, used)
        self._grow("rows", needed, int(fields["touched_rows"]))
        length = len(self.arrays["rows"])
        self._grow("changes", length, int(fields["change_count"]))
        self._grow("note_places", length, None if used else 0)
        if needed > len(self.arrays["buckets"]):
            self._put("buckets", np.full(1 << needed.bit_length(), NONE, np.int32))
            refile(self.record)

    def put_back(self, saved: Saved, closed: int = 0) -> None:
        """Reopen saved rows, but for the first `closed`. Their queues and joins must be there."""
        self.make_room(len(saved.rows), saved_words=len(saved.notes))
        put_back(self.record, *saved, closed)

    def changed_chunks(self) -> Iterator[Saved]:
        """The saved rows that have changed since."""
        while self.fields["change_count"]:
            rows, notes = _buffers()
            count, words = copy_changed(self.record, rows, notes)
            yield Saved(rows[:count], notes[:words])

    def unsaved_chunks(self, number: int) -> Iterator[Saved]:
        """A queue's rows that are in no checkpoint yet. From now on they count as saved."""
        queue = self.arrays["queues"][number]
        first, queue["unsaved"] = int(queue["unsaved"]), NONE
        return self._chunks(first, saves=True)

    def all_chunks(self) -> Iterator[Saved]:
        """Every row that still matters, queue by queue."""
        for first in self.arrays["queues"]["head"].tolist():
            for saved in self._chunks(first, saves=False):
                yield saved.only(saved.rows["flags"] & SPENT == 0)

    def _chunks(self, at: int, saves: bool) -> Iterator[Saved]:
        while at != NONE:
            rows, notes = _buffers()
            count, words, at = copy_queue(self.record, at, saves, rows, notes)
            yield Saved(rows[:count], notes[:words])

    def forget_saved(self) -> None:
        """Make every row count as unsaved."""
        queues, rows = self.arrays["queues"], self.arrays["rows"][: self.fields["touched_rows"]]
        queues["unsaved"] = queues["head"]
        rows["flags"] &= ~np.uint16(layout.SAVED | layout.CHANGED)
        self.fields["change_count"] = 0

    def compact(self) -> None:
        """Drop spent rows and those of deleted experiments, and give their memory back."""
        chunks, deleted = list(self.all_chunks())[::-1], self.arrays["joins"]["deleted"]
        self._empty()
        while chunks:
            saved = chunks.pop()
            dropped = deleted[saved.rows["experiment"]]
            kinds = saved.rows["kind"][dropped]
            waiting = np.isin(kinds, (layout.EARLY_REWARD, layout.EARLY_IMPRESSION)).sum()
            self.fields["ledger"][[layout.WAITING, layout.UNMATCHED]] += (-waiting, waiting)
            self.put_back(saved.only(~dropped))
        self.fields["rewrite"] = True

    def delete(self, experiment: int) -> None:
        """Its rows count for nothing from now on. They go at once if they are a fair share."""
        joins = self.arrays["joins"]
        joins[experiment]["deleted"] = True
        if 8 * joins["rows"][joins["deleted"]].sum() > self.fields["open_rows"]:
            self.compact()

    def renumber(self, experiment: int, field: str, numbers: Array) -> None:
        """Give open decisions' arms or segments new numbers. With NONE they count for nothing."""
        if not self.arrays["joins"][experiment]["rows"]:
            return
        rows = self.arrays["rows"][: self.fields["touched_rows"]]
        own = np.flatnonzero((rows["experiment"] == experiment) & (rows["kind"] == layout.DECISION))
        own = own[rows["flags"][own] & SPENT == 0]
        own = own[numbers[rows[field][own]] != rows[field][own]]
        new = numbers[rows[field][own]]
        rows["flags"][own[new == NONE]] |= layout.UNCOUNTED
        rows[field][own] = np.maximum(new, 0) if field == "segment" else rows[field][own]
        self.fields["rewrite"] |= len(own) > 0


def _buffers() -> tuple[Array, Array]:
    return np.empty(CHUNK_ROWS, layout.ROW), np.empty(_CHUNK_WORDS, np.uint64)
