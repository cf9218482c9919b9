"""Finds a request's handler, and lets it through if its caller may use it."""

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from stream_ts.errors import Refused
from stream_ts.serving.http.access import Access, Role
from stream_ts.serving.http.bodies import Problem
from stream_ts.serving.http.replies import reply
from stream_ts.serving.http.routes import NAME, Route
from stream_ts.serving.http.wire import Call, Handled, Handler
from stream_ts.serving.signing import PREFIX

_PATHS_KEPT = 256
_Methods = dict[str, tuple[Handler, Role]]


class Router:
    """With no `access`, it must be given only routes that anyone may use."""

    def __init__(self, access: Access | None) -> None:
        self._access = access
        self._paths: dict[tuple[str, ...], _Methods] = {}
        # Where in a path a name can stand.
        self._places: list[int] = []
        self._found = lru_cache(_PATHS_KEPT)(self._find)

    def add(self, method: str, path: str, handler: Handler, role: Role) -> None:
        parts = tuple(path.split("/"))
        methods = self._paths.setdefault(parts, {})
        methods[method] = handler, role
        if method == "GET":
            methods["HEAD"] = handler, role
        if NAME in parts and parts.index(NAME) not in self._places:
            self._places.append(parts.index(NAME))

    def add_group(self, routes: Iterable[Route], handlers: object) -> None:
        for route in routes:
            self.add(route.method, route.path, getattr(handlers, route.handler), route.role)

    def handle(self, call: Call) -> Handled:
        access = self._access
        if access and not call.path.startswith(PREFIX):
            access.check_site(call)
        methods, call.name = self._found(call.method, call.path)
        if (found := methods.get(call.method)) is None:
            allowed = ",".join(sorted(methods))
            problem = Problem(f"{call.path} takes {allowed}, not {call.method}", "unknown_route")
            return reply(problem, 405, ("Allow", allowed))
        if access:
            access.check_role(call, found[1])
        return found[0](call)

    def _find(self, method: str, path: str) -> tuple[_Methods, str]:
        """The methods of a path, and the name in it."""
        parts = list(map(unquote, path.split("/")))
        for place in self._places:
            shape = *parts[:place], NAME, *parts[place + 1 :]
            if place < len(parts) and parts[place] and shape in self._paths:
                return self._paths[shape], parts[place]
        if methods := self._paths.get(tuple(parts)):
            return methods, ""
        hint = ": see /openapi.json" if self._access else ""
        raise Refused("unknown_route", f"there is no route {method} {path}{hint}")
