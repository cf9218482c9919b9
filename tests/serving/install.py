"""An install as the tests of serving and of the console use it."""

import http.client
import json
import uuid
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pytest

from stream_ts import Client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from tests.support import Processes, read_topic, wait_for

TOKEN, ADMIN_TOKEN = "caller-0123456789abcdef", "admin-0123456789abcdef"
TOKENS = {"STREAM_TS_TOKEN": TOKEN, "STREAM_TS_ADMIN_TOKEN": ADMIN_TOKEN}
SECOND_ADMIN, SECRET = "editor-0123456789abcdef", "secret-0123456789abcdef"
LINKS = {"STREAM_TS_LINK_SECRET": SECRET}


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def path_of(name, action=""):
    return f"/v1/experiments/{quote(name, safe='')}" + (action and f"/{action}")


@dataclass
class Site:
    connection: Any
    port: int
    link_port: int | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def call(self, method, path, body=None, **headers):
        """The response, with its parsed body as `.json`. No Content-Type is sent."""
        raw = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as server:
            server.request(method, path, raw, headers)
            response = server.getresponse()
            content = response.read()
        is_json = response.headers.get_content_type() == "application/json"
        response.json = json.loads(content) if is_json and content else None
        return response

    def ok(self, method, path, body=None, **headers):
        response = self.call(method, path, body, **headers)
        assert response.status == 200, response.json
        return response.json

    def post(self, name, action, **fields):
        return self.ok("POST", path_of(name, action), fields)

    def create(self, name=None, **settings):
        name = name or uuid.uuid4().hex
        self.ok("PUT", path_of(name), {"arms": ["a", "b", "c"]} | settings)
        return name

    def wait_until_known(self, name, **headers):
        """Another server may have answered a change before this one has read it."""
        wait_for(lambda: self.call("GET", path_of(name), **headers).status == 200)

    def client(self, **options):
        return Client(self.connection.broker, self.connection.name, **options)

    def wait_for_totals(self, name, **totals):
        """The arms' reports, once these fields add up to these totals."""

        def reached():
            arms = self.ok("GET", path_of(name))["arms"]
            found = {field: sum(arm[field] for arm in arms.values()) for field in totals}
            return found == totals and arms

        return wait_for(reached, what=totals)

    def logged(self, name):
        """The traffic that Kafka has for an experiment."""
        records = read_topic(self.connection, self.connection.topics.events)
        events = [json.loads(record.value()) for record in records if record.key() == name.encode()]
        return [event for event in events if event["type"] != "experiment"]


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("site")) as processes:
        yield processes


@pytest.fixture(scope="package")
def site(broker, running):
    """A worker and a server for one folder's tests. Each test makes experiments of its own."""
    connection = Connection(broker.address, running.folder.name, Security())
    running.worker(connection, "--partitions", 2)
    return Site(connection, running.server(connection).port)
