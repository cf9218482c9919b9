"""A decision as its caller gets it: with what is needed to show it, which is never logged."""

from typing import Any

from msgspec import Struct

from stream_ts.events.messages import Decision, Slot


class Links(Struct, gc=False):
    """`impression` is a pixel or a beacon. `click` counts, and leads on to the arm's `url`."""

    impression: str
    click: str


class Position(Slot):
    """One position of a slate, with its arm's payload and links."""

    payload: Any = None
    links: Links | None = None


class Choice(Decision, tag="decision"):
    """A decision, with its arm's payload and links."""

    slate: list[Position] | None = None  # type: ignore[assignment]
    payload: Any = None
    links: Links | None = None
