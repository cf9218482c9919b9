import pytest

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from tests.serving.install import TOKENS, Site
from tests.support import Processes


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
    return Site(site.connection, running.server(site.connection, env=TOKENS).port)
