import psutil
import pytest

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import ensure_topics, topic_config
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from tests.support import produce, read_topic


def install(kafka):
    return Connection(kafka.address, security=Security())


def events(kafka):
    return [record.value() for record in read_topic(install(kafka), "stream-ts.events")]


def test_events_survive_a_kill_and_a_change_of_port(tmp_path):
    folder = tmp_path / "my données"
    with LocalKafka(folder, fsync=True) as first:
        ensure_topics(install(first), 1)
        assert topic_config(install(first), "stream-ts.events")["flush.messages"] == "1"
        produce(install(first), [b"one", b"two"])
        first.kill()
    with LocalKafka(folder) as second:
        assert second.address != first.address
        assert events(second) == [b"one", b"two"]


def test_three_brokers_keep_working_when_one_is_killed(tmp_path):
    with LocalKafka(tmp_path, brokers=3) as cluster:
        ensure_topics(install(cluster), 3)
        assert topic_config(install(cluster), "stream-ts.changelog")["min.insync.replicas"] == "2"
        sent = [b"%d" % number for number in range(60)]
        produce(install(cluster), sent[:30], key=bytes)
        cluster.kill(0)
        produce(install(cluster), sent[30:], key=bytes)
        assert sorted(events(cluster), key=int) == sent
        cluster.kill()


def test_a_folder_takes_only_one_broker(broker):
    with pytest.raises(StreamTsError, match="another broker is using"):
        LocalKafka(broker.data).start()
    broker.check()


def test_the_broker_listens_on_loopback_only(broker):
    sockets = psutil.Process(broker.children[0].pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
