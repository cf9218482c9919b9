"""A small OIDC provider on loopback, which signs real tokens for one client."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey


class IdentityProvider(ThreadingHTTPServer):
    """POST /token grants client credentials, and GET /keys is what a broker checks them by."""

    def __init__(self, client, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.life_s, self.audience, self.away = 3600, "kafka", False
        self.scopes = []  # Of each token granted.
        self.key = RSAKey.generate_key(2048, {"kid": "one", "alg": "RS256", "use": "sig"})
        self._client, self._login = client, f"{client}:{secret}"

    def grant(self, login, form):
        if self.away:
            return 503, {}
        if login != self._login or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client"}
        self.scopes += form["scope"]
        now = int(time.time())
        claims = {"sub": self._client, "iss": self.url, "aud": self.audience, "iat": now}
        claims["exp"] = now + 1 + self.life_s
        token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, self.key)
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.life_s}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"keys": [self.server.key.as_dict(private=False)]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        self._answer(*self.server.grant(unquote_plus(login), form))

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
