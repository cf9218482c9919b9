"""Puts each decision that a log has for a request beside that request."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from stream_ts.events.messages import Decision, Experiment, Request, Reward, Rules
from stream_ts.events.values import text
from stream_ts.offline.logs.format import LoggedDecision, LoggedTick, Unreadable
from stream_ts.offline.logs.stretch import Stretch

_Key = tuple[str, str]
# The ids of the decisions that `choose_on_reward` makes start with this.
FOLLOWING = "next-"


def key_of(event: Request | Decision) -> _Key:
    return text(event.experiment), text(event.id)


def take_marked(stretch: Stretch) -> Stretch:
    """Take ticks, rules, and decisions that are marked as answers, out of a stretch's events."""
    events, answers, lines = stretch.events, stretch.answers, stretch.lines.tolist()
    wanted = bytearray(b"\1") * len(events)
    before: Any = None
    for index, event in enumerate(events):
        kind = type(event)
        if kind is LoggedDecision and event.answer:
            wanted[index] = 0
            if (
                type(before) is Request
                and before.id == event.id
                and before.experiment == event.experiment
            ) or _answers(event, before):
                answers[index - 1], event.line = event, lines[index]
            else:
                stretch.strays[lines[index]] = event
        elif kind is LoggedTick:
            wanted[index] = 0
            latest = stretch.ticks.get(event.partition, 0)
            stretch.ticks[event.partition] = max(latest, int(stretch.times[index]))
        elif kind is Rules:
            wanted[index] = 0
        elif kind is Unreadable:
            events[index] = event.refusal()
        before = event
    if 0 in wanted:
        stretch.raws = list(compress(stretch.raws, wanted))
        stretch.events = list(compress(events, wanted))
        stretch.answers = list(compress(answers, wanted))
        mask = np.frombuffer(wanted, bool)
        stretch.lines, stretch.times = stretch.lines[mask], stretch.times[mask]
    return stretch


def _answers(decision: Decision, event: object) -> bool:
    """Whether a decision can be the one that an event caused."""
    if isinstance(event, Reward):
        experiment, id = key_of(decision)
        return experiment == text(event.experiment) and id.startswith(FOLLOWING)
    return isinstance(event, Request) and key_of(event) == key_of(decision)


class Pairer:
    """Pairs unmarked decisions with requests up to a window before, in a log in time order.

    A stretch is held back while it has a request whose decision may yet come.
    """

    def __init__(self) -> None:
        self._windows: dict[str, int] = {}
        self._following: set[str] = set()
        self._asked: dict[_Key, tuple[Stretch, int]] = {}
        self._before: tuple[Stretch, int] | None = None

    def pair(self, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        held: deque[tuple[Stretch, list[bool], list[_Key]]] = deque()
        now = 0
        for stretch in stretches:
            held.append((stretch, *self._scan(stretch)))
            now = stretch.times.max(initial=now)
            while len(held) > 1 and self._is_settled(held[0][0], held[0][2], now):
                oldest, wanted, _ = held.popleft()
                yield oldest.keep(np.array(wanted, bool))
        for oldest, wanted, _ in held:
            yield oldest.keep(np.array(wanted, bool))

    def _scan(self, stretch: Stretch) -> tuple[list[bool], list[_Key]]:
        """Which events are no answers, and the keys of the requests."""
        wanted, keys = [True] * len(stretch.events), []
        times, lines = stretch.times.tolist(), stretch.lines.tolist()
        for index, event in enumerate(stretch.events):
            kind = type(event)
            if kind is Request and not stretch.answers[index]:
                keys.append(key := key_of(event))
                if key not in self._asked or not self._is_open(key, times[index]):
                    self._asked[key] = stretch, index
            elif kind is LoggedDecision and (cause := self._cause(event, times[index])):
                cause[0].answers[cause[1]], event.line = event, lines[index]
                wanted[index] = False
                stretch.paired += 1
            elif kind is Experiment:
                self._windows[name := text(event.experiment)] = event.window_ms()
                (self._following.add if event.choose_on_reward else self._following.discard)(name)
            self._before = stretch, index
        return wanted, keys

    def _cause(self, decision: Decision, time: int) -> tuple[Stretch, int] | None:
        if (key := key_of(decision)) in self._asked and self._is_open(key, time):
            return self._asked.pop(key)
        if key[0] in self._following and self._before:
            stretch, index = self._before
            if isinstance(event := stretch.events[index], Reward) and _answers(decision, event):
                return self._before
        return None

    def _is_open(self, key: _Key, now: int) -> bool:
        stretch, index = self._asked[key]
        return bool(now - stretch.times[index] < self._windows.get(key[0], 0))

    def _is_settled(self, stretch: Stretch, keys: list[_Key], now: int) -> bool:
        """Forget those of a stretch's requests that need wait no longer. True if all are gone."""
        while keys:
            if (asked := self._asked.get(keys[-1])) and asked[0] is stretch:
                if self._is_open(keys[-1], now):
                    return False
                del self._asked[keys[-1]]
            keys.pop()
        return True
