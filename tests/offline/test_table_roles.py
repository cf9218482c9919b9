"""Which column is taken for what, and when an ignored one stops the reading."""

from collections import Counter

import numpy as np
import pytest

from stream_ts.errors import StreamTsError
from stream_ts.offline.logs.table_log import TableLog
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.table import open_table

# Every table here that is not given another result comes to these tries and rewards.
TOTALS = {"A": (1000, 50), "B": (100, 20)}


@pytest.fixture
def opened(tmp_path):
    def opened(content, **options):
        (tmp_path / "table").write_text(content, encoding="utf-8")
        return open_table(tmp_path / "table", Columns(**options))

    return opened


@pytest.fixture
def totals(opened):
    def totals(content, **options):
        tries, rewards = Counter(), Counter()
        with opened(content, **options) as table:
            for rows in table.chunks():
                for arm, count, reward in zip(rows.arm, rows.tries, rows.reward, strict=True):
                    tries[arm] += count
                    rewards[arm] += reward
        return {arm: (tries[arm], round(rewards[arm], 6)) for arm in tries}

    return totals


def visitors(header, row):
    """A row for each try of `TOTALS`, in random order."""
    random = np.random.default_rng(0)
    tries = [(arm, int(n < wins)) for arm, (count, wins) in TOTALS.items() for n in range(count)]
    rows = (row(n, *tries[at], random) for n, at in enumerate(random.permutation(len(tries))))
    return "\n".join([header, *(",".join(map(str, cells)) for cells in rows)])


READ = {
    "ad platform": "Ad report\nAd status,Ad group,Ad name,Clicks,Impr.,CTR,Cost / conv.\n"
    'Enabled,Shoes,A,50,"1,000",5%,4\nPaused,Shoes,B,20,100,20%,4\n'
    'Total: Search, --, --,9,"30",5%,4\n\n\u00a92025 The Platform. All rights reserved.\n',
    "unlabelled total first": "Ad name,Reach,Impressions,Link clicks\n,9,1100,70\n"
    "A,800,1000,50\nB,90,100,20\n",
    "analytics": "# Free form\nVariant,Sessions,Total users,Key events\n,1400,9,80,Grand total\n"
    "A,1000,700,50\nB,100,80,20\n(not set),300,200,10\n",
    "subtotals": "Ad,Device,Views,Clicks\nA,tv,600,30\nA,pc,400,20\nA Total,,1000,50\n"
    "B,tv,100,20\nB,Total,100,20\nGrand Total,,1100,70\n",
    "total in any language": "ad;views;clicks\nA;1.000;50\nB;100;20\nGesamt;1.100;70\n",
    "all users": "arm,who,views,wins\nA,All users,1000,50\nA,New,700,40\nA,Old,300,10\n"
    "B,All users,100,20\n",
    "an order's total": visitors("arm,converted,total", lambda n, arm, won, r: (arm, won, won * n)),
    "rate": "variant,users,conversion_rate\nA,1000,0.05\nB,100,0.2\n",
    "percent": "variant,users,CTR (%)\nA,1000,5\nB,100,20\n",
    "n": "variant,n,converted\nA,1000,50\nB,100,20\n",
    "losses": "group,converted,not converted\nA,50,950\nB,20,80\n",
    "clicks as tries": "Ad,Clicks,Conversions\nA,1000,50\nB,100,20\n",
    "frequencies": "variant,converted,users\nA,yes,50\nA,no,950\nB,yes,20\nB,no,80\n",
    "frequencies of amounts": "variant,revenue,count\nA,5,10\nA,0,990\nB,10,2\nB,0,98\n",
    "wide sums": "date,A_visitors,A_orders,B_visitors,B_orders\n2025-03-01,1000,50,100,20\n",
    "nested json": '{"data": {"variation_id": "A", "views": "1000", "clicks": 50}}\n'
    '{"data": {"variation_id": "B", "views": 100, "clicks": 20.0}}\n',
    "visitors with counts of their own": visitors(
        ",user id,test group,converted,total ads,sessions,most ads hour",
        lambda n, arm, won, r: (n, 7 * n, arm, bool(won), r.integers(99), r.integers(1, 9), n % 24),
    ),
    "visitors without ids": visitors(
        "variant,page_views,price,converted",
        lambda n, arm, won, r: (arm, r.integers(1, 15), {"A": 3, "B": 59}[arm], won),
    ),
    "a step on the way to the reward": visitors(
        "variant,reached_cart,converted",
        lambda n, arm, won, r: (arm, int(won or r.random() < {"A": 0.01, "B": 0.5}[arm]), won),
    ),
    "an id that is the arm's": visitors("id,ad,click", lambda n, arm, won, r: (ord(arm), arm, won)),
    "an id that a spreadsheet rounded": visitors(
        "id,ad,click", lambda n, arm, won, r: (f"1.{n // 3}E+19", arm, won)
    ),
    "impressions and clicks apart": visitors(
        "impression_id,ad,event",
        lambda n, arm, won, r: (n, arm, "view" + f"\n{n},{arm},click" * won),
    ),
}


@pytest.mark.parametrize("kind", READ)
def test_a_table_is_read_without_options(totals, kind):
    assert totals(READ[kind]) == TOTALS


STOPPED = [
    (
        "Anzeige;Einblendungen;Klicks\nA;1000;50\nB;100;20\n",
        {"reward": "Klicks"},
        "tries",
        "Einblendungen",
    ),
    ("variant,converted,Anzahl\nA,1,50\nA,0,950\nB,1,20\nB,0,80\n", {}, "count", "Anzahl"),
    ("ad,Abrufe,clicks\nA,1000,50\nB,100,20\n", {}, "tries", "Abrufe"),
    ("arm,os,views,wins\nA,x,50,15\nA,y,950,35\nB,x,80,20\nB,y,20,0\n", {}, "segment", "os"),
]


@pytest.mark.parametrize(("content", "given", "role", "column"), STOPPED)
def test_an_ignored_column_that_could_change_the_answer_stops_it(
    totals, content, given, role, column
):
    with pytest.raises(StreamTsError, match=f"(?=.*'{column}')(?=.*--{role})"):
        totals(content, **given)
    assert totals(content, **given, **{role: column}) == TOTALS


def test_arms_of_different_campaigns_are_not_pooled_unasked(opened):
    content = "Campaign,Ad,Impr.,Clicks\nx,A,5000,500\nx,B,5000,520\ny,C,9000,20\ny,D,9000,26\n"
    with pytest.raises(StreamTsError, match="--experiment-column 'Campaign'"), opened(content):
        pass
    with opened(content, experiment="Campaign") as table:
        assert table.arms == {"x": ["A", "B"], "y": ["C", "D"]}
    with opened(content, ignore=("Campaign",)) as table:
        assert table.arms == {None: ["A", "B", "C", "D"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("arm,goal,users,wins\nA,x,900,5\nA,y,900,90\nB,x,800,9\nB,y,800,7", "each 'goal' has"),
        ("arm,cumulative users,wins\nA,100,5\nA,200,9\nB,100,9", "running total"),
        (
            "arm,users,wins\n" + "".join(f"{a},{n}00,{n}\n" for n in range(1, 7) for a in "AB"),
            "could be running totals",
        ),
        ("variant,bounced\nA,1\nB,0", "no column for the reward"),
        ("variant,converted,count\nA,1,5\nA,1,2\nA,0,9\nB,0,3", "--count"),
    ],
)
def test_figures_that_may_not_mean_what_they_seem_are_not_added_up(totals, content, message):
    with pytest.raises(StreamTsError, match=message):
        totals(content)


def test_an_arm_may_be_called_total(totals):
    found = totals("Ad,Impressions,Clicks\nTotal Gym offer,5000,30\nTotal,400,20\n")
    assert found == {"Total Gym offer": (5000, 30), "Total": (400, 20)}


def test_another_outcome_with_another_winner_is_pointed_out(opened):
    with opened("ad,views,clicks,orders\nA,1000,50,9\nB,1000,90,2\n") as table:
        assert table.notes == ["by 'orders', the best arm would be 'A' (see --reward)"]


def test_orders_of_one_id_add_up_and_a_repeat_does_not(totals):
    assert totals("id,arm,revenue\n1,A,0\n1,A,5\n1,A,5\n1,A,95\n2,A,0\n") == {"A": (2, 100)}


def test_dated_sums_come_in_time_order_and_no_fraction_of_a_win_is_lost(opened):
    rows = ["2025-03-03,A,1,3", "2025-03-01,A,90,0.4", "2025-03-02,A,90,0.4", "2025-03-02,B,9,1"]
    with opened("\n".join(["date,ad,views,conversions", *rows])) as table:
        (stretch,) = TableLog(table, "table", "x").stretches()
    _, *events = stretch.events
    assert [event.ts for event in events] == [1740787200 + day * 86400 for day in range(3)]
    own = [change for event in events for change in event.changes if change.arm == "A"]
    assert [(change.wins, change.losses) for change in own] == [(0, 90), (3, 87), (1, 0)]
    assert sum(change.evidence.wins for change in own) == pytest.approx(3.8)
