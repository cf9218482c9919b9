"""What a `Decider` needs of an install, be it on Kafka or in this process's memory."""

from typing import Any, Protocol

from stream_ts.model.model import Model
from stream_ts.serving.outbox import Receipt
from stream_ts.serving.users import Users


class Feed(Protocol):
    @property
    def models(self) -> dict[str, Model]: ...
    def age_s(self, model: Model) -> float: ...
    def report(self, segment: str | None = None) -> dict[str, Any]: ...


class Log(Protocol):
    def put(self, experiment: str, raw: bytes) -> None: ...
    def put_decision(self, experiment: str, raw: bytes) -> bool: ...
    def receipt(self) -> Receipt: ...


class Backend(Protocol):
    @property
    def feed(self) -> Feed: ...
    @property
    def outbox(self) -> Log: ...
    @property
    def users(self) -> Users: ...

    def why_missing(self, experiment: str) -> str: ...

    def ask(self, experiment: str, request: bytes) -> bool:
        """Send a request whose answer `users` is to hear. False if there was no room for it."""
