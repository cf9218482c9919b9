"""Choose from a published model, one request at a time, with the engine's own choice code."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from stream_ts.arrays import NONE, address_in, address_of, packing, view
from stream_ts.choice.draw import choose_plain, set_plain_shares, whole_table
from stream_ts.choice.layout import POSTERIOR, SCORER, SLOT, UNSHARED
from stream_ts.choice.offer import Asking, arm_features, hash_of_user, nothing_eligible, write_offer
from stream_ts.choice.request import choose, needs_table, posteriors_for
from stream_ts.compiled import Array, kernel, one_signature
from stream_ts.events.messages import Candidate, Decision, Request, Slot
from stream_ts.events.settings import Settings
from stream_ts.events.values import Id, Name
from stream_ts.learners.contract import learner_named
from stream_ts.model.model import Model

_KEY = struct.Struct("<Q").unpack_from
_SIGNED_KEY = struct.Struct("<q").unpack_from
_ASKING, _pack = packing(Asking)
_ASKING_BYTES = _ASKING.itemsize
_NO_TABLE = np.zeros((0, 0), np.float32)
_NO_SCORER = np.zeros(1, SCORER)


@one_signature
@kernel
def _table(policies: Array, posteriors: Array) -> Array:
    return whole_table(policies[0], posteriors)


@one_signature
@kernel
def _plain(policies: Array, posteriors: Array, key: int) -> tuple[int, float, bool]:
    if posteriors[0].share == UNSHARED:
        set_plain_shares(policies[0], posteriors)
    slots = np.empty(1, SLOT)
    count, held = choose_plain(policies[0], posteriors, np.uint64(key), np.uint64(0), slots)
    return slots[0].arm if count else NONE, slots[0].propensity, held and not policies[0].concluded


@one_signature
@kernel
def _choose(
    policies: Array, posteriors: Array, table: Array, scorers: Array, packed: bytes, slots: Array
) -> tuple[int, bool]:
    """The count is NONE if it needs the table and was given none."""
    request = view(address_in(packed), 1, _ASKING)[0]
    operands = address_in(packed) + _ASKING_BYTES
    if len(table) == 0 and needs_table(scorers[0], request, len(posteriors)):
        return NONE, False
    return choose(policies[0], posteriors, table, scorers[0], request, operands, slots)[:2]


@kernel
def _posteriors(posteriors: Array, scorers: Array, packed: bytes) -> Array:
    request = view(address_in(packed), 1, _ASKING)[0]
    operands = address_in(packed) + _ASKING_BYTES
    offered, own = posteriors_for(posteriors, scorers[0], request, operands)
    for one in posteriors:
        one.scale = 0
    for index in range(len(own)):
        posteriors[offered[index].arm] = own[index]
    return posteriors


class Chooser:
    """Safe to share between threads. Given the same posteriors, it picks what a worker would."""

    def __init__(self, model: Model) -> None:
        self.model = model
        # For each row of the model that has been used: its policy and its posteriors.
        self._rows: dict[int, tuple[Array, Array]] = {}
        self._tables: dict[int, Array] = {}
        self._scorer = _NO_SCORER
        if model.packed_weights and (score := learner_named(model.learner).score_address):
            weights = np.frombuffer(model.packed_weights, np.uint8)
            words = self._arm_features = arm_features(model.settings, model.arms)
            spans = (address_of(weights), len(weights)), (address_of(words), len(words))
            self._scorer = np.array([(score, *spans)], SCORER)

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
        """Raises `Refused` if no arm is eligible. The caller checks that arguments are sound."""
        model = self.model
        row = model.row(segment)
        if (prepared := self._rows.get(row)) is None:
            prepared = model.policy(segment), model.posteriors(segment)
            prepared[1]["share"][0] = UNSHARED  # Until a request may get any arm.
            self._rows[row] = prepared
        digest = xxh3_128_digest(id.encode())
        is_plain = eligible is None and count is None and user is None and candidates is None
        if is_plain and features is None and self._scorer is _NO_SCORER:
            arm, propensity, held = _plain(*prepared, _SIGNED_KEY(digest)[0])
            if arm == NONE:
                raise nothing_eligible(model.name)
            return Decision(model.name, id, model.arms[arm], propensity, None, segment, held)

        among: Any = eligible
        request = Request(model.name, id, among, segment, count, None, user, features, candidates)
        packed, slots = self._packed(request, _KEY(digest)[0]), np.empty(count or 1, SLOT)
        filled, held = _choose(
            *prepared, self._tables.get(row, _NO_TABLE), self._scorer, packed, slots
        )
        if filled == NONE:
            table = self._tables[row] = _table(*prepared)
            filled, held = _choose(*prepared, table, self._scorer, packed, slots)
        if not filled:
            raise nothing_eligible(model.name)
        slate = [Slot(model.arms[arm], chance) for arm, chance in slots.tolist()[:filled]]
        decision = Decision(
            model.name,
            id,
            slate[0].arm,
            slate[0].propensity,
            slate if count else None,
            segment,
            held,
        )
        decision.user, decision.features, decision.candidates = user, features, candidates
        return decision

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
