import csv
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
    "utf-16": CLEAN.encode("utf-16"),
    "json lines": "".join(json.dumps(row) + "\n" for row in csv.DictReader(CLEAN.splitlines())),
    "json array": json.dumps(list(csv.DictReader(CLEAN.splitlines())), indent=2),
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
    rows = 'a,1,1.9e9,"two\nlines"\n\nb,0,1.3e9,\nc,0,1.3e9\nd,1,1.1e9,\n'
    found = read("title\n\narm,click,ts,note\n" + rows)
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
        ("hue,size,click\na,b,1", "'hue'.*--arm", {"arm": "hue"}, "arm", "a"),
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
        ("arm,click\ncaf\u00e9,1".encode("latin-1"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "unfinished gzip"),
        (b"PAR1 and no more", "log"),
        (b"PK\x03\x04", "save the table as CSV"),
        (dsjson() + dsjson(_outcomes=[]), "line 2.*multi-slot"),
        (dsjson(_label_ca={}), "continuous"),
        (dsjson(pdrop=1), "pdrop"),
        ("arm,revenue\na,$1\nb,\u20ac2", "one currency"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(read, content, message):
    with pytest.raises(StreamTsError, match=message):
        read(content)


def test_dsjson_arms_keep_their_names_when_their_order_changes(read):
    tea, milk = {"_tag": "tea"}, {"i": {"id": "milk"}}
    found = read(dsjson(c={"_multi": [tea, milk]}) + dsjson(c={"_multi": [milk, tea]}, pdrop=0.75))
    assert found["arm"] == ["milk", "tea"]
    assert found["offer"] == [("milk", "tea")] * 2
    assert (found["reward"], found["weight"]) == ([1, 1], [1, 4])


def test_a_deferred_action_counts_only_once_activated(read):
    activated = dsjson(DeferredAction=True, o=[{"ActionTaken": True}])
    found = read(dsjson(DeferredAction=True) + activated + dsjson(_skipLearn=True))
    assert found["line"] == [2]
    assert "lines 1, 3: deferred actions" in found["notes"][0]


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
        ["left out line 4: totals"],
    )
    assert read("arm,click\ntotal,1\nb,1\ntotal,0\n")["arm"] == ["total", "b", "total"]


def test_dsjson_goes_by_the_label_index_and_passes_over_what_vowpal_wabbit_does(read):
    actions = {"_multi": [{"_tag": "x"}, {"_tag": "y"}, {"_tag": "y"}]}
    good = dsjson(_labelIndex=2, _label_Action=1, a=[3, 1, 2], c=actions)
    skipped = ["checkpoint\n", good[:30] + "\n", dsjson(a=[]), dsjson(pdrop=1)]
    found = read("".join([*skipped, good, dsjson(_labelIndex=3, c=actions)]))
    assert (found["line"], found["arm"], found["offer"]) == ([5], ["y#2"], [("x", "y", "y#2")])
    assert [note.split(":")[0] for note in found["notes"]] == [
        f"left out {lines}" for lines in ("line 1", "lines 2, 6", "line 3", "line 4")
    ]


def test_dsjson_features_are_those_that_vowpal_wabbit_reads(read):
    actions = [{"_tag": "tea", "j": [{"hot": True}, {"size": 2}]}, {"_tag": "milk"}]
    found = read(dsjson(c={"u": {"age": 3, "_id": 7, "_text": "a b"}, "_multi": actions}))
    assert json.loads(found["context"][0]) == {
        "features": {"u": {"age": 3, "text": ["a", "b"]}},
        "candidates": {"tea": {"features": {"j": {"hot": True, "size": 2}}}},
    }


def test_named_columns_are_features_and_ids_stay_text(read):
    found = read("arm,click,u_age,u_id,os,x\na,1,3.5,7,,9\n", features=("u_*,os",))
    assert json.loads(found["context"][0]) == {"features": {"u_age": 3.5, "u_id": "7", "os": None}}


@pytest.mark.parametrize("header", ["time", "timestamp", "date"])
def test_a_number_that_is_no_plausible_time_is_ignored_unless_it_was_named(read, header):
    content = f"arm,click,{header}\na,1,12.5\nb,0,3\nb,0,2600000\n"
    assert read(content)["time"] == [-1] * 3
    with pytest.raises(StreamTsError, match="holds no times"):
        read(content, time=header)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("hour", "25030115"),
        ("ts", "202503011500"),
        ("Date,Hour", "20250301,15"),
        ("Day,Hour of day", "2025-03-01,15:00:00 - 15:59:59"),
        ("date,time", '"Mar 1, 2025",3 PM'),
        ("year,month,day,hour,minute", "2025,3,1,15,0"),
        ("first seen", "2025-03-01 15:00"),
    ],
)
def test_a_time_is_put_together_from_its_parts(read, header, cells):
    assert read(f"{header},arm,click\n{cells},a,1\n")["time"] == [1740841200000]


@pytest.mark.parametrize("order", ["arm", "reward"])
def test_a_sorted_file_does_not_look_like_a_trend(read, order):
    rows = [(arm, int(row < wins)) for row in range(400) for arm, wins in [("a", 40), ("b", 80)]]
    found = read(
        "arm,click\n" + "".join(f"{a},{r}\n" for a, r in (sorted(rows) if order == "arm" else rows))
    )
    assert found["arm"][:400].count("a") == 200
    assert sum(found["reward"][:400]) == 60
