"""Everything that `evaluate` says of one policy on one log."""

from typing import Any

import numpy as np

from stream_ts.errors import StreamTsError
from stream_ts.offline.evaluation import estimators
from stream_ts.offline.evaluation.reliability import doubts, effective_size, starved_arms
from stream_ts.offline.evaluation.target import Target

ESTIMATORS = {"ips": "IPS", "snips": "self-normalised IPS", "dr": "doubly robust"}


def evaluate(target: Target) -> dict[str, Any]:
    trials, rows = target.trials, target.trials.rows
    if not target.weights.any():
        raise StreamTsError(
            f"the policy agrees with none of the log's {len(rows):,} rows, so there is nothing to "
            "estimate from: use a log in which its arms were shown"
        )
    logged, robust = estimators.logged(target), estimators.doubly_robust(target)
    plain = [estimators.ips(target), estimators.snips(target)]
    if starved := starved_arms(target):
        # Most of their variance lies in heavy rows that never came, so their own intervals lie.
        plain = [robust.reaching(estimate.value) for estimate in plain]
    warnings = doubts(target, starved)
    report = {
        "experiment": trials.experiment,
        "rows": round(rows["count"].sum()),
        "reward_total": float(rows["reward"] @ rows["count"]),
        "logged": logged.value,
        "logged_low": logged.low,
        "logged_high": logged.high,
        **{key: one._asdict() for key, one in zip(ESTIMATORS, [*plain, robust], strict=True)},
        "ess": effective_size(target.weights, rows["count"]),
        "reliable": not warnings,
        "warnings": warnings,
        "notes": list(trials.notes),
        "columns": trials.columns,
        "slates": bool(rows["position"].any()),
        "arms": _arms(target),
    }
    if target.learned_from is not None:
        report["learned_from"] = target.learned_from
    return report


def _arms(target: Target) -> dict[str, dict[str, float]]:
    rows, names = target.trials.rows, target.trials.arms
    shown = np.bincount(rows["arm"], rows["count"], len(names)).round().astype(int).tolist()
    earned = np.bincount(rows["arm"], rows["reward"] * rows["count"], len(names)).tolist()
    shares = (target.traffic / target.traffic.sum()).tolist()
    return {
        name: {"rows": count, "reward": reward, "policy_share": share}
        for name, count, reward, share in zip(names, shown, earned, shares, strict=True)
    }


def headline(report: dict[str, Any]) -> str:
    where = f" of experiment {report['experiment']!r}" if report["experiment"] else ""
    each = "for each position of a slate" if report["slates"] else "for each decision"
    return f"Mean reward {each}, from {report['rows']:,} row{'s' * (report['rows'] > 1)}{where}"


def figures(report: dict[str, Any]) -> dict[str, tuple[float, float, float]]:
    """Each estimate's value, low and high, under the name that people see."""
    found = {"as logged": (report["logged"], report["logged_low"], report["logged_high"])}
    return found | {name: tuple(report[key].values()) for key, name in ESTIMATORS.items()}


def figure_rows(report: dict[str, Any]) -> list[tuple[str, str, str]]:
    return [
        (name, f"{value:.5g}", f"{low:.5g} to {high:.5g}")
        for name, (value, low, high) in figures(report).items()
    ]


def remarks(report: dict[str, Any]) -> list[str]:
    """The sentences that go under the figures."""
    said = [f"Effective sample size: {report['ess']:,.1f}."]
    if "learned_from" in report:
        said.append(
            f"The policy started from its priors and learned from {report['learned_from']:,} of "
            "the rows. Live, it would learn from every one, and so sooner."
        )
    return said + [f"Unreliable: {warning}" for warning in report["warnings"]]
