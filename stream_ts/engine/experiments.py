"""The lives of an engine's experiments: creation, changes of settings, reset and deletion."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from stream_ts import limits
from stream_ts.arrays import address_of, grown
from stream_ts.engine import configuring
from stream_ts.engine.entry import Entry, Profile
from stream_ts.engine.layout import PLACE
from stream_ts.errors import Refused
from stream_ts.events.messages import NO_REVISION, Delete, Experiment, Reset
from stream_ts.events.settings import Settings
from stream_ts.events.values import Name, text
from stream_ts.join.layout import JOIN
from stream_ts.join.store import Store
from stream_ts.learners.bandit import Bandit
from stream_ts.learners.contract import learner_named
from stream_ts.model import changes

_NUMBERS = 2**16
_STORED_JOIN = ["clock", "period", "waiting", "visits"]


class Experiments:
    """An experiment's number is used again once it is deleted and its open rows are gone."""

    def __init__(self, store: Store, rules: int) -> None:
        self.rules = rules
        self.entries: dict[str, Entry] = {}
        self.numbered: list[Entry | None] = []
        self.places = np.zeros(16, PLACE)
        self.removed: set[str] = set()
        self._store = store
        self._freed: list[int] = []

    def find(self, name: Name) -> Entry:
        if (entry := self.entries.get(text(name))) is None:
            raise Refused(
                "unknown_experiment",
                f"there is no experiment {text(name)!r}: create it first, with `stream-ts apply` "
                'or an "experiment" event',
            )
        return entry

    def touch(self, entry: Entry) -> None:
        """Have the next models and the next checkpoint include an experiment."""
        self.places[entry.number] = address_of(entry.bandit.record), True, True

    def is_repeat(self, event: Experiment | Reset | Delete) -> bool:
        """Whether an event has been applied already. Raises if it rests on another revision."""
        entry = self.entries.get(text(event.experiment))
        if (
            entry
            and event.id is not None
            and any(one.id == text(event.id) for one in entry.profile.changes)
        ):
            return True
        revision = entry.profile.revision if entry else NO_REVISION
        if event.if_revision is not None and text(event.if_revision) != revision:
            raise Refused(
                "conflict",
                f"experiment {text(event.experiment)!r} is at revision {revision}, not "
                f"{text(event.if_revision)}: someone else has changed it, so read it again",
            )
        return False

    def configure(self, event: Experiment, time: int) -> Entry:
        """Create an experiment or replace its settings. Settings that come late only add arms."""
        name = text(event.experiment)
        settings = Settings(
            **{field: getattr(event, field) for field in Settings.__struct_fields__}
        )
        entry = self.entries.get(name)
        configuring.check_fits(entry, settings, self.rules)
        self._store.queue(settings.window_ms())
        if entry is None:
            if len(self.entries) >= limits.EXPERIMENTS:
                raise Refused(
                    "too_many_experiments",
                    f"a partition holds at most {limits.EXPERIMENTS} experiments: delete some, "
                    "or use segments",
                )
            entry = self._create(name, settings, time, time)
            _log(entry, event, "create", None)
            return entry
        before, is_late = (
            entry.settings,
            time < entry.profile.settings_time and not event.if_revision,
        )
        time = time if is_late else max(time, entry.profile.settings_time)
        self._update(entry, settings, time, is_late)
        if not is_late and settings != before:
            _log(entry, event, "update", before)
        return entry

    def reset(self, event: Reset, time: int) -> Entry:
        old = self.find(event.experiment).profile
        self.delete(old.name)
        entry = self._create(old.name, old.settings, time, max(time, old.generation + 1))
        profile = entry.profile
        profile.changes, profile.revision, profile.issued = old.changes, old.revision, old.issued
        _log(entry, event, "reset", old.settings)
        return entry

    def delete(self, name: Name) -> None:
        entry = self.entries.pop(self.find(name).name)
        self.numbered[entry.number], self.places[entry.number] = None, (0, False, True)
        self.removed.add(entry.name)
        self._freed.append(entry.number)
        self._store.delete(entry.number)

    def upgrade(self, rules: int) -> None:
        """Move every experiment to these rules, and to the learner that it has under them."""
        self.rules = rules
        for entry in self.entries.values():
            entry.bandit.catch_up(
                int(entry.bandit.fields["clock"]), range(len(entry.segment_names))
            )
            # 0.2.0 stored neither, so a log that is read again must not have them either.
            entry.profile.revision, entry.profile.changes = "0", []
            self._settle(entry, restarts=False)

    def buffers(self, entry: Entry) -> list[Any]:
        """All that is stored of an experiment, but for its open rows."""
        return [self._store.arrays["joins"][entry.number].tobytes(), *entry.buffers()]

    def load(self, buffers: Sequence[Any], number: int | None = None) -> Entry:
        """Take in an experiment that `buffers` gave, under its old number or a new one."""
        profile = msgspec.json.decode(buffers[1], type=Profile)
        bandit = Bandit(learner_named(profile.learner[0]))
        is_current = profile.learner[1] == bandit.learner.version
        bandit.load(buffers[2:], is_current)
        profile.learner = bandit.learner.name, bandit.learner.version
        entry = self.add(profile, bandit, number)
        for field in _STORED_JOIN:
            self._store.join(entry.number)[field] = np.frombuffer(buffers[0], JOIN)[0][field]
        self._settle(entry, restarts=not is_current)
        return entry

    def reserve(self, count: int) -> None:
        """Count the numbers below this that have no experiment as those of deleted ones."""
        self._extend(count)
        self._freed = [number for number, entry in enumerate(self.numbered) if entry is None]
        for number in self._freed:
            self._store.join(number)["deleted"] = True

    def add(self, profile: Profile, bandit: Bandit, number: int | None = None) -> Entry:
        number = self._free_number() if number is None else number
        self._extend(number + 1)
        entry = self.numbered[number] = self.entries[profile.name] = Entry(number, profile, bandit)
        join = self._store.join(number)
        for field in ("deleted", *_STORED_JOIN):
            join[field] = 0
        self.removed.discard(profile.name)
        self.touch(entry)
        return entry

    def _extend(self, count: int) -> None:
        self.numbered += [None] * (count - len(self.numbered))
        self.places = grown(self.places, count)

    def _free_number(self) -> int:
        if len(self.numbered) >= _NUMBERS and self._store.join(self._freed[0])["rows"]:
            self._store.compact()
        if self._freed and not self._store.join(self._freed[0])["rows"]:
            return self._freed.pop(0)
        return len(self.numbered)

    def _create(self, name: str, settings: Settings, time: int, generation: int) -> Entry:
        learner = configuring.learner_for(settings, self.rules)
        profile = Profile(name, settings, (learner.name, learner.version), generation)
        entry = self.add(profile, Bandit(learner))
        configuring.add_arms(entry, self._store, settings, settings, time, self.rules)
        entry.bandit.catch_up(time, [0])
        configuring.apply_settings(entry, settings, time)
        self._settle(entry, restarts=True)
        return entry

    def _update(self, entry: Entry, settings: Settings, time: int, is_late: bool) -> None:
        entry.bandit.catch_up(time, range(len(entry.segment_names)))
        before, live = list(entry.arms), entry.settings if is_late else settings
        configuring.add_arms(entry, self._store, settings, live, time, self.rules)
        priors = entry.cells()["prior"].copy()
        if not is_late:
            configuring.apply_settings(entry, settings, time)
        kept = [entry.arms[arm] for arm in before if arm in entry.arms]
        self._settle(entry, restarts=bool((entry.cells()["prior"] != priors)[kept].any()))

    def _settle(self, entry: Entry, restarts: bool) -> None:
        """Have the join and the learner follow the settings."""
        learner = configuring.learner_for(entry.profile.settings, self.rules)
        if is_other := learner is not entry.bandit.learner:
            entry.bandit.use(learner)
            entry.profile.learner = learner.name, learner.version
        entry.link()
        self._store.configure(entry.number, entry.settings)
        if restarts or is_other:
            entry.bandit.start()
        self.touch(entry)


def _log(entry: Entry, event: Experiment | Reset, kind: str, before: Settings | None) -> None:
    profile = entry.profile
    author, id = (None if name is None else text(name) for name in (event.author, event.id))
    time = profile.settings_time / 1000
    change = changes.SettingsChange(
        time, kind, author, id, *changes.differences(before, entry.settings)
    )
    profile.changes = [*profile.changes, change][-changes.KEPT :]
    profile.revision = xxh3_64_hexdigest(msgspec.json.encode([profile.revision, change]))
    entry.encoded = None
