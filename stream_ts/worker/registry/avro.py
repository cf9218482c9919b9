"""Avro records, as dicts."""

from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from fastavro import schemaless_reader

from stream_ts.events.translation import FRAME_BYTES, Decode

SCHEMA_FORMAT = None


def decoder(client: SchemaRegistryClient, schema: Schema) -> Decode:
    """Reads records by the schema that they were written with. Blocks."""
    parsed = AvroDeserializer(client)._get_parsed_schema(schema)

    def decode(raw: bytes) -> Any:
        return schemaless_reader(BytesIO(raw[FRAME_BYTES:]), parsed, None)

    return decode
