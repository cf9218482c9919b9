import json

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_sources
from stream_ts.events.sources import translate

FILE = """
[sources.sales]
topic = "tracking"
type = "reward"
fields = { id = "data.ids.0", value = "data.price", segment = "geo.country" }
constants = { experiment = "home" }
where = { "meta.kind" = "sale", "meta.version" = 2 }
since = 2026-01-01
"""
NOW = 1_800_000_000_000
SALE = {"meta": {"kind": "sale", "version": "2"}, "data": {"ids": [7], "price": 0}}


def load(tmp_path, text=FILE):
    (tmp_path / "sources.toml").write_text(text)
    return load_sources(tmp_path / "sources.toml")["tracking"]


def test_a_record_becomes_an_event_by_paths_and_constants(tmp_path):
    ((experiment, raw),) = translate(load(tmp_path), json.dumps(SALE).encode(), NOW)
    assert experiment == "home"
    assert json.loads(raw) == {"type": "reward", "experiment": "home", "id": 7, "value": 0}


@pytest.mark.parametrize(
    ("record", "time"), [({"meta": {"kind": "view"}}, NOW), ([], NOW), (SALE, 5)]
)
def test_records_outside_the_filter_are_passed_over(tmp_path, record, time):
    assert list(translate(load(tmp_path), json.dumps(record).encode(), time)) == []


def test_a_record_without_its_value_is_refused_and_is_not_a_win(tmp_path):
    raws = json.dumps(SALE | {"data": {"ids": [7]}}).encode(), b"{", None
    refusals = [one for raw in raws for one in translate(load(tmp_path), raw, NOW)]
    assert [refusal.reason for refusal in refusals] == ["missing_field", "bad_json", "bad_json"]
    assert "data.price" in refusals[0].message


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [("value =", "valu =", "valu"), ("experiment =", "arm =", "experiment"), ("where", "if", "if")],
)
def test_a_mistake_in_a_source_is_named(tmp_path, old, new, named):
    with pytest.raises(StreamTsError, match=rf"sources.sales.*{named}"):
        load(tmp_path, FILE.replace(old, new))
