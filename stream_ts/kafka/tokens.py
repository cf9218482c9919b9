"""Bearer tokens for SASL OAUTHBEARER: from an OIDC provider, or signed for Amazon MSK."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from aiokafka.abc import AbstractTokenProvider as AiokafkaProvider
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider as KafkaPythonProvider

from stream_ts.errors import StreamTsError
from stream_ts.kafka.security import Security

_TIMEOUT_S = 8
_UNSTATED_LIFE_S = 300
_RETRY_S = 3

log = logging.getLogger(__name__)


class Token(NamedTuple):
    value: str
    expires: float  # In epoch seconds.


def oidc_token(security: Security) -> Token:
    """By the client credentials grant. The provider may have a public authority, or Kafka's."""
    # Slow to import, and seldom needed.
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import OAuth2Client
    from httpx2 import HTTPError

    url, client_id = security.sasl_token_url, security.sasl_username
    trust = security.ssl_context()
    assert trust and url
    trust.load_default_certs()
    options: dict[str, Any] = {"scope": security.sasl_scope, "verify": trust, "timeout": _TIMEOUT_S}
    try:
        with OAuth2Client(client_id, security.sasl_password, **options) as http:
            granted = http.fetch_token(url, grant_type="client_credentials")
        life_s = float(granted.get("expires_in") or _UNSTATED_LIFE_S)
        return Token(granted["access_token"], time.time() + life_s)
    except (AuthlibBaseError, HTTPError, ValueError, KeyError, TypeError) as error:
        raise StreamTsError(
            f"got no token from {url} ({error}): check --sasl-token-url, --sasl-scope, and the "
            f"secret of client {client_id!r}"
        ) from None


def msk_token(security: Security) -> Token:
    """Signed with the credentials that the AWS SDK finds."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise StreamTsError(
            '--sasl-aws-region needs Amazon\'s signer: run pip install ".[msk]" in the checkout'
        ) from None
    try:
        value, expires_ms = generate_auth_token(security.sasl_aws_region)
    except Exception as error:  # Without credentials, it raises an AttributeError.
        raise StreamTsError(
            f"could not sign a login for Amazon MSK ({error}): give this process AWS credentials, "
            "such as an IAM role or AWS_PROFILE"
        ) from None
    return Token(value, expires_ms / 1000)


class Tokens(KafkaPythonProvider):  # type: ignore[misc]
    """One token for all of a process's clients, renewed when half of its life has gone."""

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch, self._extensions = fetch, dict(extensions)
        self._token, self._renew_at = Token("", 0), 0.0
        self._turn = threading.Lock()

    def current(self) -> Token:
        """May block. Raises only if the last token has expired and there is no new one."""
        with self._turn:
            if time.time() >= self._renew_at:
                try:
                    self._token = self._fetch()
                except StreamTsError as error:
                    if time.time() >= self._token.expires:
                        raise
                    log.warning("%s. The last token still serves", error)
                self._renew_at = (time.time() + self._token.expires) / 2
            return self._token

    def token(self) -> str:
        try:
            return self.current().value
        except StreamTsError as error:
            raise KafkaConnectionError(str(error)) from None  # Which kafka-python tries again.

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def for_aiokafka(self) -> "_AsyncTokens":
        return _AsyncTokens(self)

    def for_librdkafka(self, _: str) -> tuple[str, float, str, dict[str, str]]:
        """If this raised, librdkafka would never ask again. So it gets a token that soon ends."""
        try:
            token = self.current()
        except StreamTsError as error:
            log.warning("%s", error)
            token = Token("none", time.time() + _RETRY_S)
        return *token, "", self._extensions


class _AsyncTokens(AiokafkaProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self._tokens.current)).value
        except StreamTsError as error:
            raise ConnectionError(str(error)) from None  # Which aiokafka tries again.

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions()
