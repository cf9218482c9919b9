import json
import re
from pathlib import Path

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.events.codec import decode
from stream_ts.events.config import load_experiments, load_sources
from stream_ts.events.sources import Source
from stream_ts.events.translation import Translator

FILE = """
[sources.sales]
topic = "tracking"
type = "reward"
fields = { id = "data.ids.0", value = "data.price", segment = "geo.country" }
constants = { experiment = "home" }
where = { "meta.kind" = ["sale", "renewal"], "meta.version" = 2 }
since = 2026-01-01
"""
NOW = 1_800_000_000_000
SALE = {"meta": {"kind": "sale", "version": "2"}, "data": {"ids": [7], "price": 0}}


@pytest.fixture
def sales(tmp_path):
    (tmp_path / "sources.toml").write_text(FILE)
    return Translator(load_sources(tmp_path / "sources.toml")["tracking"])


def mapped(record, type="request", key=None, headers=None, constants=None, where=None, **fields):
    """The events of one record, each of which a worker would accept, or else its refusal."""
    table = {"topic": "t", "type": type, "fields": fields, "where": where or {}}
    source = Source(table | {"constants": {"experiment": "x"} if constants is None else constants})
    events, refusal = Translator([source]).translate(
        json.dumps(record).encode(), NOW, (key, headers)
    )
    assert [str(decode(raw).experiment) for _, raw in events] == [name for name, _ in events]
    return refusal or [json.loads(raw) for _, raw in events]


@pytest.mark.parametrize("kind", ["sale", "renewal"])
@pytest.mark.parametrize("frame", [b"", b"\0\0\0\0\7"])
def test_a_record_becomes_an_event_by_paths_and_constants(sales, kind, frame):
    record = SALE | {"meta": {"kind": kind, "version": 2.0}}
    ((experiment, raw),), refusal = sales.translate(frame + json.dumps(record).encode(), NOW)
    assert (experiment, refusal) == ("home", None)
    assert json.loads(raw) == {"type": "reward", "experiment": "home", "id": 7, "value": 0}


@pytest.mark.parametrize(
    ("record", "time"), [({"meta": {"kind": "view", "version": 2}}, NOW), ([], NOW), (SALE, 5)]
)
def test_records_outside_the_filter_are_passed_over(sales, record, time):
    assert sales.translate(json.dumps(record).encode(), time) == ([], None)


@pytest.mark.parametrize(
    ("raw", "reason", "words"),
    [
        (json.dumps(SALE | {"data": {"ids": [7]}}).encode(), "missing_field", "data.price"),
        (b"{", "bad_json", "truncated"),
        (None, "bad_json", "truncated"),
        (b"\0\0\0\0\7\x06abc", "bad_json", 'format = "avro" or format = "protobuf"'),
    ],
)
def test_a_record_that_cannot_be_mapped_is_refused_and_is_not_a_win(sales, raw, reason, words):
    events, refusal = sales.translate(raw, NOW)
    assert (events, refusal.reason) == ([], reason)
    assert words in refusal.message


def test_a_field_can_come_from_the_key_a_header_or_several_paths():
    record, headers = {"session": "s1", "slot": 2.0}, [("x.kind", b"view"), ("geo", b"DE")]
    fields = {"id": "r-{session}/{slot}/{@header.geo}", "segment": "@header.geo"}
    where = {"@header.x.kind": "view"}
    (event,) = mapped(record, key=b"u7", headers=headers, where=where, user="@key", **fields)
    assert (event["id"], event["segment"], event["user"]) == ("r-s1/2/DE", "DE", "u7")
    assert mapped(record, where=where, **fields) == []
    assert mapped(record, key=b'{"who": 7}', id="@key.who")[0]["id"] == 7
    assert mapped(record, key=b"u7", id="@key.who").reason == "missing_field"
    assert mapped(record, id="{session}-{absent}").reason == "missing_field"


@pytest.mark.parametrize(
    ("paths", "features"),
    [
        ("ua", {"device": "phone"}),
        (["ua.device", "hour", "absent"], {"ua.device": "phone", "hour": 0}),
        ({"d": "ua.device", "when": {"h": "hour"}}, {"d": "phone", "when": {"h": 0}}),
    ],
)
def test_features_come_from_one_path_or_several(paths, features):
    record = {"id": 1, "ua": {"device": "phone"}, "hour": 0}
    assert mapped(record, id="id", features=paths)[0]["features"] == features


def test_candidates_come_from_a_list_of_objects():
    ads = [{"ad": 7, "bid": 1.4, "fit": 0.8}, {"ad": "blue"}]
    shape = {"each": "ads", "arm": "ad", "value": "bid", "features": ["fit"]}
    (event,) = mapped({"id": 1, "ads": ads}, id="id", candidates=shape)
    assert event["candidates"] == {"7": {"value": 1.4, "features": {"fit": 0.8}}, "blue": {}}
    for record in ({"id": 1}, {"id": 1, "ads": [{"bid": 1}]}):
        assert mapped(record, id="id", candidates=shape).reason == "missing_field"


def test_one_purchase_pays_its_user_in_several_experiments():
    order = {"who": "u7", "total": 59.9, "order": "o-1", "in": ["a", "b", "a"], "kind": "purchase"}
    fields = {"id": "view", "user": "who", "value": "total", "reward_id": "order", "goal": "kind"}
    paid = {"type": "reward", "user": "u7", "value": 59.9, "reward_id": "o-1", "goal": "purchase"}
    expected = [paid | {"experiment": name} for name in "ab"]
    assert mapped(order, "reward", constants={"experiment": ["a", "b"]}, **fields) == expected
    assert mapped(order, "reward", constants={}, experiment="in", **fields) == expected
    for lacking in ("who", "kind"):
        assert mapped(order | {lacking: None}, "reward", **fields).reason == "missing_field"


@pytest.mark.parametrize("load", [load_sources, load_experiments])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("value =", "valu =", "fields.valu is not a field of a reward.*write value"),
        ("experiment =", "arm =", "a reward needs experiment"),
        ("where", "were", "were is not a setting of a source.*write where"),
        ('"reward"', '"sale"', "type must be \"request\" or.*not 'sale'"),
        ('topic = "tracking"', "", "topic is missing"),
        ('"tracking"', '"tracking "', "topic must be a Kafka topic's name.*not 'tracking '"),
        ('"tracking"', '""', "topic must be a Kafka topic's name"),
        ("since =", 'format = "xml"\nsince =', 'format must be "json" or "avro" or "protobuf"'),
        ("2026-01-01", '"soon"', "since must be a date"),
        ('"meta.version"', "meta.version", "where.meta must be.*quote a dotted path"),
        ('"data.price"', "5", "fields.value must be a path in quotes"),
        ('"data.ids.0"', '"{a}-{b"', "fields.id has a stray brace"),
        ('"home"', "[]", "constants.experiment cannot be"),
        ("experiment =", "id = 1, experiment =", "id is in both"),
        ("\n[", FILE.replace("sales", "a") + 'format = "avro"\n[', "the same format"),
    ],
)
def test_a_mistake_in_a_source_is_named_by_every_command(tmp_path, load, old, new, message):
    (tmp_path / "sources.toml").write_text(FILE.replace(old, new))
    with pytest.raises(StreamTsError, match=rf"\[sources.sales\]: .*{message}"):
        load(tmp_path / "sources.toml")


def test_the_manuals_examples_load_and_its_first_gives_the_event_that_it_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    (tmp_path / "all.toml").write_text("".join(re.findall(r"```toml(.*?)```", page, re.S)))
    record, event = re.search(r"```json(.*?)```.*?counts as `(.*?)`", page, re.S).groups()
    translator = Translator(load_sources(tmp_path / "all.toml")["tracking"])
    ((_, raw),), _ = translator.translate(record.encode(), NOW)
    assert json.loads(raw) == json.loads(event)
