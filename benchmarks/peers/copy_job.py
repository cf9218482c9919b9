"""The limit for any aiokafka program: it copies each record, and does no work."""

import plain
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def copy():
    consumer = AIOKafkaConsumer(
        plain.INPUT, bootstrap_servers=plain.BROKER, auto_offset_reset="earliest"
    )
    producer = AIOKafkaProducer(bootstrap_servers=plain.BROKER, max_batch_size=512 * 1024)
    async with consumer, producer:
        while True:
            for source, records in (await consumer.getmany(timeout_ms=1000)).items():
                batch = producer.create_batch()
                for record in records:
                    while not batch.append(
                        timestamp=record.timestamp, key=record.key, value=record.value
                    ):
                        await producer.send_batch(batch, plain.OUTPUT, partition=source.partition)
                        batch = producer.create_batch()
                await producer.send_batch(batch, plain.OUTPUT, partition=source.partition)


if __name__ == "__main__":
    uvloop.run(copy())
