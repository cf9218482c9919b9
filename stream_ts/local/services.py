"""Workers and HTTP servers as child processes."""

import http.client
import sys
from contextlib import closing

from stream_ts.local.ports import HOST

STREAM_TS = (sys.executable, "-m", "stream_ts")
# The first start after an install compiles the engine.
READY_S = 300


def answers(port: int, path: str = "/readyz") -> bool:
    """Whether a server on this loopback port says 200."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as server:
            server.request("GET", path)
            return server.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False
