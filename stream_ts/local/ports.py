"""Loopback ports for the processes that a local install starts."""

import os
import random
import socket
from contextlib import suppress
from itertools import chain

from stream_ts.errors import StreamTsError

HOST = "127.0.0.1"
# Below the range that systems give to outgoing connections, one of which could otherwise take a
# port while its server is starting or restarting. Shuffled once, so none is handed out twice.
_candidates = iter(random.SystemRandom().sample(range(15_000, 32_000), 17_000))


def require_free(port: int, option: str) -> int:
    """`port`, if it can be listened on. `option` is how the user would choose another."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise StreamTsError(
            f"port {port} is not free ({os.strerror(error.errno or 0)}): stop what is using it, "
            f"or choose another with {option}"
        ) from None
    return port


def free_port(preferred: int | None = None) -> int:
    """A port that nothing listens on: `preferred`, if it is one."""
    for port in chain([preferred] if preferred else [], _candidates):
        with suppress(StreamTsError):
            return require_free(port, "")
    raise StreamTsError(f"found no free port on {HOST}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
