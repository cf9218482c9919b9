import gzip
import json
import math

import duckdb
import numpy as np
import pytest

from stream_ts.errors import StreamTsError
from stream_ts.offline.files import format_of
from stream_ts.offline.tables import table
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.table import open_table

CLEAN = """time,arm,reward,propensity
2025-01-02T10:00:00Z,07,1,0.5
2025-01-13T15:30:00Z,7,0,0.25
2025-02-01T00:00:00Z,"a,b",1234.5,0.125
"""
TIMES = [1735812000000, 1736782200000, 1738368000000]
EXPECTED = {
    "time": TIMES,
    "arm": ["07", "7", "a,b"],
    "reward": [1, 0, 1234.5],
    "propensity": [0.5, 0.25, 0.125],
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "it's [a]*.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, Columns(**options)) as found:
            chunks = list(found.chunks())
        columns = {
            name: np.concatenate([getattr(chunk, name) for chunk in chunks]).tolist()
            for name in chunks[0].__slots__
        }
        return columns | {"notes": found.notes, "arms": found.arms}

    return read


def with_times(*times):
    lines = CLEAN.splitlines()
    rows = [
        f'"{time}",{line.partition(",")[2]}' for time, line in zip(times, lines[1:], strict=True)
    ]
    return "\n".join([lines[0], *rows])


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom and mixed line ends": "\ufeff" + CLEAN.replace("\n", "\r\n", 2),
    "title and blank rows": "Clicks, by arm\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "header case": CLEAN.replace("time,arm,reward,propensity", "TS, Item ID ,CLICK,pscore"),
    "out of order": "\n".join(CLEAN.splitlines()[i] for i in (0, 3, 1, 2)),
    "german": "Datum\ntime;arm;reward;propensity\n02.01.2025 10:00;07;1;0,5\n"
    "13.01.2025 15:30;7;0;0,25\n01.02.2025;a,b;1.234,5;12,5 %\n",
    "tabs, date and time apart": "date\ttime\tarm\treward\tprob\n2025/01/02\t10:00\t07\tTRUE\t.5\n"
    "2025/01/13\t15:30\t7\tno\t2.5E-1\n2025/02/01\t0:00\ta,b\t1,234.5\t0.125\n",
    "american": with_times("1/2/25 10:00 AM", "1/13/25 3:30 PM", "2/1/25 12:00 AM"),
    "named months": with_times(
        "Thu, 02 Jan 2025 11:00 +0100", "January 13, 2025 15:30", "1-Feb-25"
    ),
    "milliseconds": with_times(*TIMES),
    "seconds": with_times(*(time / 1000 for time in TIMES)),
    "day numbers": with_times(*(time / 86_400_000 + 25569 for time in TIMES)),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    found = read(SAVED[form])
    assert {name: found[name] for name in EXPECTED} == EXPECTED


def test_parquet_reads_like_text(read, tmp_path):
    duckdb.sql(
        """FROM (VALUES (TIMESTAMP '2025-01-13 15:30', 7.0::DOUBLE, false, 0.25, 2),
                        (TIMESTAMP '2025-01-02 10:00', 8.0, true, 0.5, 1))
           t(ts, "the ""ad"" shown", click, prob, position)"""
    ).write_parquet(str(tmp_path / "p"))
    found = read(gzip.compress((tmp_path / "p").read_bytes()), arm='the "ad" shown')
    assert found["arm"] == ["8", "7"]
    assert (found["time"], found["reward"]) == (TIMES[:2], [1, 0])
    assert (found["line"], found["position"]) == ([2, 1], [0, 1])


def test_lines_are_the_files_own_and_chunks_keep_time_order(read, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
    found = read('title\n\narm,click,ts,note\na,1,9,"two\nlines"\n\nb,0,3,\nc,0,3\nd,1,1,\n')
    assert (found["arm"], found["line"]) == (list("dbca"), [9, 7, 8, 4])


def test_a_named_column_is_only_a_name(read):
    found = read('"x"";DROP TABLE cells;--",click\na,1\n', arm='x";DROP TABLE cells;--')
    assert found["arm"] == ["a"]


def test_impossible_propensities_are_not_replaced(read):
    found = read(
        "arm,click,prob\n" + "".join(f"a,1,{p}\n" for p in ("", 0, -1, 1.5, "NaN", "x", 1))
    )
    assert list(map(math.isnan, found["propensity"])) == [True] * 6 + [False]


def test_a_repeated_row_counts_once_and_is_named(read):
    found = read("id,arm,click\n1,a,1\n2,a,1\n1,a,1\n")
    assert found["id"] == ["1", "2"]
    assert "line 4" in found["notes"][0]


@pytest.mark.parametrize(
    ("content", "message", "options", "column", "value"),
    [
        ("arm,click,ts\na,1,02/01/2025", "--day-first", {"day_first": True}, "time", 1735776000000),
        (
            "arm,click,ts\na,1,01/02/2025",
            "--day-first",
            {"day_first": False},
            "time",
            1735776000000,
        ),
        ('arm,click\na,"1,234"', "--decimal", {"decimal": "point"}, "reward", 1234),
        ("arm;click\na;1.234", "--decimal", {"decimal": "comma"}, "reward", 1234),
        ("arm,click\na,", "line 2.*--empty-reward", {"empty_reward": 0}, "reward", 0),
        ("arm,click,revenue\na,1,5", "'click', 'revenue'", {"reward": "Revenue"}, "reward", 5),
        ("banner,click\na,1", "'banner'.*--arm", {"arm": "banner"}, "arm", "a"),
        ("arm,click,slot\na,1,top", "line 2.*'top'", {"position": ""}, "position", 0),
    ],
)
def test_doubt_stops_the_reading_until_an_option_settles_it(
    read, content, message, options, column, value
):
    with pytest.raises(StreamTsError, match=message):
        read(content)
    assert read(content, **options)[column] == [value]


def dsjson(**fields):
    event = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "a": [2, 1]}
    return json.dumps(event | fields) + "\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("arm,click\n", "no rows"),
        ("arm,click\na,1\n,1\n", "arm on line 3"),
        ("arm,click\na,1\nb,0,5\n", "line 3 has 3 cells"),
        ('arm,click\n"a,1\nb,0\n', "line 2 has a stray or unclosed quote"),
        ("arm,click,ts\na,1,2025-01-01\nb,1,soon\n", "time on line 3: found 'soon'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "unfinished gzip"),
        (b"PAR1 and no more", "log"),
        (b"PK\x03\x04", "save the table as CSV"),
        (dsjson() + dsjson(_outcomes=[]), "line 2.*multi-slot"),
        (dsjson(_label_ca={}), "continuous"),
        (dsjson(pdrop=1), "pdrop"),
        (dsjson(c={"_multi": [{"_tag": "x"}, {"_tag": "x"}]}), "same _tag"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(read, content, message):
    with pytest.raises(StreamTsError, match=message):
        read(content)


def test_dsjson_arms_keep_their_names_when_their_order_changes(read):
    tea, milk = {"_tag": "tea"}, {"i": {"id": "milk"}}
    found = read(dsjson(c={"_multi": [tea, milk]}) + dsjson(c={"_multi": [milk, tea]}, pdrop=0.75))
    assert found["arm"] == ["milk", "tea"]
    assert found["candidates"] == [("milk", "tea")] * 2
    assert (found["reward"], found["weight"]) == ([1, 1], [1, 4])


def test_a_deferred_action_counts_only_once_activated(read):
    activated = dsjson(DeferredAction=True, o=[{"ActionTaken": True}])
    found = read(dsjson(DeferredAction=True) + activated + dsjson(_skipLearn=True))
    assert found["line"] == [2]
    assert "2 deferred actions" in found["notes"][0]


def test_the_format_is_told_from_the_content(tmp_path):
    samples = {"events": '\ufeff\n{"type": "tick", "ts": 1}', "dsjson": dsjson(), "csv": CLEAN}
    for kind, content in samples.items():
        (tmp_path / "log.txt").write_bytes(gzip.compress(content.encode()))
        assert format_of(tmp_path / "log.txt") == kind


@pytest.mark.parametrize("names", [("Red", "red"), ("07", "7"), ("7", "7.0")])
def test_names_that_look_alike_stay_apart_and_are_pointed_out(read, names):
    found = read("arm,click\n{},1\n{},0\n".format(*names))
    assert found["arms"] == {None: list(names)}
    assert found["notes"] == ["{!r} and {!r} count as two arms".format(*names)]


def test_an_accent_is_the_same_however_it_is_encoded(read):
    assert read("arm,click\ncaf\u00e9,1\ncafe\u0301,0\n")["arms"] == {None: ["caf\u00e9"]}


def test_a_last_row_of_totals_is_left_out_and_an_arm_named_total_is_not(read):
    found = read("arm,click\na,1\nb,1\nTotal,2\n")
    assert (found["arm"], found["notes"]) == (
        ["a", "b"],
        ["left out line 4, which is a row of totals"],
    )
    assert read("arm,click\ntotal,1\nb,1\ntotal,0\n")["arm"] == ["total", "b", "total"]


def test_a_table_of_sums_is_not_taken_for_impressions(read):
    with pytest.raises(StreamTsError, match="look like sums"):
        read("variant,impressions,clicks\nA,1000,30\nB,1000,50\n", reward="clicks")
