"""A textbook Faust agent with a table. Faust reads and writes JSON with orjson when it has it."""

import faust
import plain

app = faust.App(
    plain.GROUP,
    broker=f"kafka://{plain.BROKER}",
    datadir=plain.STATE,
    topic_partitions=plain.PARTITIONS,
    web_enabled=False,
    stream_recovery_delay=0,
)
events = app.topic(plain.INPUT, key_serializer="raw")
decisions = app.topic(plain.OUTPUT, key_serializer="raw")
table = app.Table("counts", default=plain.prior, partitions=plain.PARTITIONS)


@app.agent(events)
async def bandit(stream):
    async for event in stream:
        name = event["experiment"]
        if event["type"] == "request":
            await decisions.send(key=name.encode(), value=plain.choose(table[name], event))
        elif event["type"] == "reward":
            table[name] = plain.learn(table[name], event)


if __name__ == "__main__":
    app.main()
