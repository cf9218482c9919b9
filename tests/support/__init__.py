"""What tests share: waiting, running commands, and reading and writing topics."""

from stream_ts.local.ports import free_port
from tests.support.commands import ROOT, Processes, environment, run
from tests.support.topics import produce, read_topic
from tests.support.waiting import is_gone, wait_for

__all__ = [
    "ROOT",
    "Processes",
    "environment",
    "free_port",
    "is_gone",
    "produce",
    "read_topic",
    "run",
    "wait_for",
]
