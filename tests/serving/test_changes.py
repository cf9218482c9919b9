import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_ts.errors import Refused
from stream_ts.events.messages import Reset
from stream_ts.kafka.reading import end_offsets
from stream_ts.serving.change import make_changes
from tests.serving.install import ADMIN_TOKEN, SECOND_ADMIN, bearing, path_of
from tests.support import run

ADMIN = bearing(ADMIN_TOKEN)


def etag(site, name):
    return site.call("GET", path_of(name)).headers["ETag"]


def test_a_patch_changes_only_what_it_names(site):
    name = site.create(window="2d", holdout={"arm": "a", "share": 0.1}, half_life="1h")
    patch = {"arms": {"b": {"paused": True}, "c": None, "d": {"payload": [1]}}, "half_life": None}
    settings = site.ok("PATCH", path_of(name), patch)["settings"]
    assert settings["arms"] == {"a": {}, "b": {"paused": True}, "d": {"payload": [1]}}
    assert (settings["window"], settings["half_life"]) == ("2d", None)
    assert settings["holdout"] == {"arm": "a", "share": 0.1}


def test_a_bad_patch_names_its_field_and_changes_nothing(site):
    name = site.create()
    before = etag(site, name)
    for patch, field in [
        ({"windw": None}, "windw"),
        ({"window": "soon"}, "window"),
        ({"arms": {"a": {"value": -1}}}, "arms.a.value"),
        ({"arms": {"a": {"url": "javascript:alert(1)"}}}, "arms.a.url"),
        ({"arms": None}, "arms"),
        ({"winner": "z"}, "winner"),
        ({"author": "someone else"}, "author"),
    ]:
        refused = site.call("PATCH", path_of(name), patch)
        assert (refused.status, refused.json["field"]) == (400, field)
    assert site.call("PATCH", path_of("nope"), {}).status == 404
    assert etag(site, name) == before


def test_of_two_editors_on_two_servers_only_one_changes_what_both_read(site, locked):
    name = site.create()
    read = {"If_Match": etag(site, name)}
    with ThreadPoolExecutor() as pool:
        patch = pool.submit(site.call, "PATCH", path_of(name), {"seed": 1}, **read)
        put = pool.submit(locked.call, "PUT", path_of(name), {"arms": ["z"]}, **read, **ADMIN)
    won, lost = sorted((patch.result(), put.result()), key=lambda response: response.status)
    assert (won.status, lost.status, lost.json["reason"]) == (200, 412, "conflict")
    assert site.ok("GET", path_of(name))["settings"] == won.json["settings"]
    assert won.headers["ETag"] == etag(site, name) != read["If_Match"]
    assert site.call("DELETE", path_of(name), **read).status == 412
    assert site.call("POST", path_of(name, "reset"), **read).status == 412


def test_patches_made_at_once_through_two_servers_all_hold(site, locked):
    name = site.create()

    def pause(server, arm):
        server.ok("PATCH", path_of(name), {"arms": {arm: {"value": 2}}}, **ADMIN)

    with ThreadPoolExecutor() as pool:
        list(pool.map(pause, (site, locked, site), "abc"))
    arms = site.ok("PATCH", path_of(name), {})["settings"]["arms"]
    assert arms == {arm: {"value": 2} for arm in "abc"}


def test_only_one_of_two_editors_creates_a_name(site, locked):
    path = path_of(uuid.uuid4().hex)

    def create(server, arm):
        return server.call("PUT", path, {"arms": [arm]}, If_None_Match="*", **ADMIN).status

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(create, (site, locked), "ab")) == [200, 412]
    site.ok("GET", path)
    sent = end_offsets(site.connection, site.connection.topics.events)
    assert create(site, "c") == 412
    assert end_offsets(site.connection, site.connection.topics.events) == sent  # So no reject.


def test_put_and_apply_say_what_went_back_to_its_default(site, tmp_path):
    name = site.create(arms={"a": {"payload": "hi"}, "b": {"value": 2}}, window="2d", seed=3)
    answer = site.ok("PUT", path_of(name), {"arms": {"a": {"paused": True}, "c": {}}, "seed": 4})
    assert answer["defaulted"] == {"window": "2d", "arms.a.payload": "hi"}
    file = tmp_path / "experiments.toml"
    file.write_text(f'[experiments.{name}]\narms = ["a", "c"]')
    said = run("apply", file, "--author", "deploy", connection=site.connection).stderr
    assert "seed is back at its default; it was 4" in said
    assert "arms.a.paused is back at its default; it was true" in said
    assert site.ok("GET", path_of(name, "changes"))["changes"][-1]["author"] == "deploy"


def test_the_log_of_changes_names_the_token_that_made_each(site, locked):
    name = site.create()
    locked.ok("PATCH", path_of(name), {"window": "1h"}, **bearing(SECOND_ADMIN))
    created, patched = locked.ok("GET", path_of(name, "changes"), **ADMIN)["changes"]
    assert (created.get("author"), patched["author"]) == (None, "second editor")
    assert patched["settings"] == [{"setting": "window", "before": "10m", "after": "1h"}]


def test_history_adds_up_and_a_reset_forgets_all_but_the_settings(site):
    name = site.create(window="1h")
    old = site.ok("POST", path_of(name, "decide"), [{}] * 5)
    site.post(name, "reward", id=old[0]["id"])
    site.wait_for_totals(name, selections=5, wins=1)
    periods = site.ok("GET", path_of(name, "history"))["periods"]
    counts = [arm for period in periods for arm in period["arms"].values()]
    assert [sum(arm[field] for arm in counts) for field in ("selections", "wins")] == [5, 1]
    after = site.ok("POST", path_of(name, "reset"))
    assert after["settings"]["window"] == "1h"
    assert not any(arm["selections"] for arm in after["arms"].values())
    site.post(name, "reward", id=old[1]["id"])
    site.post(name, "decide")
    site.wait_for_totals(name, selections=1, wins=0)


def test_a_deleted_name_is_gone_and_can_be_used_again(site):
    name = site.create()
    site.post(name, "decide")
    assert site.ok("DELETE", path_of(name)) == {"deleted": name}
    assert site.call("POST", path_of(name, "decide")).status == 404
    assert site.call("DELETE", path_of(name)).status == 404
    assert site.ok("PUT", path_of(name), {"arms": ["a"]})["arms"]["a"]["selections"] == 0


def test_everyone_gets_the_winner(site):
    name = site.create()
    site.post(name, "decide", id="early", eligible=["a"])
    assert site.ok("PATCH", path_of(name), {"winner": "b"})["learning"] == "concluded"
    decisions = site.ok("POST", path_of(name, "decide"), [{"id": "early"}, *[{}] * 20])
    assert {decision["arm"] for decision in decisions} == {"b"}


def test_a_workers_refusal_is_raised_in_its_own_words(site):
    name = uuid.uuid4().hex
    with pytest.raises(Refused, match=f"not applied:\n  '{name}': .") as refused:
        make_changes(site.connection, [Reset(name)], 60)
    assert refused.value.reason == "not_applied"
    assert name in [reject["experiment"] for reject in site.ok("GET", "/v1/rejects")["rejects"]]
