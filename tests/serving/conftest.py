import pytest

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from tests.serving.install import LINKS, SECOND_ADMIN, TOKENS, Site
from tests.support import Processes, free_port


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("serving")) as processes:
        yield processes


@pytest.fixture(scope="package")
def site(broker, running):
    """A worker and a server. Each test makes experiments of its own."""
    connection = Connection(broker.address, "serving", Security())
    running.worker(connection, "--partitions", 2)
    return Site(connection, running.server(connection).port)


@pytest.fixture(scope="package")
def locked(site, running):
    """A second server of the same install, with both tokens."""
    admins = f"{TOKENS['STREAM_TS_ADMIN_TOKEN']}\nsecond editor {SECOND_ADMIN}"
    env = TOKENS | LINKS | {"STREAM_TS_ADMIN_TOKEN": admins}
    return Site(site.connection, running.server(site.connection, env=env).port)


@pytest.fixture(scope="package")
def linked(site, running):
    """A third server, which signs links and has a port for them."""
    port = free_port()
    server = running.server(site.connection, "--link-port", port, env=LINKS)
    return Site(site.connection, server.port, port)
