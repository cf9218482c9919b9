"""The OpenAPI and AsyncAPI documents, made from the types that validate the messages."""

from typing import Any, get_args

import msgspec

from stream_ts.events.messages import Decision, Event, Reject
from stream_ts.kafka.topics import Topics
from stream_ts.serving.http.bodies import DecideBody, Problem
from stream_ts.serving.http.routes import NAME, ROUTES, Route
from stream_ts.serving.reports import PAGE_EXPERIMENTS

_INFO = {"title": "stream_ts", "version": "1"}
_TEXT, _COUNT = {"type": "string"}, {"type": "integer", "minimum": 0}
_NUMBERS = {"offset": _COUNT, "limit": _COUNT | {"maximum": PAGE_EXPERIMENTS}}
_ETAG = {"ETag": {"description": "The revision of the settings, for If-Match.", "schema": _TEXT}}
_SECURITY: dict[str, list[dict[str, Any]]] = {
    "anyone": [],
    "caller": [{}, {"token": []}, {"admin_token": []}],
    "admin": [{}, {"admin_token": []}],
}
_LINK_REPLIES = {
    "200": {"description": "A pixel", "content": {"image/gif": {}}},
    "204": {"description": "Done, for a beacon or an arm that has no url"},
    "302": {"description": "On to the arm's url"},
}


def _schemas(types: list[Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
    """Each type's schema, and the named schemas that those refer to."""
    each, named = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    return dict(zip(types, each, strict=True)), named


def openapi() -> dict[str, Any]:
    kinds = [kind for one in ROUTES for kind in (one.body, one.answer, one.failure) if kind]
    schemas, named = _schemas(kinds)
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    bearer = {"type": "http", "scheme": "bearer"}
    tokens = {"token": bearer, "admin_token": bearer}
    return {
        "openapi": "3.1.0",
        "info": _INFO,
        "paths": paths,
        "components": {"schemas": named, "securitySchemes": tokens},
    }


def _operation(route: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    def content(kind: Any, description: str) -> dict[str, Any]:
        media = {"application/json": {"schema": schemas[kind]}}
        return {"description": description, "content": media}

    responses: dict[str, Any] = dict(_LINK_REPLIES)
    if route.answer:
        responses = {"200": content(route.answer, "Done")}
    if route.handler in ("experiment", "put", "patch", "reset"):
        responses["200"]["headers"] = _ETAG
    if route.failure is not Problem:
        responses |= dict.fromkeys(("400", "404"), content(route.failure, "Refused"))
    responses["default"] = content(Problem, "Refused (4xx), or worth a retry (503)")
    operation: dict[str, Any] = {
        "operationId": route.handler if route.answer else f"{route.handler}_{route.method.lower()}",
        "summary": route.summary,
        "parameters": _parameters(route),
        "security": _SECURITY[route.role],
        "responses": responses,
    }
    if route.body:
        required = route.body is not DecideBody and route.failure is Problem
        operation["requestBody"] = content(route.body, route.summary) | {"required": required}
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    conditions = ["If-Match", *["If-None-Match"] * (route.method == "PUT")]
    places = {
        "path": ["name"] * (NAME in route.path),
        "query": route.query,
        "header": conditions * (route.role == "admin"),
    }
    return [
        {
            "name": name,
            "in": place,
            "required": place == "path",
            "schema": _NUMBERS.get(name, _TEXT),
        }
        for place, names in places.items()
        for name in names
    ]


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
