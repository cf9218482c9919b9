"""What a request said beside its segment and its eligible arms."""

import msgspec
from msgspec import Struct

from stream_ts.events.messages import Candidate
from stream_ts.events.settings import Features


class Context(Struct, omit_defaults=True):
    features: Features | None = None
    candidates: dict[str, Candidate] | None = None

    @classmethod
    def of(cls, json: str | bytes | None) -> "Context":
        return msgspec.json.decode(json, type=cls) if json else cls()

    def arm_features(self, arm: str) -> Features | None:
        return (self.candidates or {}).get(arm, Candidate()).features

    def candidates_for(self, arms: list[str]) -> dict[str, Candidate] | None:
        """For a request that offers these arms. Those that the log says nothing of are plain."""
        known = self.candidates
        return {arm: known.get(arm) or Candidate() for arm in arms} if known else None
