"""An evaluation as an HTML page."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from stream_ts.offline import html
from stream_ts.offline.evaluation.report import figure_rows, figures, headline, remarks
from stream_ts.offline.evaluation.target import Target

_POINTS = 200
_ARMS_LISTED = 100


def write_page(path: Path, title: str, target: Target, report: dict[str, Any]) -> None:
    arms = sorted(report["arms"].items(), key=lambda arm: -arm[1]["policy_share"])
    arm_rows = [
        (name, f"{arm['rows']:,}", f"{arm['reward']:,.6g}", f"{arm['policy_share']:.1%}")
        for name, arm in arms[:_ARMS_LISTED]
    ]
    parts = [
        html.paragraph(headline(report) + "."),
        html.table(("", "estimate", "95% interval"), figure_rows(report)),
        *map(html.paragraph, remarks(report) + [f"Note: {note}." for note in report["notes"]]),
        html.intervals("Estimates and their 95% intervals", figures(report), "mean reward"),
        _running(target),
        _concentration(target),
        html.heading("Arms" if len(arms) == len(arm_rows) else f"The top {_ARMS_LISTED} arms"),
        html.table(("arm", "rows logged", "reward logged", "share under the policy"), arm_rows),
    ]
    html.write_page(path, title, parts)


def _running(target: Target) -> Markup:
    rows, weights = target.trials.rows, target.weights
    ends = np.linspace(len(rows) // 20, len(rows) - 1, _POINTS).astype(int)
    logged, earned, count, weight = (
        column.cumsum()[ends]
        for column in (
            rows["weight"] * rows["reward"],
            weights * rows["reward"],
            rows["weight"],
            weights,
        )
    )
    series = {
        "as logged": logged / count,
        "IPS": earned / count,
        "self-normalised IPS": earned / np.where(weight > 0, weight, np.nan),
    }
    caption = "The estimates as the log goes on: a jump is one heavy row"
    return html.lines(caption, ends + 1, series, "rows so far", "mean reward")


def _concentration(target: Target) -> Markup:
    carried = np.append(0, np.sort(target.weights)[::-1].cumsum())
    ends = np.linspace(0, len(carried) - 1, _POINTS).astype(int)
    share = 100 * ends / ends[-1]
    series = {"this policy": 100 * carried[ends] / carried[-1], "equal weights": share}
    caption = "How much of the estimate the heaviest rows carry"
    return html.lines(caption, share, series, "heaviest rows (%)", "weight (%)")
