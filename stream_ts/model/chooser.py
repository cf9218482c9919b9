"""Choose from a published model, one request at a time, with the engine's own choice code."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from stream_ts.arrays import NONE, address_in, address_of, packing, view
from stream_ts.choice.draw import choose_any, whole_table
from stream_ts.choice.layout import POLICY, POSTERIOR, SCORER, SLOT, UNSHARED
from stream_ts.choice.offer import Asking, arm_features, hash_of_user, nothing_eligible, write_offer
from stream_ts.choice.request import choose, needs_table, posteriors_for
from stream_ts.compiled import Array, Record, kernel, one_signature
from stream_ts.events.messages import Candidate, Decision, Request, Slot
from stream_ts.events.settings import Settings
from stream_ts.events.values import Id, Name
from stream_ts.learners.contract import learner_named
from stream_ts.model.model import Model

_KEY = struct.Struct("<Q").unpack_from
_SLOTS = struct.Struct("<qd").iter_unpack
_ASKING, _pack = packing(Asking)
_ASKING_BYTES, _POLICY_BYTES = _ASKING.itemsize, POLICY.itemsize
_POSTERIOR_BYTES, _SLOT_BYTES = POSTERIOR.itemsize, SLOT.itemsize
_NO_TABLE = np.zeros((0, 0), np.float32)
_NO_SCORER = bytes(SCORER.itemsize)


@kernel
def _opened(row: bytearray) -> tuple[Array, Array]:
    """A row is a policy and then its posteriors, as bytes: arrays take longer to pass."""
    arms = (len(row) - _POLICY_BYTES) // _POSTERIOR_BYTES
    return view(address_in(row), 1, POLICY), view(address_in(row) + _POLICY_BYTES, arms, POSTERIOR)


@kernel
def _first(one: bytes, dtype: Any) -> Record:
    return view(address_in(one), 1, dtype)[0]


@one_signature
@kernel
def _unshare(row: bytearray) -> None:
    _opened(row)[1][0].share = UNSHARED


@one_signature
@kernel
def _table(row: bytearray) -> Array:
    policies, posteriors = _opened(row)
    return whole_table(policies[0], posteriors)


@one_signature
@kernel
def _plain(row: bytearray, digest: bytes) -> tuple[int, float, bool]:
    (policies, posteriors), slots = _opened(row), np.empty(1, SLOT)
    key = _first(digest, np.uint64)
    count, held = choose_any(policies[0], posteriors, key, np.uint64(0), slots)
    return slots[0].arm if count else NONE, slots[0].propensity, held and not policies[0].concluded


@one_signature
@kernel
def _choose(
    row: bytearray, table: Array, scorers: bytes, packed: bytes, room: bytearray
) -> tuple[int, bool]:
    """The count is NONE if it needs the table and was given none."""
    policies, posteriors = _opened(row)
    scorer, request = _first(scorers, SCORER), _first(packed, _ASKING)
    if len(table) == 0 and needs_table(scorer, request, len(posteriors)):
        return NONE, False
    operands = address_in(packed) + _ASKING_BYTES
    slots = view(address_in(room), len(room) // _SLOT_BYTES, SLOT)
    return choose(policies[0], posteriors, table, scorer, request, operands, slots)[:2]


@kernel
def _posteriors(posteriors: Array, scorers: bytes, packed: bytes) -> Array:
    request, operands = _first(packed, _ASKING), address_in(packed) + _ASKING_BYTES
    offered, own = posteriors_for(posteriors, _first(scorers, SCORER), request, operands)
    for one in posteriors:
        one.scale = 0
    for index in range(len(own)):
        posteriors[offered[index].arm] = own[index]
    return posteriors


class Chooser:
    """Safe to share between threads. Given the same posteriors, it picks what a worker would."""

    # The types that it answers in.
    _decision: Any = Decision
    _slot: Any = Slot

    def __init__(self, model: Model) -> None:
        self.model = model
        # By number, for the rows of the model that have been used.
        self._rows: dict[int, bytearray] = {}
        self._tables: dict[int, Array] = {}
        self._scorer = _NO_SCORER
        if model.packed_weights and (score := learner_named(model.learner).score_address):
            weights = np.frombuffer(model.packed_weights, np.uint8)
            words = self._arm_features = arm_features(model.settings, model.arms)
            spans = (address_of(weights), len(weights)), (address_of(words), len(words))
            self._scorer = np.array([(score, *spans)], SCORER).tobytes()

    def choose(
        self,
        id: str,
        eligible: Sequence[Name] | None = None,
        segment: str | None = None,
        count: int | None = None,
        user: Id | None = None,
        features: dict[str, Any] | None = None,
        candidates: dict[str, Candidate] | None = None,
    ) -> Decision:
        """`draw`, for a request with these fields."""
        among: Any = eligible
        request = Request("", id, among, segment, count, None, user, features, candidates)
        decision: Decision = self.draw(request, id)
        return decision

    def draw(self, request: Request, key: str) -> Any:
        """The decision for a sound request whose segment is text. One `key` draws one arm.

        Raises `Refused` if no arm is eligible.
        """
        model, segment, digest = self.model, request.segment, xxh3_128_digest(key.encode())
        number = 0 if segment is None else model.row(segment)  # type: ignore[arg-type]
        if (row := self._rows.get(number)) is None:
            _unshare(row := bytearray(model.packed_choosing(number)))
            self._rows[number] = row
        if (
            request.eligible is None
            and request.count is request.user is None
            and request.features is request.candidates is None
            and self._scorer is _NO_SCORER
        ):
            arm, chance, held = _plain(row, digest)
            if arm == NONE:
                raise nothing_eligible(model.name)
            return self._decision(
                model.name, request.id, model.arms[arm], chance, None, segment, held
            )

        packed = self._packed(request, _KEY(digest)[0])
        room = bytearray(_SLOT_BYTES * (request.count or 1))
        filled, held = _choose(row, self._tables.get(number, _NO_TABLE), self._scorer, packed, room)
        if filled == NONE:
            table = self._tables[number] = _table(row)
            filled, held = _choose(row, table, self._scorer, packed, room)
        if not filled:
            raise nothing_eligible(model.name)
        slate, (arm, chance) = None, next(_SLOTS(room))
        if request.count:
            slate = [self._slot(model.arms[at], each) for at, each in _SLOTS(room)][:filled]
        chosen = model.name, request.id, model.arms[arm], chance, slate, segment, held
        asked = request.eligible, None, request.user, request.features, request.candidates
        return self._decision(*chosen, *asked)

    def posteriors_for(self, request: Request | Decision, posteriors: Array) -> Array:
        """A segment's posteriors under one request's eligibility, bids and features."""
        return _posteriors(posteriors.copy(), self._scorer, self._packed(request, 0))

    def _packed(self, request: Request | Decision, key: int) -> bytes:
        user = 0 if request.user is None else hash_of_user(request.user)[0]
        asking = Asking(key, user, getattr(request, "count", None) or 0)
        operands = write_offer(
            asking, request, self.model.arm_numbers, self._scorer is not _NO_SCORER
        )
        return _pack(asking) + operands


def warm_up() -> None:
    """Load or compile the code that chooses, so that no caller waits for it."""
    posteriors = np.ones(4, POSTERIOR).tobytes()
    settings = Settings(arms=["a", "b"])
    chooser = Chooser(Model("", settings, ["a", "b"], [], 0, [], [], b"", b"", posteriors))
    chooser.choose("1")
    chooser.choose("1", count=2)
