"""`Client`, `Engine` and the offline commands run without what Windows lacks."""

import subprocess
import sys

from tests.support import environment

# Libraries choose their own ways by the platform, so only stream_ts is kept from these.
SCRIPT = """
import builtins, os, sys

def guarded(name, globals=None, *args, usual=builtins.__import__, **options):
    ours = (globals or {}).get("__name__", "").startswith("stream_ts")
    assert not (ours and name in ("fcntl", "resource", "termios", "pwd")), name
    return usual(name, globals, *args, **options)

builtins.__import__ = guarded
sys.modules["uvloop"] = None
del os.fork

from stream_ts import Client, Engine
from stream_ts.cli import main

Engine().report()
for line in sys.argv[1:]:
    main(line.split(), standalone_mode=False)
"""
LOG = """\
{"type":"experiment","experiment":"x","arms":["a","b"],"ts":1700000000}
{"type":"decision","experiment":"x","id":1,"arm":"a","propensity":0.5,"ts":1700000001}
{"type":"decision","experiment":"x","id":2,"arm":"b","propensity":0.5,"ts":1700000001}
{"type":"click","experiment":"x","id":1,"ts":1700000002}
{"type":"tick","ts":1800000000}
"""


def test_nothing_offline_needs_uvloop_or_fork(tmp_path):
    (tmp_path / "log.jsonl").write_text(LOG)
    commands = (
        "replay log.jsonl",
        "evaluate log.jsonl --policy uniform",
        "simulate --rates 0.1,0.2 --visitors 500 --seeds 2",
    )
    argv = [sys.executable, "-c", SCRIPT, *commands]
    done = subprocess.run(argv, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
