"""The two kinds of error: one that stops a command, and one that refuses a single event."""

COUNT_IS_FIXED = (
    "the count cannot change in place: carry the state to an install with another --name, with "
    "`stream-ts backup` and `stream-ts restore --partitions N`"
)


class StreamTsError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class Refused(StreamTsError, ValueError):
    """One event or call is not acceptable.

    `reason` is the short code that rejects carry, and `field` the one at fault, if known.
    """

    def __init__(self, reason: str, message: str, field: str | None = None) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return self.message


def check_version(what: str, found: int, known: int) -> None:
    """Refuse a stored format that a later release wrote."""
    if found > known:
        raise StreamTsError(
            f"{what} has format version {found}, but this release reads up to {known}: "
            "upgrade stream_ts to the release that wrote it, or a later one"
        )
