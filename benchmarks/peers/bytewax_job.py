"""Bytewax with recovery off, so its counts stay in memory, as numpy arrays."""

import bytewax.operators as op
import numpy as np
import orjson
import plain
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow


def step(counts, record):
    event = orjson.loads(record.value)
    if counts is None:
        counts = tuple(np.array(plain.prior()))
    if event["type"] == "request":
        return counts, [KafkaSinkMessage(record.key, orjson.dumps(plain.choose(counts, event)))]
    if event["type"] == "reward":
        plain.learn(counts, event)
    return counts, []


flow = Dataflow("bandit")
# The sink waits for Kafka after each batch, so large batches are faster, and small ones prompter.
source = KafkaSource(
    [plain.BROKER],
    [plain.INPUT],
    add_config=plain.RDKAFKA_CONSUMER,
    batch_size=1 if plain.PROMPT else 1000,
)
keyed = op.key_on(
    "experiment", op.input("events", flow, source), lambda record: record.key.decode()
)
decisions = op.key_rm("unkey", op.stateful_flat_map("bandit", keyed, step))
op.output("decisions", decisions, KafkaSink([plain.BROKER], plain.OUTPUT, plain.RDKAFKA_PRODUCER))
