"""What tests share: waiting, running commands, and reading and writing topics."""

from stream_ts.local.ports import free_port
from tests.support.commands import ROOT, Processes, environment, run
from tests.support.topics import produce, read_topic
from tests.support.waiting import wait_for

__all__ = [
    "ROOT",
    "Processes",
    "environment",
    "free_port",
    "produce",
    "read_topic",
    "run",
    "wait_for",
]
