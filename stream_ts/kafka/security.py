"""TLS and SASL settings, given once and used by every Kafka client in the process."""

import logging
import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from stream_ts.errors import StreamTsError

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_LOOPBACK = "localhost", "127.0.0.1", "::1"
_EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")
# At debug level, these log a client's settings or the bytes of its login.
_TELLING_LOGS = (
    "aiokafka.conn",
    "kafka.admin.client",
    "kafka.net.connection",
    "kafka.protocol.parser",
)
_SWITCH = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("", "0", "false", "f", "no", "n", "off"), False),
}


@dataclass(frozen=True)
class Security:
    """Certificates and host names are always verified. Naming any TLS file turns TLS on.

    OAUTHBEARER logs in to Amazon MSK if `sasl_aws_region` is set. Otherwise its tokens come from
    `sasl_token_url`, with the user name and password as the client's id and secret.
    """

    tls: bool = False
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    sasl_token_url: str | None = None
    sasl_scope: str | None = None
    sasl_extensions: str | None = None  # KEY=VALUE, or several with commas.
    sasl_aws_region: str | None = None

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise StreamTsError("--tls-key needs its certificate: set --tls-cert too")
        if self.sasl_mechanism and self.sasl_mechanism not in MECHANISMS:
            raise StreamTsError(
                f"--sasl-mechanism must be one of {', '.join(MECHANISMS)}, "
                f"not {self.sasl_mechanism!r}"
            )
        self._check_login()
        self._check_bearer()
        if self.sasl_mechanism in ("PLAIN", "OAUTHBEARER") and not self.encrypted:
            raise StreamTsError(
                f"SASL {self.sasl_mechanism} without TLS would send its secret in the clear: "
                "add --tls (STREAM_TS_TLS=true), or use SCRAM"
            )

    def _check_login(self) -> None:
        needed = {
            "--sasl-username": self.sasl_username,
            "STREAM_TS_SASL_PASSWORD (or --sasl-password-file)": self.sasl_password,
        }
        if self.sasl_aws_region:
            if self.sasl_token_url or any(needed.values()):
                raise StreamTsError(
                    "--sasl-aws-region logs in with AWS credentials: leave out the SASL user, "
                    "password and token URL"
                )
            needed = {}
        elif self.sasl_mechanism == "OAUTHBEARER":
            needed["--sasl-token-url (or, alone, --sasl-aws-region)"] = self.sasl_token_url
        needed = {"--sasl-mechanism": self.sasl_mechanism} | needed
        missing = [name for name, value in needed.items() if not value]
        if 0 < len(missing) < len(needed):
            raise StreamTsError(f"SASL is only partly set up: also set {' and '.join(missing)}")

    def _check_bearer(self) -> None:
        bearer = self.sasl_token_url, self.sasl_scope, self.sasl_extensions, self.sasl_aws_region
        if any(bearer) and self.sasl_mechanism != "OAUTHBEARER":
            raise StreamTsError(
                "a token URL, scope, extensions or AWS region needs --sasl-mechanism OAUTHBEARER"
            )
        if self.sasl_token_url and not _is_private(self.sasl_token_url):
            raise StreamTsError(
                "--sasl-token-url is sent the client's secret, so it must be an https:// address "
                "with no user or password in it"
            )
        self.extensions()

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ) -> Self:
        """Each field from STREAM_TS_<FIELD>; a password also from STREAM_TS_<FIELD>_FILE."""

        def get(name: str) -> str | None:
            return env.get(f"STREAM_TS_{name}") or None

        if (tls := _SWITCH.get((get("TLS") or "").strip().lower())) is None:
            raise StreamTsError(f"STREAM_TS_TLS must be true or false, not {get('TLS')!r}")
        return cls(
            tls=tls,
            tls_ca=get("TLS_CA"),
            tls_cert=get("TLS_CERT"),
            tls_key=get("TLS_KEY"),
            tls_key_password=secret(env, "TLS_KEY_PASSWORD"),
            sasl_mechanism=(get("SASL_MECHANISM") or "").upper() or None,
            sasl_username=get("SASL_USERNAME"),
            sasl_password=secret(env, "SASL_PASSWORD"),
            sasl_token_url=get("SASL_TOKEN_URL"),
            sasl_scope=get("SASL_SCOPE"),
            sasl_extensions=get("SASL_EXTENSIONS"),
            sasl_aws_region=get("SASL_AWS_REGION"),
        )

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)

    @property
    def protocol(self) -> str:
        """Kafka's name for this combination, such as SASL_SSL."""
        return ("SASL_" if self.sasl_mechanism else "") + ("SSL" if self.encrypted else "PLAINTEXT")

    def extensions(self) -> dict[str, str]:
        pairs = [pair.strip() for pair in (self.sasl_extensions or "").split(",") if pair]
        if not all(map(_EXTENSION.fullmatch, pairs)):
            raise StreamTsError(
                "--sasl-extensions must be KEY=VALUE, or several with commas, "
                f"not {self.sasl_extensions!r}"
            )
        return dict(pair.split("=", 1) for pair in pairs)

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise StreamTsError(
                f"--tls-ca {self.tls_ca} is no readable PEM file: {error}"
            ) from None
        # From Python 3.13 this is on, and refuses an authority made by a plain `openssl req -x509`.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.tls_cert:
            try:
                # With no password at all, OpenSSL would stop to ask for one on the terminal.
                context.load_cert_chain(self.tls_cert, self.tls_key, self.tls_key_password or "")
            except OSError as error:
                raise StreamTsError(
                    f"cannot load --tls-cert {self.tls_cert} with the key in "
                    f"{self.tls_key or self.tls_cert}: {error}. Both must be PEM, and an encrypted "
                    "key needs STREAM_TS_TLS_KEY_PASSWORD"
                ) from None
        return context

    def client_options(self) -> dict[str, Any]:
        """The keyword arguments that aiokafka and kafka-python spell alike."""
        options = {"security_protocol": self.protocol, "ssl_context": self.ssl_context()}
        if self.sasl_mechanism:
            for name in _TELLING_LOGS:
                logging.getLogger(name).addFilter(_is_above_debug)
            options |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.sasl_username,
                "sasl_plain_password": self.sasl_password,
            }
        return options


def secret(env: Mapping[str, str], name: str) -> str | None:
    """What is in the file that STREAM_TS_<name>_FILE names, or else STREAM_TS_<name>."""
    if not (path := env.get(f"STREAM_TS_{name}_FILE")):
        return env.get(f"STREAM_TS_{name}") or None
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise StreamTsError(f"cannot read the password file {path}: {cause}") from None


def _is_above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def _is_private(url: str) -> bool:
    """Whether what is sent to this address is hidden from the network, and from logs."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    local = parts.scheme == "http" and parts.hostname in _LOOPBACK
    return (parts.scheme == "https" or local) and bool(parts.hostname) and "@" not in parts.netloc
