"""The paged report and the overview, from an engine's own models."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from stream_ts import Engine
from stream_ts.errors import Refused
from stream_ts.events.codec import encode
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.serving import reports
from stream_ts.serving.overview import listing

NAMES = [f"e{number:02}" for number in range(30)]


@pytest.fixture(scope="module")
def engine():
    engine = Engine()
    engine.process(
        {"type": "experiment", "experiment": name, "arms": [1, 2]} for name in NAMES[::-1]
    )
    engine.process(
        {"type": "request", "experiment": name, "id": 1, "segment": "tv"} for name in NAMES[::3]
    )
    return engine


def pages_of(engine, segment, limit):
    feed = SimpleNamespace(
        models={name: engine.model(name) for name in NAMES}, ledger=engine.ledger
    )
    source = reports.Reports(feed, Connection("127.0.0.1:9", "unused", Security()))
    page = {"next": ""}
    while "next" in page:
        page = json.loads(encode(asyncio.run(source.page(segment, page["next"], limit))))
        yield page["experiments"]


@pytest.mark.parametrize(("segment", "sizes"), [(None, [10, 10, 10]), ("tv", [10])])
def test_the_pages_add_up_to_the_report(engine, segment, sizes):
    pages = list(pages_of(engine, segment, 10))
    assert list(map(len, pages)) == sizes
    whole = {name: report for page in pages for name, report in page.items()}
    assert list(whole.items()) == list(engine.report(segment)["experiments"].items())


def test_a_page_ends_early_once_it_has_many_arms(engine, monkeypatch):
    monkeypatch.setattr(reports, "PAGE_ARMS", 25)
    assert list(map(len, pages_of(engine, None, 1000))) == [13, 13, 4]


@pytest.mark.parametrize(("segment", "limit", "words"), [("pc", 1, "'pc'"), (None, 0, "1 to 1000")])
def test_an_unseen_segment_or_an_empty_page_is_refused(engine, segment, limit, words):
    with pytest.raises(Refused, match=words):
        next(pages_of(engine, segment, limit))


def test_the_overview_puts_what_needs_attention_first():
    def row(name, learning="on", warnings=(), selections=0):
        return {"name": name, "learning": learning, "warnings": warnings, "selections": selections}

    rows = [
        row("Paused", "paused"),
        row("warned", warnings=["late"]),
        row("busy", selections=9),
        row("idle"),
        row("done", "concluded", selections=99),
    ]
    assert listing(rows[::-1], "", "attention", 0, 9)["experiments"] == rows
    found = listing(rows, " D", "name", 1, 2)
    assert found == {"found": 4, "attention": 2, "experiments": [rows[3], rows[0]]}
    with pytest.raises(Refused, match="sort must be attention or name"):
        listing(rows, "", "age", 0, 9)
