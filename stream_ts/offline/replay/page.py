"""A replay's report as an HTML page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markupsafe import Markup

from stream_ts.model.model import Model
from stream_ts.offline.html import document, markup
from stream_ts.offline.html.document import Provenance, as_typed
from stream_ts.offline.html.figures import chance, figure, reward
from stream_ts.offline.html.markup import COLOURS, aside, name, tag
from stream_ts.offline.replay.history import FOLLOWED, History
from stream_ts.offline.replay.page_plots import course_plots
from stream_ts.offline.wording import plural

_ARMS_LISTED = 100
_SEGMENTS_LISTED = 20
_COUNTS = ("selections", "wins", "losses", "pending")

_Arms = dict[str, dict[str, Any]]


def write_page(
    path: Path,
    title: str,
    made: Provenance,
    history: History,
    models: dict[str, Model],
    report: dict[str, Any],
) -> None:
    ledger = ", ".join(f"{count:,} {entry}" for entry, count in report["ledger"].items())
    parts, experiments = [aside(f"Events: {ledger}.")], report["experiments"]
    if len(experiments) > 1:
        links = (tag("a", name(each), href=f"#e{at}") for at, each in enumerate(experiments))
        parts.append(tag("nav", *links, class_="card legend", aria_label="Experiments"))
    within = "" if history.segment is None else ", in segment " + name(history.segment) + " only"
    for at, (experiment, figures) in enumerate(experiments.items()):
        parts.append(tag("h2", name(experiment), within, id=f"e{at}"))
        parts += _experiment(models[experiment], figures, history)
    document.write_page(path, title, made, parts)


def _experiment(model: Model, report: dict[str, Any], history: History) -> Iterator[Markup]:
    every = report["arms"]
    ranked = sorted(every, key=lambda arm: _rank(every[arm]), reverse=True)
    busiest = sorted(ranked, key=lambda arm: -_traffic(every[arm]))[:COLOURS]
    plotted = [arm for arm in ranked if arm in busiest]
    arms = {arm: every[arm] for arm in ranked[:_ARMS_LISTED]}
    bids = {arm: own.value for arm, own in model.settings.arm_map().items() if own.value != 1}
    is_rate = model.settings.reward != "amount"
    if warnings := report["warnings"]:
        yield markup.callout("Take care", (as_typed(each["message"]) for each in warnings), "bad")
    yield _verdict(model, report, ranked[0])
    if model.settings.holdout:
        yield _lift(report.get("lift"), is_rate and not bids and not report.get("bids"))
    if course := history.course(model, plotted):
        yield from course_plots(course, plotted, is_rate)
    else:
        yield aside(f"Only {FOLLOWED} experiments get plots. For this one's, add --experiment.")
    if course and len(plotted) < len(ranked):
        yield aside(f"The plots name the {len(plotted)} most tried of {len(ranked):,} arms.")
    yield _table(arms, plotted, bids, is_rate)
    if len(arms) < len(ranked):
        yield aside(f"These are the leading {len(arms)} of {len(ranked):,} arms: --json has all.")
    if bids:
        yield aside("Arms are ranked by their reward times their bid.")
    if goals := model.settings.goal_names():
        yield _goals(arms, plotted, goals)
    yield from _remarks(report, history.segment)


def _traffic(arm: dict[str, Any]) -> float:
    return float(max(arm["selections"], arm["wins"] + arm["losses"]))


def _rank(arm: dict[str, Any]) -> tuple[bool, float, float]:
    return arm["active"], round(arm["p_best"], 3), _traffic(arm)


def _verdict(model: Model, report: dict[str, Any], leader: str) -> Markup:
    if report["learning"] == "concluded":
        return markup.callout("Concluded", ["Everyone gets " + name(str(model.settings.winner))])
    best = chance(report["arms"][leader]["p_best"])
    odds = name(leader) + f" has a {best} chance of being best."
    if names := [one["name"] for one in report.get("features", ()) if one["of"] == "request"]:
        deciding = "It goes by " + Markup(", ").join(map(name, names)) + "."
        return markup.callout("The best arm depends on the request", [deciding])
    match report["verdict"]:
        case "winner":
            return markup.callout("There is a winner", [odds], "good")
        case "no_difference":
            return markup.callout("No difference that matters", [odds])
    return markup.callout("Too early to call", [odds])


def _table(arms: _Arms, plotted: list[str], bids: dict[str, float], is_rate: bool) -> Markup:
    estimates = {key: (arm["mean"], arm["low"], arm["high"]) for key, arm in arms.items()}
    bars = markup.interval_bars(estimates, plotted)

    def cells(key: str, arm: dict[str, Any]) -> dict[str, str]:
        step = min(arm["high"] - arm["low"], arm["mean"]) / 20
        mean, low, high = (reward(value, step, is_rate) for value in estimates[key])
        return {
            "Arm": markup.keyed(key, plotted) + ("" if arm["active"] else " (off)"),
            "Chance of best": chance(arm["p_best"]),
            "Rate" if is_rate else "Mean reward": mean,
            "95% interval": f"{low} to {high}" + bars[key],
            **({"Bid": figure(bids.get(key, 1))} if bids else {}),
            "Share": chance(arm["share"]),
            **{count.capitalize(): figure(arm[count]) for count in _COUNTS},
            **({} if is_rate else {"Earned": figure(arm["reward_total"])}),
        }

    rows = [cells(key, arm) for key, arm in arms.items()]
    return markup.table(list(rows[0]), (list(row.values()) for row in rows))


def _lift(lift: dict[str, Any] | None, is_rate: bool) -> Markup:
    if lift is None:
        return aside("Lift over the holdout is measured for all traffic, and not for a segment.")
    if lift["low"] is None:
        held = plural(lift["holdout"]["tries"], "result")
        return markup.callout("Lift over the holdout: too early", [f"The holdout has {held}."])
    factor, unit = (100, "percentage points") if is_rate else (1, "in value a try")
    value, low, high = (figure(factor * lift[key], 3) for key in ("value", "low", "high"))
    relative = "" if lift["relative"] is None else f": {lift['relative']:+,.1%}"
    return markup.callout(
        f"Lift over the holdout{relative}",
        [f"That is {value} {unit}, with a 95% interval of {low} to {high}."],
        "good" if lift["low"] > 0 else "bad" if lift["high"] < 0 else "",
    )


def _goals(arms: _Arms, plotted: list[str], goals: list[str]) -> Markup:
    def cell(reached: dict[str, float]) -> str:
        return f"{figure(reached['wins'])}, worth {figure(reached['total'])}"

    rows = (
        [markup.keyed(key, plotted), *(cell(arm["goals"][goal]) for goal in goals)]
        for key, arm in arms.items()
    )
    return markup.table(["Goals reached by", *goals], rows)


def _remarks(report: dict[str, Any], segment: str | None) -> Iterator[Markup]:
    if visibility := report.get("visibility"):
        seen = ", ".join(f"{each:.0%}" for each in visibility)
        yield aside(f"How often each position of a slate is seen, from the first: {seen}.")
    if features := report.get("features"):
        each = (name(one["name"]) + f" ({chance(one['importance'])})" for one in features)
        yield aside("Features, and how often each changes the best arm: ", Markup(", ").join(each))
    if folded := report.get("folded"):
        arms, selections = plural(folded["arms"], "arm"), plural(folded["selections"], "selection")
        yield aside(f"Not listed: {arms} retired long ago, with {selections}.")
    if segment is None and (segments := report.get("segments")):
        more = len(segments) - _SEGMENTS_LISTED
        listed = Markup(", ").join(map(name, segments[:_SEGMENTS_LISTED]))
        rest = f" and {more:,} more" if more > 0 else ""
        yield aside("These figures pool the segments ", listed, f"{rest}: --segment shows one.")
