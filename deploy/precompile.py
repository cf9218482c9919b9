"""A build hook that compiles what `Client` needs, so that its first decision waits for nothing.

The code suits any processor of the build machine's kind. Under another Python, or on another kind
of machine, it is passed over and compiled on first use.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPILE = """
import logging
from stream_ts.learners.contract import learner_named
from stream_ts.model.chooser import warm_up

logging.disable()
warm_up()
learner_named("contextual").score_address
"""


class Precompile(BuildHookInterface):
    def initialize(self, version, build_data):
        folder = Path(self.root, "stream_ts", "precompiled")
        shutil.rmtree(folder, ignore_errors=True)
        variables = os.environ | {"NUMBA_CACHE_DIR": str(folder), "NUMBA_CPU_NAME": "generic"}
        subprocess.run(
            [sys.executable, "-B", "-c", _COMPILE], cwd=self.root, env=variables, check=True
        )
