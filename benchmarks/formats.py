"""Writes the records of the mapped workloads as JSON, Avro or Protobuf."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from benchmarks.registry import Registry, message_types
from benchmarks.workloads import Event
from stream_ts.events.codec import encode

_PAGE = {"type": "record", "name": "Page", "fields": [{"name": "slot", "type": "string"}]}
_AVRO = {
    "type": "record",
    "name": "View",
    "fields": [{"name": "view_id", "type": "string"}, {"name": "page", "type": _PAGE}],
}
_PROTOBUF = """name: "views.proto" package: "benchmark" syntax: "proto3"
message_type { name: "View"
  field { name: "view_id" number: 1 type: TYPE_STRING }
  field { name: "page" number: 2 type_name: "Page" } }
message_type { name: "Page" field { name: "slot" number: 1 type: TYPE_STRING } }"""
_BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
_CONTEXT = SerializationContext("views", "value")
_SAMPLE = {"view_id": "v", "page": {"slot": "s"}}


def source_encoder(format: str, registry: Registry) -> Callable[[Event], bytes]:
    """Confluent's serializer registers the schema and gives the frame. It is too slow for more."""
    if format == "json":
        return encode
    if format == "avro":
        body: Any = _avro_body
        framed = AvroSerializer(registry.client(), json.dumps(_AVRO), conf=_BY_TOPIC)(
            _SAMPLE, _CONTEXT
        )
    else:
        view = message_types(_PROTOBUF)["View"]

        def body(record: Event) -> bytes:
            return view(**record).SerializeToString()

        framed = ProtobufSerializer(view, registry.client(), _BY_TOPIC)(view(**_SAMPLE), _CONTEXT)
    frame = framed.removesuffix(body(_SAMPLE))
    return lambda record: frame + body(record)


def _avro_body(record: Event, schema: Any = fastavro.parse_schema(_AVRO)) -> bytes:  # noqa: B008
    fastavro.schemaless_writer(written := BytesIO(), schema, record)
    return written.getvalue()
