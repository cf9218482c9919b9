"""A stand-in for a Schema Registry, on loopback: the calls that serializers and workers make."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from stream_ts.local.ports import HOST


class Registry(ThreadingHTTPServer):
    """Use it in `with`. While `away` is set it answers 503. `login` is USER:PASSWORD."""

    def __init__(self, login: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((HOST, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}"
        self.away = False
        self.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self.schemas: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def client(self, **settings: str) -> SchemaRegistryClient:
        return SchemaRegistryClient({"url": self.url, **settings})

    def answer(self, path: list[str], posted: dict[str, Any] | None) -> dict[str, Any] | None:
        if path[0] == "schemas":
            return next((one for one in self.schemas if one["id"] == int(path[2])), None)
        versions = [one for one in self.schemas if one["subject"] == path[1]]
        if posted is None:
            return versions[int(path[3]) - 1]
        for one in versions:
            if one["schema"] == posted["schema"]:
                return one
        place = {"id": len(self.schemas) + 1, "subject": path[1], "version": len(versions) + 1}
        self.schemas.append(posted | place)
        return self.schemas[-1]


class _Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self._answer(None)

    def do_POST(self) -> None:
        self._answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _answer(self, posted: dict[str, Any] | None) -> None:
        path = list(map(unquote, urlsplit(self.path).path.strip("/").split("/")))
        if self.server.away:
            self._fail(503, 50301, "Service unavailable")
        elif self.server.authorization not in (None, self.headers["Authorization"]):
            self._fail(401, 40101, "Unauthorized")
        elif path[0] not in ("schemas", "subjects"):
            self._fail(404, 404, "HTTP 404 Not Found")
        elif found := self.server.answer(path, posted):
            self._send(200, found)
        else:
            self._fail(404, 40403, "Schema not found")

    def _fail(self, status: int, code: int, message: str) -> None:
        self._send(status, {"error_code": code, "message": message})

    def _send(self, status: int, body: dict[str, Any]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: Any) -> None:
        """Quiet."""


def message_types(*files: str) -> dict[str, Any]:
    """Protobuf classes by name, from file descriptors in text form, so that no protoc is needed."""
    pool, types = descriptor_pool.Default(), {}
    for file in files:
        descriptor = text_format.Parse(file, descriptor_pb2.FileDescriptorProto())
        added = pool.AddSerializedFile(descriptor.SerializeToString())
        for name, message in added.message_types_by_name.items():
            types[name] = message_factory.GetMessageClass(message)
    return types
