"""Writes dashboards/stream-ts.json. Run it after any change here.

Counts are read from the series of prometheus/recording.yml, and each gauge is first reduced to one
value for an arm or a partition, so that every panel is right while a series changes workers.
"""

from pathlib import Path
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

PATH = Path(__file__).parent / "dashboards" / "stream-ts.json"

_SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${source}")
_JOB = '{job="$job"}'
# The variable holds the `literal` label, which the worker has escaped already.
_EXPERIMENT = '{job="$job", experiment="${experiment:raw}"}'
_Panel = TypeVar("_Panel", stat.Panel, bargauge.Panel, timeseries.Panel)


def _per_second(by: str, series: str) -> str:
    return f"sum by ({by}) (clamp_min(deriv({series}[$__rate_interval]), 0))"


def _by_arm(gauge: str) -> str:
    return f"avg by (arm) ({gauge}{_EXPERIMENT})"


def _filled(panel: _Panel, title: str, unit: str, queries: dict[str, str], now: bool) -> _Panel:
    """`queries` are by legend. With `now`, they ask only for the latest value."""
    for letter, (legend, expr) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expr).legend_format(legend).ref_id(letter)
        panel.with_target(query.instant() if now else query.range())
    return panel.title(title).unit(unit).datasource(_SOURCE)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _tile() -> stat.Panel:
    panel = stat.Panel().span(6).height(4).reduce_options(_latest())
    return panel.color_mode(kinds.BigValueColorMode.NONE).graph_mode(kinds.BigValueGraphMode.NONE)


def _number(title: str, expr: str) -> stat.Panel:
    return _filled(_tile(), title, "locale", {title: expr}, now=True)


def _state(title: str, metric: str, label: str) -> stat.Panel:
    """Shows the label of each series that is 1."""
    panel = _tile().text_mode(kinds.BigValueTextMode.NAME).no_value("None")
    query = {"{{" + label + "}}": f"max by ({label}) ({metric}{_EXPERIMENT}) == 1"}
    return _filled(panel, title, "none", query, now=True)


def _bars(title: str, expr: str) -> bargauge.Panel:
    panel = bargauge.Panel().span(8).height(8).min(0).max(1).reduce_options(_latest())
    panel.orientation(kinds.VizOrientation.HORIZONTAL).color_scheme(_colors())
    return _filled(panel, title, "percentunit", {"{{arm}}": expr}, now=True)


def _lines(title: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    panel = timeseries.Panel().span(8).height(8).axis_soft_min(0).color_scheme(_colors())
    panel.legend(legend.placement(kinds.LegendPlacement.BOTTOM))
    return _filled(panel, title, unit, queries, now=False)


def _stacked(title: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(kinds.StackingMode.NORMAL)
    return _lines(title, unit, queries).stacking(stacking).fill_opacity(60)


def _colors() -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC)


def _choice(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(query)
        .allow_custom_value(False)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def _experiment_panels() -> list[stat.Panel | bargauge.Panel | timeseries.Panel]:
    selections, wins, losses = (
        f"arm:stream_ts_{count}:max{_EXPERIMENT}" for count in ("selections", "wins", "losses")
    )
    lift = {
        legend: f"avg(stream_ts_lift{suffix}{_EXPERIMENT})"
        for legend, suffix in (("95% high", "_high"), ("lift", ""), ("95% low", "_low"))
    }
    best, arm = _by_arm("stream_ts_best_probability"), "{{arm}}"
    goals = f"avg by (goal, arm) (stream_ts_goal_wins{_EXPERIMENT})"
    return [
        _state("Learning", "stream_ts_learning", "state"),
        _state("Verdict", "stream_ts_verdict", "verdict"),
        _state("Warnings", "stream_ts_warning", "code"),
        _number("Users moved", f"max(stream_ts_users_moved_total{_EXPERIMENT}) or vector(0)"),
        _number("Selections", f"sum({selections})"),
        _number("Wins", f"sum({wins})"),
        _number("Losses", f"sum({losses})"),
        _number("Pending", f"sum({_by_arm('stream_ts_pending_tries')})"),
        _bars("Chance of best now", best),
        _stacked("Share of traffic", "percentunit", {arm: _by_arm("stream_ts_share_ratio")}),
        _lines("Reward for each try", "none", {arm: _by_arm("stream_ts_posterior_mean")}),
        _stacked("Selections a second", "short", {arm: _per_second("arm", selections)}),
        _stacked("Wins a second", "short", {arm: _per_second("arm", wins)}),
        _lines("Lift over the holdout", "none", lift).no_value("No holdout, or too few tries"),
        _stacked("Rewards so far", "short", {arm: _by_arm("stream_ts_earned")}).span(12),
        _lines("Wins by goal", "short", {"{{goal}}: {{arm}}": goals}).span(12).no_value("No goals"),
    ]


def _install_panels() -> list[stat.Panel | bargauge.Panel | timeseries.Panel]:
    events, worker = f"partition:stream_ts_events:max{_JOB}", "{{instance}}"
    batches = f"sum by (le) (rate(stream_ts_batch_seconds_bucket{_JOB}[$__rate_interval]))"
    batch_time = {f"p{p}": f"histogram_quantile({p / 100}, {batches})" for p in (50, 99)}
    watermark = f"max(min by (partition) (stream_ts_watermark_lag_seconds{_JOB}))"
    save = f"stream_ts_last_save_timestamp_seconds{_JOB}"
    processor = f"rate(process_cpu_seconds_total{_JOB}[$__rate_interval])"

    def over_partitions(gauge: str) -> str:
        return f"sum(max by (partition) ({gauge}{_JOB}))"

    return [
        _number("Workers ready", f"sum(stream_ts_ready{_JOB}) or vector(0)"),
        _number("Events read", over_partitions("stream_ts_events_read_total")),
        _number("Events waiting", over_partitions("stream_ts_events_waiting")),
        _number("Experiments left out", over_partitions("stream_ts_experiments_left_out")),
        _stacked("Events a second", "short", {"{{outcome}}": _per_second("outcome", events)}),
        _lines("Records not yet read", "short", {"lag": f"job:stream_ts_lag_records:sum{_JOB}"}),
        _lines("Batch time", "s", batch_time),
        _lines(
            "Time behind the clock",
            "s",
            {"closing windows": watermark, "saving": f"max(timestamp({save}) - {save})"},
        ),
        _lines("Processor", "percentunit", {worker: processor}),
        _lines("Memory", "bytes", {worker: f"process_resident_memory_bytes{_JOB}"}),
    ]


def render() -> str:
    board = (
        dashboard.Dashboard("stream_ts")
        .uid("stream-ts")
        .refresh("15s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("source").label("Source").type("prometheus"))
        .with_variable(_choice("job", "label_values(stream_ts_ready, job)"))
        .with_variable(
            _choice("experiment", f"label_values(stream_ts_experiment_info{_JOB}, literal)")
        )
    )
    number = 0
    for title, panels in (("Experiment", _experiment_panels()), ("Install", _install_panels())):
        board.with_row(dashboard.Row(title).id(number := number + 1))
        for panel in panels:
            board.with_panel(panel.id(number := number + 1))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    PATH.write_text(render())
