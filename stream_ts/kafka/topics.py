"""The topics of one install."""

from dataclasses import dataclass

# The largest record on the topics that only stream_ts writes.
RECORD_BYTES = 32 * 1024 * 1024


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
