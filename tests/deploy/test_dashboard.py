"""The dashboard against Grafana's types, and all that names a metric against the catalog."""

import enum
import json
import re
import runpy
import types
import typing

import pytest
import yaml

from stream_ts import limits
from stream_ts.worker.metrics.catalog import Metric
from tests.deploy.programs import ALERTS, DASHBOARD, DEPLOY, RULES, panel_queries
from tests.support import ROOT

# The classic format, which every Grafana imports and provisions from a file.
pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")

MANUAL = (ROOT / "docs/operations.md").read_text()


def fits(value, hint):
    """Whether a value that the SDK has read has the type that the SDK declares for it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, one) for one in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(one, arguments[0]) for one in value)
    if isinstance(hint, enum.EnumType):
        return value in [member.value for member in hint]
    if not isinstance(value, int | float if hint is float else origin or hint):
        return False
    fields = typing.get_type_hints(type(value)) if hasattr(value, "to_json") else {}
    return all(fits(getattr(value, name), one) for name, one in fields.items())


def is_valid(document):
    # Imported here, where the filter above covers the warning that importing gives.
    from grafana_foundation_sdk.cog import plugins, runtime
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.models.dashboard import Dashboard

    plugins.register_default_plugins()
    board = Dashboard.from_json(document)
    return (
        fits(board, Dashboard)
        and json.loads(JSONEncoder().encode(board)) == document  # Reading drops unknown fields.
        and all(
            one.type_val == "row" or runtime.panelcfg_config(one.type_val) for one in board.panels
        )
    )


def test_the_committed_dashboard_is_what_its_generator_writes():
    generator = runpy.run_path(str(DEPLOY / "grafana/dashboard.py"))
    assert generator["PATH"].read_text() == generator["render"](), "run deploy/grafana/dashboard.py"


def test_the_dashboard_has_grafanas_types():
    assert is_valid(DASHBOARD)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"timeseries"', '"timeseris"'),
        ('"legendFormat"', '"legendFormt"'),
        ('"mode": "normal"', '"mode": "piled"'),
        ('"h": 8', '"h": "8"'),
    ],
)
def test_a_dashboard_with_a_slip_does_not(right, wrong):
    assert not is_valid(json.loads(json.dumps(DASHBOARD).replace(right, wrong)))


def test_a_users_name_goes_only_between_the_quotes_of_an_exact_match():
    rest = json.dumps(DASHBOARD).replace(r"experiment=\"${experiment:raw}\"", "")
    assert not re.search(r"\$\{?experiment", rest)


def test_every_query_names_metrics_and_labels_that_exist():
    labels = {metric.exported: {*metric.value.labels, "job", "instance"} for metric in Metric}
    labels["stream_ts_batch_seconds_bucket"] = labels.pop("stream_ts_batch_seconds") | {"le"}
    for rule in RULES:
        if "record" in rule:
            labels[rule["record"]] = set(re.search(r"by \((.*?)\)", rule["expr"])[1].split(", "))
    queries = [rule["expr"] for rule in RULES]
    queries += [query for panel in panel_queries("x", "1m").values() for query in panel]
    queries += [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    for query in queries:
        if names := re.findall(r"[\w:]*stream_ts_[\w:]+", query):
            assert set(names) <= labels.keys(), query
            used = re.findall(r'(\w+)="', query)
            used += [one for by in re.findall(r"by \((.*?)\)", query) for one in by.split(", ")]
            assert set(used) <= set().union(*(labels[name] for name in names)), query


def test_grafana_knows_how_often_prometheus_scrapes():
    sources = (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    (source,) = yaml.safe_load(sources)["datasources"]
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]


def test_the_manual_lists_every_metric_as_the_catalog_has_it():
    specs = {metric.exported: metric.value for metric in Metric}
    rows = [
        f"| `{name}` | {spec.kind} | {', '.join(spec.labels)} | {spec.help} |"
        for name, spec in specs.items()
    ]
    listed = [line for line in MANUAL.splitlines() if line.startswith("| `stream_ts_")]
    assert listed == [row.replace("|  |", "| |") for row in rows]
    assert f"{limits.METRIC_SERIES:,} series" in MANUAL


def test_the_manual_lists_every_alert():
    assert set(re.findall(r"^\| `(StreamTs\w+)`", MANUAL, re.MULTILINE)) == ALERTS
