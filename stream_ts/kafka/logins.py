"""`Security` as each of the three Kafka libraries spells it."""

import ssl
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_ts.kafka.security import Security

if TYPE_CHECKING:
    from stream_ts.kafka.tokens import Tokens


def for_kafka_python(security: Security) -> dict[str, Any]:
    """With OAUTHBEARER, this may block for a token, so that a refusal has its own message."""
    options = security.client_options()
    if tokens := _tokens(security):
        tokens.current()
        options["sasl_oauth_token_provider"] = tokens
    return options


def for_aiokafka(security: Security) -> dict[str, Any]:
    options = security.client_options()
    if tokens := _tokens(security):
        options["sasl_oauth_token_provider"] = tokens.for_aiokafka()
    return options


def for_librdkafka(security: Security) -> dict[str, Any]:
    options: dict[str, Any] = {
        "security.protocol": security.protocol,
        "sasl.mechanism": security.sasl_mechanism,
    }
    if tokens := _tokens(security):
        options["oauth_cb"] = tokens.for_librdkafka
    else:
        options["sasl.username"] = security.sasl_username
        options["sasl.password"] = security.sasl_password
    if security.encrypted:
        options |= _authorities(security) | {
            "ssl.endpoint.identification.algorithm": "https",
            "ssl.certificate.location": str(security.tls_cert or ""),
            "ssl.key.location": str(security.tls_key or security.tls_cert or ""),
            "ssl.key.password": security.tls_key_password,
        }
    return {name: value for name, value in options.items() if value}


def _authorities(security: Security) -> dict[str, str | None]:
    """Those that `ssl_context` trusts. librdkafka's own OpenSSL would look in other places."""
    if security.tls_ca:
        return {"ssl.ca.location": str(security.tls_ca)}
    system = ssl.get_default_verify_paths()
    bundle = system.cafile and Path(system.cafile).read_text("ascii", "ignore")
    return {"ssl.ca.pem": bundle, "ssl.ca.location": system.capath}


@cache
def _tokens(security: Security) -> "Tokens | None":
    if security.sasl_mechanism != "OAUTHBEARER":
        return None
    # It imports two Kafka libraries, which the offline commands do without.
    from stream_ts.kafka.tokens import Tokens, msk_token, oidc_token

    fetch = msk_token if security.sasl_aws_region else oidc_token
    return Tokens(partial(fetch, security), security.extensions())
