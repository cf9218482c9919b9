"""The topics of one install."""

from dataclasses import dataclass

# The record limit that new topics ask for, and the lowest that an install accepts.
RECORD_BYTES = 32 * 1024 * 1024
LEAST_LIMIT_BYTES = 1_000_000
# Of a limit, this much is left for the key and for Kafka's own headers.
FRAMING_BYTES = 2048
# A value of this length fits every topic of every install.
SAFE_RECORD_BYTES = LEAST_LIMIT_BYTES - FRAMING_BYTES


@dataclass(frozen=True)
class Topics:
    name: str

    @property
    def events(self) -> str:
        return f"{self.name}.events"

    @property
    def decisions(self) -> str:
        return f"{self.name}.decisions"

    @property
    def rejects(self) -> str:
        return f"{self.name}.rejects"

    @property
    def models(self) -> str:
        return f"{self.name}.models"

    @property
    def changelog(self) -> str:
        return f"{self.name}.changelog"

    @property
    def progress(self) -> str:
        return f"{self.name}.progress"

    @property
    def all(self) -> tuple[str, ...]:
        return self.events, self.decisions, self.rejects, self.models, self.changelog, self.progress
