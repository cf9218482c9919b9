"""Tries as rows, in each format."""

import csv
import json

import duckdb
import pytest

from stream_ts.offline.export.row_files import writer_for
from stream_ts.offline.export.rows import Rows, tries_of
from stream_ts.offline.logs.log import Log
from stream_ts.offline.spool import Spool
from tests.offline.logs import START, event, invoke, read, tick, write
from tests.upgrade.stored import FOLDER, REPORTS

OWN = {"page": "=1+1", "Arm": "mine", 'x"; --': 1, "big": 2**70, "mixed": 1, "share": 1}
SHOP = [
    event("experiment", START, arms=["a", "b"], reward="amount", sticky=True, goals=["buy", "see"]),
    event("decision", START + 1, "d1", arm="a", user="u1", features={"hour": 9}, **OWN),
    event("decision", START + 2, "d2", arm="b", user="@u2", mixed={"n": [2]}, share=-0.5),
    event("decision", START + 3, "back", arm="a", user="u1"),
    event("reward", START + 4, user="u1", goal="buy", value=30),
    event("reward", START + 5, user="u1", goal="buy", value=-5),
    event("reward", START + 6, user="@u2", goal="see", value=2),
    tick(START + 9000),
    event("decision", START + 9001, "open", arm="b"),
]


def exported(log, path):
    with Spool() as spool, path.open("wb") as file:
        writer_for(path)(Rows((one for one in tries_of(Log(log)) if one.tried), spool), file)
    return path


def test_rows_have_outcomes_and_own_fields(tmp_path):
    rows = read(exported(write(tmp_path / "log", SHOP), tmp_path / "rows.jsonl"))
    first, second, last = sorted(rows, key=lambda row: row["time"])
    assert first.items() >= {"id": "d1", "user": "u1", "won": True, "reward": 25}.items()
    assert first.items() >= {"position": 1, "features": {"hour": 9}, "page": "=1+1"}.items()
    assert first["other"] == {"Arm": "mine", 'x"; --': 1}
    assert (second["won"], second["goal_see"], second["closed"]) == (False, 2, True)
    assert (last["id"], last["closed"], last["page"]) == ("open", False, None)


def test_csv_keeps_text_from_being_a_formula(tmp_path):
    with exported(write(tmp_path / "log", SHOP), tmp_path / "rows.csv").open() as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert (rows["d1"]["page"], rows["d2"]["user"], rows["d2"]["share"]) == (
        "'=1+1",
        "'@u2",
        "-0.5",
    )
    assert json.loads(rows["d1"]["features"]) == {"hour": 9}


def test_parquet_has_a_type_for_each_column(tmp_path):
    table = duckdb.read_parquet(
        str(exported(write(tmp_path / "log", SHOP), tmp_path / "r.parquet"))
    )
    found = table.order("time").select("epoch(time), big, mixed, share, won").fetchall()
    assert found[:2] == [
        (START + 1, str(2**70), "1", 1.0, True),
        (START + 2, None, '{"n":[2]}', -0.5, False),
    ]
    empty = exported(write(tmp_path / "log", SHOP[:1]), tmp_path / "empty.parquet")
    assert duckdb.read_parquet(str(empty)).select("arm").fetchall() == []


def test_rows_add_up_to_the_report(tmp_path):
    rows = read(exported(FOLDER / "export.jsonl.gz", tmp_path / "rows.jsonl"))
    for name in ("basket", "shelf", "mail"):
        for arm, figures in REPORTS[""]["experiments"][name]["arms"].items():
            won = [row["won"] for row in rows if (row["experiment"], row["arm"]) == (name, arm)]
            assert (sum(won), won.count(False)) == (
                figures["wins"],
                figures["losses"] + figures["pending"],
            )
    assert {"name": 7} in [row["user"] for row in rows]


@pytest.mark.parametrize(
    "options", [("x.parquet",), ("x.CSV.gz",), ("x.xlsx", "--rows"), ("x.parquet.gz", "--rows")]
)
def test_no_file_gets_another_format_than_its_name_says(options, tmp_path, monkeypatch, connection):
    monkeypatch.chdir(tmp_path)
    assert "--rows" in invoke("export", "-o", *options, connection=connection, fails=True).stderr
    assert not list(tmp_path.iterdir())
