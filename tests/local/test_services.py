import sys

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.local.process import Child
from stream_ts.local.services import Service
from tests.support import free_port, wait_for


def service(program):
    port = free_port()
    return Service(lambda: Child("it", [sys.executable, "-c", program.format(port)]), port)


def test_one_that_cannot_begin_is_an_error():
    with service("exit(3)") as failing, pytest.raises(StreamTsError, match="status 3"):
        failing.wait()


def test_one_that_ends_at_its_work_is_started_again_ever_later():
    program = "import socket; socket.create_server(('127.0.0.1', {})).accept(); exit(3)"
    with service(program) as crashing:
        crashing.wait()
        first = crashing.child
        assert wait_for(crashing.revive) == "it stopped with status 3. It starts again in 1 s."
        wait_for(lambda: crashing.revive() or crashing.child is not first)
        crashing.wait()
        assert wait_for(crashing.revive).endswith("again in 2 s.")
