"""Protobuf records, of which only the fields that a source names are turned into Python values."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from stream_ts.events.paths import Fields
from stream_ts.events.translation import FRAME_BYTES, Decode

SCHEMA_FORMAT = "serialized"


class _Message(Fields):
    __slots__ = ("_message",)

    def __init__(self, message: Any) -> None:
        self._message = message

    def get(self, name: str) -> Any:
        read = _readers(self._message.DESCRIPTOR).get(name)
        return read and read(self._message)

    def whole(self) -> Any:
        found = ((name, self.get(name)) for name in _readers(self._message.DESCRIPTOR))
        return {name: value for name, value in found if value is not None}


def decoder(client: SchemaRegistryClient, schema: Schema) -> Decode:
    """Reads records by the schema that they were written with. Blocks."""
    deserializer = ProtobufDeserializer(Empty, schema_registry_client=client)
    file, pool = deserializer._get_parsed_schema(schema)

    @lru_cache(maxsize=1024)
    def message_type(*indexes: int) -> Any:
        found = deserializer._get_message_desc(pool, pool.FindFileByName(file.name), list(indexes))
        return GetMessageClass(found)

    def decode(raw: bytes) -> Any:
        if raw[FRAME_BYTES] == 0:  # The short way to name the schema's first message.
            return _Message(message_type(0).FromString(raw[FRAME_BYTES + 1 :]))
        named: Any = SchemaId("PROTOBUF")
        rest = named.from_bytes(BytesIO(raw)).read()
        return _Message(message_type(*named.message_indexes).FromString(rest))

    return decode


@cache
def _readers(descriptor: Any) -> dict[str, Callable[[Any], Any]]:
    return {field.name: _reader(field) for field in descriptor.fields}


def _reader(field: Any) -> Callable[[Any], Any]:
    """Protobuf sends no 0, false or first enum value, so those count as there. "" does not."""
    name = field.name
    if field.message_type and field.message_type.GetOptions().map_entry:
        entry = _converter(field.message_type.fields_by_name["value"])
        return lambda message: {str(k): entry(v) for k, v in getattr(message, name).items()}
    convert = _converter(field)
    if field.is_repeated:
        return lambda message: list(map(convert, getattr(message, name)))
    if field.has_presence and not field.has_default_value:
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    if field.type == FieldDescriptor.TYPE_STRING:
        return lambda message: getattr(message, name) or None
    return lambda message: convert(getattr(message, name))


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_FLOAT:  # Or else 59.9 would be 59.900001525878906.
        return lambda number: float(f"{number:.7g}")
    if not field.message_type:
        return lambda value: value
    file = field.message_type.file
    if file.name == "google/protobuf/wrappers.proto":
        unwrapped = _converter(field.message_type.fields_by_name["value"])
        return lambda wrapper: unwrapped(wrapper.value)
    if file.package == "google.protobuf":  # Timestamp, Struct and others have forms of their own.
        return partial(MessageToDict, descriptor_pool=file.pool)
    return _Message
