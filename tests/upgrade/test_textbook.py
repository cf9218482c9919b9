"""The textbook learner, and the first counting rules, beside release 0.2.0 itself."""

import json
import subprocess
import sys

from stream_ts import Engine
from tests.engine.logs import COUNTS, mixed_log
from tests.worker.release import use_release

_OLD_TYPES = ("experiment", "request", "decision", "reward", "impression", "adjust")
_NEW_FIELDS = (
    "learner",
    "sticky",
    "goals",
    "winner",
    "user",
    "features",
    "candidates",
    "goal",
    "reward_id",
)
_RUN = """
import json, stream_ts
engines = [(stream_ts.Engine(), log) for log in json.load(sys.stdin)]
print(json.dumps([(engine.process(log), engine.report()) for engine, log in engines]))
"""


def by_the_release(logs):
    argv = sys.executable, "-c", use_release() + _RUN
    return json.loads(subprocess.check_output(argv, input=json.dumps(logs), text=True))


def counted(report, figures=COUNTS):
    return report["ledger"], {
        (name, arm): [experiment["arms"][arm][figure] for figure in figures]
        for name, experiment in report["experiments"].items()
        for arm in experiment["arms"]
    }


def decisions(outputs):
    return [output for output in outputs if output["type"] == "decision"]


def test_the_textbook_learner_makes_the_same_decisions_on_binary_rewards():
    logs = [
        [
            {key: one[key] for key in one if key not in (*_NEW_FIELDS, "reward")}
            for one in mixed_log(seed, 3000)
            if one["type"] in _OLD_TYPES
        ]
        for seed in range(8)
    ]
    for log, (outputs, report) in zip(logs, by_the_release(logs), strict=True):
        engine, textbook = Engine(), {"learner": "textbook"}
        made = engine.process(one | textbook if "arms" in one else one for one in log)
        assert decisions(made) == decisions(outputs) != []
        figures = *COUNTS, "alpha", "beta", "p_best"
        assert counted(engine.report(), figures) == counted(report, figures)


def test_under_the_first_rules_any_log_of_recorded_decisions_counts_as_it_did():
    logs = [
        [
            one
            for one in mixed_log(seed, 3000)
            if one["type"] != "request" and not one.get("choose_on_reward")
        ]
        for seed in range(8)
    ]
    for log, (_, report) in zip(logs, by_the_release(logs), strict=True):
        engine = Engine(rules=1)
        engine.process(log)
        assert counted(engine.report()) == counted(report)
