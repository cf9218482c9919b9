"""Loopback ports for the processes that a local install starts."""

import os
import random
import socket
from contextlib import suppress
from itertools import chain

from stream_ts.errors import StreamTsError

HOST = "127.0.0.1"
# Below the range that systems give to outgoing connections, one of which could otherwise take a
# port while its server is starting or restarting.
_BLOCKS = [range(first, first + 50) for first in range(15_000, 32_000, 50)]
_claims: list[socket.socket] = []


def _claimed(block: range) -> range:
    """The block, or none of it if another process has it.

    A port looks free until its server has started, so a process hands out only ports of its own
    blocks. It holds a block by the UDP port of its first number, which is freed however it ends.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((HOST, block.start))
    except OSError:
        claim.close()
        return range(0)
    _claims.append(claim)
    return block


_candidates = chain.from_iterable(
    map(_claimed, random.SystemRandom().sample(_BLOCKS, len(_BLOCKS)))
)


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
    """`preferred`, if nothing listens on it. Or else a port that no other caller is given."""
    for port in chain([preferred] if preferred else [], _candidates):
        with suppress(StreamTsError):
            return require_free(port, "")
    raise StreamTsError(f"found no free port on {HOST}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
