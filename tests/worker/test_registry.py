"""Records that confluent-kafka's own serializers wrote, against a stand-in for the registry."""

import json
import ssl
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
import trustme
from confluent_kafka.admin import NewTopic
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import timestamp_pb2, wrappers_pb2  # noqa: F401  Imported by _SHOP.

from benchmarks import registry as stand_in
from benchmarks.faults.verdict import counts_of
from stream_ts.errors import StreamTsError
from stream_ts.events.sources import Source
from stream_ts.events.translation import Translator
from stream_ts.worker.registry import schemas as fetching
from stream_ts.worker.registry.schemas import Registry, Schemas
from tests.support import produce
from tests.worker.looking import events, experiment, get, total, values, write

_MONEY = """name: "money.proto" package: "shop" syntax: "proto3"
message_type { name: "Money" field { name: "amount" number: 1 type: TYPE_FLOAT } }"""
_SHOP = """name: "shop.proto" package: "shop" syntax: "proto3"
dependency: ["money.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
enum_type { name: "Kind" value { name: "SALE" number: 0 } value { name: "RETURN" number: 1 } }
message_type { name: "View"
  field { name: "view_id" number: 1 type: TYPE_STRING }
  field { name: "context" number: 2 type_name: "Context" } }
message_type { name: "Context"
  field { name: "visits" number: 1 type: TYPE_INT64 }
  field { name: "tags" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
  field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" }
  field { name: "age" number: 4 type_name: ".google.protobuf.Int64Value" }
  field { name: "scores" number: 5 type_name: "ScoresEntry" label: LABEL_REPEATED }
  nested_type { name: "ScoresEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_DOUBLE } } }
message_type { name: "Order" oneof_decl { name: "who" }
  field { name: "view_id" number: 1 type: TYPE_STRING }
  field { name: "kind" number: 2 type_name: "Kind" }
  field { name: "total" number: 3 type_name: "Money" }
  field { name: "account" number: 4 type: TYPE_INT64 oneof_index: 0 }
  field { name: "guest" number: 5 type: TYPE_STRING oneof_index: 0 } }"""
TYPES = stand_in.message_types(_MONEY, _SHOP)
View, Order = TYPES["View"], TYPES["Order"]
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
REWARD = {"id": "view_id", "value": "total.amount", "user": "account"}


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(fetching, "_SECOND_TRY_S", 0)
    with stand_in.Registry() as serving:
        yield serving


def record_schema(name, **fields):
    named = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": named})


def avro(client, schema, *records):
    serialize = AvroSerializer(client, schema, conf=BY_TOPIC)
    return [serialize(record, SerializationContext("t", "value")) for record in records]


def protobuf(client, *records):
    context = SerializationContext("t", "value")
    return [ProtobufSerializer(type(one), client, BY_TOPIC)(one, context) for one in records]


def read(url, format, raws, type, fields, key=None, **table):
    """For each record: its event without the type and experiment, None, or its refusal."""
    schemas = Schemas(Registry(url), format)
    schemas.fetch(schemas.lacking([*raws, key]))
    assert not schemas.lacking(raws)
    table |= {"topic": "t", "type": type, "fields": fields, "constants": {"experiment": "x"}}
    translator, found = Translator([Source(table)], schemas.decode), []
    for raw in raws:
        made, refusal = translator.translate(raw, 1, (key, None))
        event = dict(list(json.loads(made[0][1]).items())[2:]) if made else None
        found.append(f"{refusal.reason}: {refusal.message}" if refusal else event)
    return found


def test_avro_evolves_and_has_unions_enums_logical_types_and_references(registry):
    client, id = registry.client(), UUID(int=7)
    client.register_schema("money", Schema(record_schema("Money", amount=DECIMAL), "AVRO"))
    old = {"view_id": "long", "kind": {"type": "enum", "name": "K", "symbols": ["SALE", "RETURN"]}}
    new = old | {
        "view_id": {"type": "string", "logicalType": "uuid"},
        "total": ["null", "Money"],
        "at": {"type": "long", "logicalType": "timestamp-millis"},
    }
    money = [SchemaReference("Money", "money", 1)]
    order = {"view_id": id, "kind": "SALE", "at": datetime(2026, 1, 2, tzinfo=UTC)}
    raws = avro(client, record_schema("Order", **old), {"view_id": 1, "kind": "SALE"})
    raws += avro(
        client,
        Schema(record_schema("Order", **new), "AVRO", money),
        order | {"total": {"amount": Decimal("59.90")}},
        order | {"total": None},
        order | {"total": None, "kind": "RETURN"},
    )
    (key,) = avro(client, record_schema("Key", user="string"), {"user": "u7"})
    fields = {"id": "view_id", "user": "@key.user", "features": ["total.amount", "at"]}
    at = {"at": "2026-01-02T00:00:00Z"}
    assert read(registry.url, "avro", raws, "request", fields, key, where={"kind": "SALE"}) == [
        {"id": 1, "user": "u7"},
        {"id": str(id), "user": "u7", "features": {"total.amount": 59.9} | at},
        {"id": str(id), "user": "u7", "features": at},
        None,
    ]


def test_protobuf_has_defaults_enums_oneofs_imports_and_several_messages(registry):
    raws = protobuf(
        registry.client(),
        Order(view_id="v", total={"amount": 59.9}, account=2**40),
        Order(view_id="v", total={}, guest="g"),
        Order(view_id="v", kind="RETURN"),
        Order(view_id="v"),
        Order(total={}),
    )
    assert read(registry.url, "protobuf", raws, "reward", REWARD, where={"kind": "SALE"}) == [
        {"id": "v", "value": 59.9, "user": 2**40},
        {"id": "v", "value": 0},
        None,
        "missing_field: the record has no 'total.amount' to take value from",
        "missing_field: the record has no 'view_id' to take id from",
    ]
    context = {"visits": 3, "tags": ["golf"], "age": {"value": 0}, "scores": {"a": 0.5}}
    raws = protobuf(registry.client(), View(view_id="v", context=context | {"at": {"seconds": 1}}))
    fields = {"id": "view_id", "features": "context"}
    features = context | {"age": 0, "at": "1970-01-01T00:00:01Z"}
    assert read(registry.url, "protobuf", raws, "request", fields) == [
        {"id": "v", "features": features}
    ]


@pytest.mark.parametrize(("format", "other"), [("avro", "protobuf"), ("protobuf", "avro")])
def test_a_bad_record_is_refused_by_its_cause(registry, format, other):
    good = {
        "avro": avro(registry.client(), record_schema("V", view_id="string"), {"view_id": "v"})[0],
        "protobuf": protobuf(registry.client(), View(view_id="v"))[0],
    }
    bad = {
        None: "a zero byte",
        b'{"view_id": 1}': "a zero byte",
        b"\0\0\0\1\0abc": "has no schema 256",
        good[other]: f'format = "{other}"',
        good[format][:5]: "cannot be read",
        good[format][:-1]: "cannot be read",
        good[format][:5] + b"\xfe" * 9 + b"\0": "cannot be read",
    }
    *found, last = read(registry.url, format, [*bad, good[format]], "request", {"id": "view_id"})
    for refusal, words in zip(found, bad.values(), strict=True):
        assert refusal.startswith("bad_record") and words in refusal
    assert last == {"id": "v"}


@pytest.mark.parametrize(
    ("kind", "sound", "written", "words"),
    [
        (["null", "V"], None, b"\2" * 100_000, "recursion"),
        ({"type": "array", "items": "null"}, [], b"\xfe" + b"\xff" * 6 + b"\1\0", "array items"),
        (DECIMAL, Decimal(1), b"\x80\x80\x30" + b"\x11" * 393_216, "a decimal has 393216 bytes"),
    ],
    ids=["deep", "endless", "long decimal"],
)
def test_avro_that_would_exhaust_a_worker_is_refused(registry, kind, sound, written, words):
    (good,) = avro(registry.client(), record_schema("V", id=kind), {"id": sound})
    (refusal,) = read(registry.url, "avro", [good[:5] + written], "request", {"id": "id"})
    assert refusal.startswith("bad_record") and words in refusal


def test_a_wrong_address_is_not_taken_for_a_missing_schema(registry):
    with pytest.raises(Exception, match="404"):
        read(f"{registry.url}/wrong", "avro", [b"\0\0\0\0\1a"], "request", {"id": "id"})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["registry.invalid:8081"], "http:// or https://"),
        (["https://me:secret@registry.invalid"], "must not hold a password"),
        (["http://registry.invalid", "me", "secret"], "in the clear"),
        (["https://registry.invalid", "me"], "set both"),
    ],
)
def test_an_unsafe_or_incomplete_registry_is_refused(given, words):
    with pytest.raises(StreamTsError, match=words) as refusal:
        Registry(*given)
    assert "secret" not in str(refusal.value)


CONFIG = """
[sources.views]
topic = "{name}-views"
format = "avro"
type = "request"
fields = {{ id = "view_id", experiment = "@header.page", segment = "@key" }}

[sources.orders]
topic = "{name}-orders"
format = "protobuf"
type = "click"
fields = {{ id = "view_id" }}
constants = {{ experiment = "home" }}
"""


def test_a_worker_waits_for_its_registry_and_rejects_only_bad_records(
    install, connection, tmp_path
):
    name, authority = connection.name, trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    ca, password, config = (tmp_path / file for file in ("ca.pem", "password", "sources.toml"))
    authority.cert_pem.write_to_path(ca)
    password.write_text("secret\n")
    config.write_text(CONFIG.format(name=name))
    topics = [NewTopic(f"{name}-{topic}", 1) for topic in ("views", "orders")]
    for future in install.admin.create_topics(topics).values():
        future.result()

    with stand_in.Registry("me:secret", tls) as registry:
        client = registry.client(
            **{"ssl.ca.location": str(ca), "basic.auth.user.info": "me:secret"}
        )
        views = avro(
            client, record_schema("V", view_id="long"), *({"view_id": n} for n in range(9))
        )
        views += [
            b"not Avro",
            *avro(client, record_schema("V", view_id="string"), {"view_id": "9"}),
        ]
        write(connection, f"{name}-views", [(0, "DE", view) for view in views], page="home")
        orders = protobuf(client, *(Order(view_id=str(n)) for n in range(4)))
        produce(connection, orders, f"{name}-orders")
        produce(connection, [experiment("home"), *events("request", "home", ["plain"])])
        registry.away = True
        options = {"": registry.url, "-ca": ca, "-username": "me", "-password-file": password}
        options = [f"--schema-registry{option}={value}" for option, value in options.items()]
        worker = install.start_worker("--config", config, *options)
        port = install.workers[worker]
        install.wait("a warning", lambda: "waits for the Schema Registry" in worker.output())
        install.catch_up()
        assert [one["id"] for one in values(connection, connection.topics.decisions)] == ["plain"]
        assert get(port, "/healthz")[0] == 200 and "Schema Registry" in get(port, "/readyz")[1]

        registry.away = False
        install.wait("every record", lambda: install.status()["ledger"]["read"] == 17)
    counts = counts_of(install.status())
    assert [total(counts, "home", kind) for kind in ("selections", "wins")] == [11, 4]
    assert [one["original"] for one in values(connection, connection.topics.rejects)] == [
        "not Avro"
    ]
    assert values(connection, connection.topics.decisions)[-1]["segment"] == "DE"
    assert get(port, "/readyz")[0] == 200 and "secret" not in worker.output()
