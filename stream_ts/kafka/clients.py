"""kafka-python clients whose failures come out as one clear message."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import AuthorizationError, KafkaError

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection

_LOG = logging.getLogger("kafka")


class _Causes(logging.Handler):
    """kafka-python raises only a time-out, and leaves the reason for it in its log."""

    first: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and self.first is None:
                self.first = argument


@contextmanager
def connect(client_type: Any, connection: Connection, **options: Any) -> Iterator[Any]:
    """An open admin client, consumer or producer. Kafka's errors leave as `StreamTsError`."""
    causes = _Causes(logging.WARNING)
    _LOG.addHandler(causes)
    try:
        client = client_type(**connection.kafka_python_options() | options)
    except KafkaError as error:
        raise _unreachable(connection, causes.first or error) from None
    finally:
        _LOG.removeHandler(causes)
    try:
        with closing(client):
            yield client
    except AuthorizationError as error:
        raise StreamTsError(
            f"Kafka at {connection.broker} denied access ({error}): grant this user the "
            "ACLs that docs/kafka.md lists"
        ) from None
    except KafkaError as error:
        raise StreamTsError(f"Kafka at {connection.broker} failed a request: {error}") from None


@contextmanager
def admin_client(connection: Connection) -> Iterator[Any]:
    with connect(KafkaAdminClient, connection) as admin:
        yield admin


def _unreachable(connection: Connection, cause: BaseException) -> StreamTsError:
    security = connection.security
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        trust = "give its authority with --tls-ca"
        if security.tls_ca:
            trust = f"check that {security.tls_ca} holds the authority that signed its certificate"
        remedy = f"{trust}, and use a host name that the certificate lists"
    elif security.sasl_mechanism == "OAUTHBEARER":
        issuer = security.sasl_token_url or f"AWS in {security.sasl_aws_region}"
        remedy = f"check that --broker speaks {security.protocol}, and takes tokens from {issuer}"
    elif security.sasl_mechanism:  # Over TLS, a refused login looks like a closed socket.
        remedy = (
            f"check the {security.sasl_mechanism} password of {security.sasl_username!r}, "
            f"and that --broker speaks {security.protocol}"
        )
    elif security.protocol == "PLAINTEXT":
        remedy = (
            "start one with `stream-ts up` or `stream-ts kafka`, or set --broker "
            "(and the --tls and --sasl options, if it is secured)"
        )
    else:
        remedy = (
            f"check --broker, that it speaks {security.protocol}, and whether it needs --tls-cert"
        )
    return StreamTsError(f"cannot reach Kafka at {connection.broker} ({cause}): {remedy}")
