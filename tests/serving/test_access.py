import psutil
import pytest

from stream_ts.errors import Refused, StreamTsError
from stream_ts.serving.http.access import Access
from stream_ts.serving.http.wire import Call
from tests.serving.install import ADMIN_TOKEN, TOKEN, bearing, path_of
from tests.support import run

SETTINGS = {"arms": ["a"]}


def test_it_listens_on_loopback_only(site, running):
    server = next(child for child in running.children if child.port == site.port)
    sockets = psutil.Process(server.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("0.0.0.0",), "needs a token"),
        (("",), "needs a token"),
        (("::", None, ADMIN_TOKEN), "needs a token"),
        (("127.0.0.1", "short"), "16 or more"),
        (("127.0.0.1", TOKEN, TOKEN), "must differ"),
        (("127.0.0.1", None, "first short"), "16 or more"),
        (("127.0.0.1", None, f"first {TOKEN}\nsecond {TOKEN}"), "one token twice"),
    ],
)
def test_unsafe_settings_are_refused(arguments, cause):
    with pytest.raises(StreamTsError, match=cause):
        Access(*arguments)


def test_a_token_file_is_read_as_editors_save_it(connection, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    env = {"STREAM_TS_ADMIN_TOKEN": TOKEN}
    done = run("serve", "--token-file", file, connection=connection, env=env, check=False)
    assert "must differ" in done.stderr
    assert TOKEN not in done.stderr


def test_each_token_allows_only_its_part(site, locked):
    name = site.create()

    def statuses(token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return [
            locked.call("GET", "/readyz", **headers).status,
            locked.call("GET", "/v1/experiments", **headers).status,
            locked.call("GET", "/%76%31/status", **headers).status,
            locked.call("PUT", path_of(name), SETTINGS, **headers).status,
            locked.call("POST", path_of(name, "decide"), **headers).status,
        ]

    assert statuses(None) == statuses(TOKEN[:-1]) == statuses("é") == [200, 401, 401, 401, 401]
    assert statuses(TOKEN) == [200, 200, 200, 403, 200]
    assert statuses(ADMIN_TOKEN) == [200] * 5


def test_every_change_needs_the_admin_token_and_every_decision_a_token(site, locked):
    name = site.create()
    for method, action in [("PATCH", ""), ("DELETE", ""), ("POST", "reset"), ("POST", "%72eset")]:
        assert locked.call(method, path_of(name, action)).status == 401
        assert locked.call(method, path_of(name, action), **bearing(TOKEN)).status == 403
    for path in ("/v1/track", "/ofrep/v1/evaluate/flags", f"/ofrep/v1/evaluate/flags/{name}"):
        assert locked.call("POST", path).status == 401
    assert locked.call("GET", "/v1/rejects").status == 401
    assert len(site.ok("GET", path_of(name, "changes"))["changes"]) == 1


def test_status_says_what_the_caller_may_do(site, locked):
    def access(server, **headers):
        return server.ok("GET", "/v1/status?limit=0", **headers)["access"]

    assert access(site) == {"admin": True, "admin_token": False, "token": False, "author": None}
    assert access(locked, **bearing(TOKEN))["admin"] is False
    assert access(locked, **bearing(ADMIN_TOKEN))["author"] == "admin"


def test_without_an_admin_token_no_caller_can_change_an_experiment():
    call = Call("PUT", path_of("x"), "", {"authorization": f"Bearer {TOKEN}"}, b"")
    with pytest.raises(Refused, match="STREAM_TS_ADMIN_TOKEN"):
        Access("127.0.0.1", TOKEN).check_role(call, "admin")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "rebound.test:8000", "Origin": "http://rebound.test:8000"},
        {"Host": "localhost.rebound.test"},
    ],
)
def test_another_origin_can_neither_read_nor_change(site, headers):
    assert site.call("GET", "/v1/experiments", **headers).status == 403
    assert site.call("PUT", path_of("planted"), SETTINGS, **headers).status == 403
    assert site.call("GET", path_of("planted")).status == 404


def test_its_own_names_and_links_from_elsewhere_work(site, locked):
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1"):
        site.ok("GET", "/v1/status", Host=host, Origin=f"http://{host}")
    site.ok("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")
    locked.ok("GET", "/v1/status", Host="bandit.test", Authorization=f"bearer {TOKEN}")
