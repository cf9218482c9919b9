"""Avro records, as dicts."""

from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from fastavro import schemaless_reader
from fastavro.read import LOGICAL_READERS

from stream_ts.events.translation import FRAME_BYTES, Decode

SCHEMA_FORMAT = None
_DECIMAL_BYTES = 256
_read_decimal = LOGICAL_READERS["bytes-decimal"]


def _short_decimal(data: bytes, *schemas: Any) -> Any:
    """Reading takes the square of the length, so one long decimal could stall a worker."""
    if len(data) > _DECIMAL_BYTES:
        raise ValueError(f"a decimal has {len(data)} bytes: the limit is {_DECIMAL_BYTES}")
    return _read_decimal(data, *schemas)


LOGICAL_READERS["bytes-decimal"] = _short_decimal


def decoder(client: SchemaRegistryClient, schema: Schema) -> Decode:
    """Reads records by the schema that they were written with. Blocks."""
    parsed = AvroDeserializer(client)._get_parsed_schema(schema)

    def decode(raw: bytes) -> Any:
        return schemaless_reader(BytesIO(raw[FRAME_BYTES:]), parsed, None)

    return decode
