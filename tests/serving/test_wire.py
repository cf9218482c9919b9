"""HTTP as callers other than curl speak it."""

import http.client
import json
import socket
from contextlib import closing

import psutil
import pytest

from tests.serving.install import Site, path_of
from tests.support import is_gone, wait_for


@pytest.fixture(scope="module")
def start(site):
    return f"POST {path_of(site.create(), 'decide')} HTTP/1.1\r\nHost: localhost\r\n"


def exchange(site, *parts):
    """All that the server says before it closes. It may speak between the parts."""
    with socket.create_connection(("127.0.0.1", site.port), timeout=60) as caller:
        heard = b""
        for part in parts[:-1]:
            caller.sendall(part.encode())
            heard += caller.recv(4096)
        caller.sendall(parts[-1].encode())
        return (heard + caller.makefile("rb").read()).decode()


def test_pipelined_requests_are_answered_in_order(site, start):
    first = start + 'Content-Length: 12\r\n\r\n{"id":"one"}'
    heard = exchange(site, first + "HEAD /healthz HTTP/1.1\r\n\r\nGET /nope HTTP/1.0\r\n\r\n")
    decided, head, missing = heard.split("HTTP/1.1 ")[1:]
    assert '"id":"one"' in decided
    assert head.endswith("Content-Length: 3\r\n\r\n")
    assert missing.startswith("404")


def test_a_body_may_be_chunked_or_wait_to_be_asked_for(site, start):
    head = start + "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n"
    heard = exchange(site, head, '6\r\n{"id":\r\n6\r\n"two"}\r\n0\r\n\r\n')
    assert heard.startswith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK")
    assert '"id":"two"' in heard


def test_an_offer_of_http_2_is_passed_over_and_its_body_read(site, start):
    offer = "Connection: Upgrade, HTTP2-Settings, close\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
    heard = exchange(site, start + offer + 'Content-Length: 13\r\n\r\n{"id":"java"}')
    assert heard.count("HTTP/1.1 ") == 1
    assert '"id":"java"' in heard


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ("hello\r\n\r\n", "bad_request"),
        ("POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "bad_request"),
        ("CONNECT localhost:1 HTTP/1.1\r\n\r\n", "bad_request"),
        ("GET / HTTP/1.1\r\nLong: " + "x" * 65_520, "too_large"),
    ],
    ids=["words", "two lengths", "tunnel", "endless head"],
)
def test_what_is_not_a_request_is_refused_and_the_connection_closed(site, request_, reason):
    assert json.loads(exchange(site, request_).partition("\r\n\r\n")[2])["reason"] == reason


def test_several_processes_share_a_port_and_stop_together(site, processes):
    name = site.create()
    server = processes.server(site.connection, "--processes", 2)
    server.wait_until(lambda: server.output().count("Serving on") == 2, 120)
    children = psutil.Process(server.pid).children()
    (other,) = [one for one in children if one.net_connections()]
    makers, count = set(), 0
    while len(makers) < 2:
        count += 1
        assert count < 2000
        makers.add(Site(site.connection, server.port).post(name, "decide")["id"].split("-")[0])
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as idle:
        idle.connect()
        assert server.stop() == 0
    wait_for(lambda: is_gone(other.pid))
    site.wait_for_totals(name, selections=count)
