"""What the install of 0.2.0 stored. `make_fixtures.py` says what each file is."""

import base64
import gzip
import json
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

FOLDER = Path(__file__).with_name("0.2.0")
REPORTS = json.loads((FOLDER / "report.json").read_text())
PARTITIONS = 3
RECORDS = [
    (one := json.loads(line)) | {"value": base64.b64decode(one["value"])}
    for line in gzip.decompress((FOLDER / "records.jsonl.gz").read_bytes()).splitlines()
]


def load(broker):
    """Put every record in Kafka, with its own time. Events also get their own offsets."""
    admin = AdminClient({"bootstrap.servers": broker})
    topics = []
    for name in {one["topic"] for one in RECORDS}:
        compacted = name.endswith(("models", "changelog", "progress"))
        config = {"cleanup.policy": "compact"} if compacted else {"retention.ms": "-1"}
        config["message.timestamp.after.max.ms"] = str(2**62)
        topics.append(NewTopic(name, 1 if name.endswith("progress") else PARTITIONS, config=config))
    for creating in admin.create_topics(topics).values():
        creating.result(60)
    producer = Producer({"bootstrap.servers": broker, "acks": "all", "max.in.flight": 1})
    for one in RECORDS:
        producer.produce(
            one["topic"], one["value"], one["key"], one["partition"], timestamp=one["time"]
        )
    assert producer.flush(90) == 0
