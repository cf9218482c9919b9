"""Quix Streams with its state store and changelog, at least once."""

import plain
from quixstreams import Application


def step(event, state):
    counts = state.get("counts") or plain.prior()
    if event["type"] == "request":
        return plain.choose(counts, event)
    if event["type"] == "reward":
        state.set("counts", plain.learn(counts, event))
    return None


app = Application(
    plain.BROKER,
    consumer_group=plain.GROUP,
    auto_offset_reset="earliest",
    state_dir=plain.STATE,
    consumer_extra_config=plain.RDKAFKA_CONSUMER,
    producer_extra_config=plain.RDKAFKA_PRODUCER,
)
decisions = app.dataframe(app.topic(plain.INPUT)).apply(step, stateful=True)
decisions.filter(lambda decision: decision is not None).to_topic(app.topic(plain.OUTPUT))

if __name__ == "__main__":
    app.run()
