import socket
import subprocess
import sys

from stream_ts.local.ports import HOST, free_port
from tests.support import ROOT

# Another process, whose shuffle happens to begin with the block that has this port.
UNLUCKY = """
import random
random.SystemRandom.sample = lambda _, blocks, k: sorted(blocks, key=lambda one: %d not in one)
from stream_ts.local.ports import free_port
print(*(free_port() for _ in range(60)))
"""


def test_no_two_processes_are_given_one_port_though_nothing_listens_on_it_yet():
    mine = [free_port() for _ in range(10)]
    theirs = subprocess.check_output([sys.executable, "-c", UNLUCKY % mine[0]], cwd=ROOT)
    assert len({*mine, *map(int, theirs.split())}) == 70


def test_a_busy_preferred_port_gives_way():
    with socket.create_server((HOST, port := free_port())):
        assert free_port(port) != port
    assert free_port(port) == port
