"""An evaluation as an HTML page."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from stream_ts.offline.evaluation.report import ESTIMATORS, figures, headline, remarks
from stream_ts.offline.evaluation.target import Target
from stream_ts.offline.html import document, markup, plots
from stream_ts.offline.html.axes import fitted_axis, number_axis
from stream_ts.offline.html.document import Provenance, as_typed
from stream_ts.offline.html.figures import chance, figure
from stream_ts.offline.html.markup import tag

_POINTS = 200
_ARMS_LISTED = 100


def write_page(
    path: Path, title: str, made: Provenance, target: Target, report: dict[str, Any]
) -> None:
    preferred = ESTIMATORS["dr"]
    parts = [
        tag("h2", as_typed(headline(report))),
        _estimates(report, preferred),
        *(markup.aside(as_typed(remark)) for remark in remarks(report | {"warnings": []})),
        tag("div", _running(target), _concentration(target), class_="plots"),
        *_arms(report["arms"]),
    ]
    document.write_page(path, title, made, parts, first=[_conclusion(report, preferred)])


def _conclusion(report: dict[str, Any], preferred: str) -> Markup:
    if report["warnings"]:
        return markup.callout("Unreliable", map(as_typed, report["warnings"]), "bad")
    value, low, high = map(figure, figures(report)[preferred])
    logged = figure(report["logged"])
    return markup.callout(
        f"The policy would have earned a mean reward of about {value}",
        [f"Its 95% interval is {low} to {high}. The policy in the log earned {logged}."],
    )


def _estimates(report: dict[str, Any], preferred: str) -> Markup:
    estimates = figures(report)
    bars = markup.interval_bars(estimates, list(estimates))
    mark = " " + tag("span", "prefer this one", class_="pill good")
    rows = (
        [
            markup.keyed(name, list(estimates)) + (mark if name == preferred else ""),
            figure(value),
            f"{figure(low)} to {figure(high)}" + bars[name],
        ]
        for name, (value, low, high) in estimates.items()
    )
    return markup.table(("Estimator", "Mean reward", "95% interval"), rows)


def _arms(arms: dict[str, Any]) -> list[Markup]:
    ranked = sorted(arms.items(), key=lambda arm: -arm[1]["policy_share"])[:_ARMS_LISTED]
    rows = (
        (markup.name(name), figure(arm["rows"]), figure(arm["reward"]), chance(arm["policy_share"]))
        for name, arm in ranked
    )
    some = f"The {len(ranked)} of {len(arms):,} arms that the policy shows most"
    return [
        tag("h2", some if len(ranked) < len(arms) else "Arms"),
        markup.table(("Arm", "Rows logged", "Reward logged", "Share under the policy"), rows),
    ]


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
        ESTIMATORS["ips"]: earned / count,
        ESTIMATORS["snips"]: earned / np.where(weight > 0, weight, np.nan),
    }
    x = number_axis("rows so far", 0, len(rows))
    y = fitted_axis("(a jump is one heavy row)", np.array(list(series.values())))
    return plots.lines("The estimates as the log goes on", x, y, ends + 1, series)


def _concentration(target: Target) -> Markup:
    carried = np.append(0, np.sort(target.weights)[::-1].cumsum())
    ends = np.linspace(0, len(carried) - 1, _POINTS).astype(int)
    share = ends / ends[-1]
    series = {"this policy": carried[ends] / carried[-1], "equal weights": share}
    x, y = (number_axis(title, 0, 1, is_percent=True) for title in ("heaviest rows", ""))
    return plots.lines("How much of the estimate the heaviest rows carry", x, y, share, series)
