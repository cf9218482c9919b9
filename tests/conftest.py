import uuid

import pytest

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from tests.support import Processes


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Apache Kafka broker for the whole run. A test that stops one starts its own."""
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka


@pytest.fixture
def connection(broker):
    """An install of this test's own, whose topics do not exist yet."""
    return Connection(broker.address, f"test-{uuid.uuid4().hex[:8]}", Security())


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
