"""Finds a request's handler, and lets it through if its caller may use it."""

from collections.abc import Awaitable, Iterable
from urllib.parse import unquote

from stream_ts.errors import Refused
from stream_ts.serving.http.access import Access, Role
from stream_ts.serving.http.bodies import Problem
from stream_ts.serving.http.replies import reply
from stream_ts.serving.http.routes import NAME, Route
from stream_ts.serving.http.wire import Call, Handler, Reply
from stream_ts.serving.signing import PREFIX

_Methods = dict[str, tuple[Handler, Role]]


class Router:
    """With no `access`, it must be given only routes that anyone may use."""

    def __init__(self, access: Access | None) -> None:
        self._access = access
        self._paths: dict[tuple[str, ...], _Methods] = {}
        # Where in a path a name can stand.
        self._places: list[int] = []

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

    def handle(self, call: Call) -> Reply | Awaitable[Reply]:
        access = self._access
        if access and not call.path.startswith(PREFIX):
            access.check_site(call)
        methods = self._methods(call)
        if (found := methods.get(call.method)) is None:
            allowed = ",".join(sorted(methods))
            problem = Problem(f"{call.path} takes {allowed}, not {call.method}", "unknown_route")
            return reply(problem, 405, ("Allow", allowed))
        if access:
            access.check_role(call, found[1])
        return found[0](call)

    def _methods(self, call: Call) -> _Methods:
        """The methods of the call's path. It also sets the call's name."""
        parts = call.path.split("/")
        if "%" in call.path:
            parts = list(map(unquote, parts))
        for place in self._places:
            if place < len(parts) and parts[place]:
                call.name, parts[place] = parts[place], NAME
                if methods := self._paths.get(tuple(parts)):
                    return methods
                parts[place] = call.name
        if methods := self._paths.get(tuple(parts)):
            return methods
        hint = ": see /openapi.json" if self._access else ""
        raise Refused("unknown_route", f"there is no route {call.method} {call.path}{hint}")
