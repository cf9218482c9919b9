import time

from tests.support import produce, read_topic, wait_for
from tests.worker.looking import (
    assert_exact,
    counters,
    events,
    experiment,
    get,
    scraped,
    total,
)

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def test_every_view_agrees_for_every_codec_and_after_a_restart_with_no_files(
    install, connection, tmp_path, monkeypatch
):
    folder = tmp_path / "empty"
    folder.mkdir()
    monkeypatch.chdir(folder)
    worker = install.start_worker()
    install.wait_for_group()
    for codec in CODECS:
        traffic = events("request", codec, range(500)) + events("click", codec, range(0, 500, 5))
        produce(connection, [experiment(codec), *traffic], **{"compression.type": codec})
    before = assert_exact(install).counts
    assert [total(before, codec, "wins") for codec in CODECS] == [100] * 5
    install.stop_worker(worker)
    assert list(folder.iterdir()) == []

    port = install.workers[install.start_worker()]
    statuses = set()
    while 200 not in statuses:
        statuses.add(wait_for(lambda: get(port, "/readyz")[0], 150))
        seen = scraped(install)
        assert seen.items() <= counters(before).items(), "a counter stepped back"
        time.sleep(0.02)
    assert statuses == {503, 200}
    assert seen == counters(before), "it was ready before it had recovered"
    assert get(port, "/healthz")[0] == 200

    produce(connection, events("request", "zstd", [7, 500]) + events("click", "zstd", [0, 1]))
    after = assert_exact(install)
    assert (after.repeated, after.counts["ledger", "duplicate"]) == (0, 2)
    assert total(after.counts, "zstd", "wins") == 101


def test_unkeyed_input_counts_and_windows_close_on_an_idle_topic(install, connection):
    install.start_worker()
    install.wait_for_group()
    names = [f"x{n}" for n in range(6)]
    traffic = [experiment(name, window=3) for name in names]
    for name in names:
        traffic += events("click", name, range(10)) + events("request", name, range(50))
    produce(connection, traffic, key=lambda _: None, **{"sticky.partitioning.linger.ms": 0})
    unkeyed = [r for r in read_topic(connection, connection.topics.events) if not r.key()]
    assert len({record.partition() for record in unkeyed}) == 4

    counts = assert_exact(install, closing_s=3).counts
    assert {(total(counts, n, "wins"), total(counts, n, "losses")) for n in names} == {(10, 40)}


def test_an_outage_longer_than_the_window_loses_no_click_keyed_by_user(install, connection):
    def by_user(event):
        return f"user-{event['id']}"

    window, names = 5, ("x", "y", "z")
    worker = install.start_worker()
    produce(connection, [experiment(name, window) for name in names])
    install.wait_for_group()
    produce(connection, events("request", "x", range(1000)))
    install.stop_worker(worker)

    def each(kind, ids):
        return [event for name in names for event in events(kind, name, ids)]

    produce(connection, events("click", "x", range(100)), key=by_user)
    produce(connection, each("click", range(1000, 1100)), key=by_user)  # Early.
    produce(connection, each("request", range(1000, 2000)))
    produce(connection, each("click", range(1100, 1300)), key=by_user)
    # The clicks that follow lie several fetches behind these, as do the parcels of those above.
    produce(connection, each("request", range(2000, 40_000)))
    time.sleep(window + 2)
    produce(connection, each("click", range(1300, 1350)), key=by_user)  # Too late.
    install.start_worker()
    install.start_worker()
    install.wait_for_group()

    truth = assert_exact(install, closing_s=window)
    assert [total(truth.counts, name, "wins") for name in names] == [400, 300, 300]
    assert (truth.counts["ledger", "unmatched"], truth.repeated) == (150, 0)
