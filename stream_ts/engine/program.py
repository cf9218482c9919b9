"""Check traffic events against their experiments and write them as operations for `machine.py`."""

import struct

from xxhash import xxh3_64_intdigest

from stream_ts.arrays import NONE
from stream_ts.choice.offer import hash_of_id, hash_of_user, offered_names, write_offer
from stream_ts.engine import layout
from stream_ts.engine.configuring import check_first_limits
from stream_ts.engine.entry import Entry
from stream_ts.engine.folding import most_segments
from stream_ts.engine.layout import Operation, pack
from stream_ts.errors import Refused
from stream_ts.events.checks import adds_up, other_goal, reward_value
from stream_ts.events.messages import RULES, Decision, Impression, Proposal, Request, Reward
from stream_ts.events.values import Id, Name, text
from stream_ts.join.layout import COMPARED, HOLDOUT, SLATE

pack_slot = struct.Struct("<qd").pack
_SKIP = pack(Operation())


class Program:
    """An operation for each of a run of events. An event that is refused adds nothing."""

    def __init__(self) -> None:
        self.operations: list[bytes] = []
        self.ids: list[str] = []
        self.operands: list[bytes] = []
        # By operation: the requests whose decisions repeat some of their fields, and the ids of
        # the decisions that follow rewards.
        self.echoed: dict[int, Request] = {}
        self.next_ids: dict[int, str] = {}
        # The amounts that are 1, as they are when `value` is misspelled.
        self.doubted: list[int] = []

    def clear(self) -> None:
        for column in (self.operations, self.ids, self.operands, self.echoed, self.next_ids):
            column.clear()
        self.doubted.clear()

    def skip(self) -> None:
        self.operations.append(_SKIP)
        self.ids.append("")

    def request(self, entry: Entry, event: Request, logged: Decision | None, rules: int) -> None:
        operation = Operation(kind=layout.REQUEST, count=event.count or 0)
        operands = _write_asked(operation, entry, event)
        if choice := event.proposal or logged:
            operands += _write_given(operation, entry, choice, event)
        if proposal := event.proposal:
            operation.proposed, operation.shown = True, proposal.shown
        _set_segment(operation, entry, event.segment, rules)
        if operation.has_user or event.features or event.candidates or proposal:
            self.echoed[len(self.ids)] = event
        self._add(operation, entry, event.id, operands)

    def decision(self, entry: Entry, event: Decision, rules: int) -> None:
        operation = Operation(kind=layout.RECORD)
        operands = _write_asked(operation, entry, event)
        operands += _write_given(operation, entry, event, event)
        _set_segment(operation, entry, event.segment, rules)
        self._add(operation, entry, event.id, operands)

    def impression(self, entry: Entry, event: Impression) -> None:
        arm = NONE if event.arm is None else entry.arm(event.arm)
        self._add(Operation(kind=layout.IMPRESSION, arm=arm), entry, event.id, b"")

    def reward(self, entry: Entry, event: Reward, rules: int) -> None:
        settings = entry.settings
        self._doubt(entry, event)
        operation = Operation(kind=layout.REWARD, value=reward_value(settings, event, rules))
        operation.arm = NONE if event.arm is None else entry.arm(event.arm)
        if goal := other_goal(settings, event):
            operation.goal = entry.profile.goals.index(goal) + 1
        if event.id is None and event.user is not None:
            operation.kind = layout.USER_REWARD
            _set_user(operation, event.user)
        operation.adds = adds_up(settings, event, rules)
        if event.reward_id is not None:
            tag = xxh3_64_intdigest(text(event.reward_id).encode(), operation.goal + 1)
            operation.receipt, operation.tag = float(tag >> 11 | 1), tag if operation.adds else 0
        elif operation.adds:
            operation.tag = xxh3_64_intdigest(struct.pack("d", operation.value))
        self._add(operation, entry, event.id, b"")

    def outcome(
        self, entry: Entry, event: Reward, rules: int, next_id: str | None, logged: Decision | None
    ) -> None:
        """A reward that is a try by itself. With `next_id`, a choice follows if it counts."""
        self._doubt(entry, event)
        value, id = reward_value(entry.settings, event, rules), event.id
        id = event.reward_id if id is None else id
        operation = Operation(kind=layout.OUTCOME, value=value, has_id=id is not None)
        operation.arm, operands = entry.arm(event.arm or 0), b""
        if next_id:
            operation.kind = layout.OUTCOME_THEN_REQUEST
            operation.next_key, operation.next_check = hash_of_id(next_id)
            operands = _write_given(operation, entry, logged, logged) if logged else b""
        _set_segment(operation, entry, event.segment, rules)
        if next_id:
            self.next_ids[len(self.ids)] = next_id
        self._add(operation, entry, id, operands)

    def _doubt(self, entry: Entry, event: Reward) -> None:
        if event.value == 1 and entry.settings.reward == "amount":
            self.doubted.append(len(self.ids))

    def _add(self, operation: Operation, entry: Entry, id: Id | None, operands: bytes) -> None:
        operation.experiment, operation.words = entry.number, len(operands) // 8
        packed, spelled = pack(operation), "" if id is None else text(id)
        self.operations.append(packed)
        self.ids.append(spelled)
        self.operands.append(operands)


def _set_user(operation: Operation, user: Id) -> None:
    operation.has_user = True
    operation.user_key, operation.user_check = hash_of_user(user)


def _write_asked(operation: Operation, entry: Entry, event: Request | Decision) -> bytes:
    if event.user is not None:
        _set_user(operation, event.user)
    return write_offer(operation, event, entry.arms, entry.is_scored)


def _set_segment(operation: Operation, entry: Entry, given: Name | None, rules: int) -> None:
    """A segment is made on first use, so this comes after every other check."""
    if given is None or given == "":
        return
    if (number := entry.segments.get(name := text(given))) is None:
        if rules < RULES:
            check_first_limits(entry, len(entry.arms), len(entry.segments) + 1)
        if len(entry.segments) >= most_segments(len(entry.settings.arms), len(entry.profile.arms)):
            operation.overflow = True
            return
        number = entry.add_segment(name)
    operation.segment = number


def _write_given(
    operation: Operation, entry: Entry, choice: Decision | Proposal, asked: Request | Decision
) -> bytes:
    """The slots of a choice that was made elsewhere."""
    operation.flags, operation.given = HOLDOUT if choice.holdout else 0, 1
    if (holdout := entry.settings.holdout) and entry.settings.winner is None:
        arm, names = text(holdout.arm), offered_names(asked)
        # A client with an old model may still hold out the arm of an earlier holdout.
        is_current = not choice.holdout or text(choice.arm) == arm
        if (
            (names is None or arm in map(text, names))
            and is_current
            and not entry.settings.is_paused(arm)
        ):
            operation.flags |= COMPARED
    if choice.slate is None:
        return pack_slot(entry.arm(choice.arm), choice.propensity or 0)

    arms = [entry.arm(slot.arm) for slot in choice.slate]
    if arms[0] != entry.arm(choice.arm) or len(set(arms)) < len(arms):
        raise Refused("bad_slate", "a slate's arms must all differ, and its first must be `arm`")
    propensities = [slot.propensity or 0 for slot in choice.slate]
    propensities[0] = propensities[0] or choice.propensity or 0
    operation.flags, operation.given = operation.flags | SLATE, len(arms)
    return b"".join(map(pack_slot, arms, propensities))
