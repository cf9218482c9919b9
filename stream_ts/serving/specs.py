"""The OpenAPI and AsyncAPI documents, made from the types that validate the messages."""

from typing import Any, NamedTuple, get_args

import msgspec

from stream_ts.events.messages import Decision, Event, Reject
from stream_ts.events.settings import Settings
from stream_ts.kafka.topics import Topics
from stream_ts.serving.bodies import (
    Answer,
    ImpressionBody,
    Logged,
    Problem,
    RequestBody,
    RewardBody,
)

_ONE = "/v1/experiments/{name}"
_OBJECT = dict[str, Any]
_INFO = {"title": "stream_ts", "version": "1"}


class Route(NamedTuple):
    """`handler` names a method of `Api`."""

    method: str
    path: str
    handler: str
    summary: str
    body: Any = None
    answer: Any = _OBJECT
    query: str | None = None


ROUTES = (
    Route("POST", f"{_ONE}/decide", "decide", "Choose an arm or a slate", RequestBody, Answer),
    Route("POST", f"{_ONE}/impression", "impression", "Log a showing", ImpressionBody, Logged),
    Route("POST", f"{_ONE}/reward", "reward", "Pay a decision", RewardBody, Logged),
    Route("POST", f"{_ONE}/click", "click", "Another name for reward", RewardBody, Logged),
    Route("PUT", _ONE, "put", "Create an experiment or replace its settings", Settings),
    Route("GET", _ONE, "experiment", "One experiment's report and settings", query="segment"),
    Route("GET", "/v1/experiments", "report", "The report", query="segment"),
    Route("GET", "/v1/status", "status", "Experiments' names and workers' state", query="search"),
)


def _schemas(types: list[Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
    """Each type's schema, and the named schemas that those refer to."""
    each, named = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    return dict(zip(types, each, strict=True)), named


def openapi() -> dict[str, Any]:
    kinds = [kind for route in ROUTES for kind in (route.body, route.answer) if kind]
    schemas, named = _schemas([*kinds, Problem])

    def content(kind: Any, description: str) -> dict[str, Any]:
        media = {"application/json": {"schema": schemas[kind]}}
        return {"description": description, "content": media}

    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        places = {"path": "name" if "{name}" in route.path else None, "query": route.query}
        operation = paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": route.handler,
            "summary": route.summary,
            "parameters": [
                {"name": name, "in": at, "required": at == "path", "schema": {"type": "string"}}
                for at, name in places.items()
                if name
            ],
            "responses": {
                "200": content(route.answer, "Done"),
                "default": content(Problem, "Refused (4xx), or worth a retry (503)"),
            },
        }
        if route.body:
            required = route.body is not RequestBody
            operation["requestBody"] = content(route.body, route.summary) | {"required": required}
    token = {"type": "http", "scheme": "bearer", "description": "PUT takes the admin token."}
    return {
        "openapi": "3.1.0",
        "info": _INFO,
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {"schemas": named, "securitySchemes": {"token": token}},
    }


def asyncapi(topics: Topics) -> dict[str, Any]:
    flows: dict[str, tuple[str, str, tuple[Any, ...]]] = {
        "events": (topics.events, "receive", get_args(Event)),
        "decisions": (topics.decisions, "send", (Decision,)),
        "rejects": (topics.rejects, "send", (Reject,)),
    }
    schemas, named = _schemas([*get_args(Event), Reject])
    return {
        "asyncapi": "3.0.0",
        "info": _INFO,
        "defaultContentType": "application/json",
        "channels": {
            channel: {
                "address": topic,
                "messages": {kind.__name__: {"payload": schemas[kind]} for kind in kinds},
            }
            for channel, (topic, _, kinds) in flows.items()
        },
        "operations": {
            channel: {"action": action, "channel": {"$ref": f"#/channels/{channel}"}}
            for channel, (_, action, _) in flows.items()
        },
        "components": {"schemas": _in_draft_7(named)},
    }


def _in_draft_7(schema: Any) -> Any:
    """AsyncAPI's older JSON Schema lists a tuple's members under `items`."""
    if isinstance(schema, list):
        return list(map(_in_draft_7, schema))
    if not isinstance(schema, dict):
        return schema
    older = {key: _in_draft_7(value) for key, value in schema.items()}
    if "prefixItems" in older:
        older["items"] = older.pop("prefixItems")
    return older
