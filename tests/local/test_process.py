import subprocess
import sys

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.local.process import Child
from tests.support import environment, is_gone, wait_for

PARENT = """
from stream_ts.local.process import Child
child = Child("sleep", ["sleep", "600"])
print(child.pid, flush=True)
input()
"""


def test_a_child_does_not_outlive_a_killed_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], env=environment(), **pipes) as parent:
        pid = int(parent.stdout.readline())
        assert not is_gone(pid)
        parent.kill()
    wait_for(lambda: is_gone(pid))


def test_a_child_that_dies_is_reported_with_its_last_words(tmp_path):
    log = tmp_path / "log"
    log.write_text("an earlier run\n")
    with (
        Child("the job", ["sh", "-c", "echo no disk; exit 3"], log) as child,
        pytest.raises(StreamTsError, match=r"the job stopped with status 3.*:\n  no disk$"),
    ):
        child.wait_until(lambda: False, 60)


def test_a_child_that_will_not_stop_is_killed(tmp_path):
    script = "trap '' TERM; echo deaf; exec sleep 600"
    child = Child("stubborn", ["sh", "-c", script], tmp_path / "log")
    wait_for(child.output)
    assert child.stop(timeout=0.2) == -9
