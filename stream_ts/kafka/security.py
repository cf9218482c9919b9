"""TLS and SASL settings, given once and used by every Kafka client in the process."""

import logging
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stream_ts.errors import StreamTsError

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_SWITCH = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("", "0", "false", "f", "no", "n", "off"), False),
}


@dataclass(frozen=True)
class Security:
    """Certificates and host names are always verified. Naming any TLS file turns TLS on."""

    tls: bool = False
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise StreamTsError("--tls-key needs its certificate: set --tls-cert too")
        sasl = {
            "--sasl-mechanism": self.sasl_mechanism,
            "--sasl-username": self.sasl_username,
            "STREAM_TS_SASL_PASSWORD (or --sasl-password-file)": self.sasl_password,
        }
        missing = [name for name, value in sasl.items() if not value]
        if 0 < len(missing) < len(sasl):
            raise StreamTsError(f"SASL is only partly set up: also set {' and '.join(missing)}")
        if self.sasl_mechanism and self.sasl_mechanism not in MECHANISMS:
            raise StreamTsError(
                f"--sasl-mechanism must be one of {', '.join(MECHANISMS)}, "
                f"not {self.sasl_mechanism!r}"
            )
        if self.sasl_mechanism == "PLAIN" and not self.encrypted:
            raise StreamTsError(
                "SASL PLAIN without TLS would send the password in the clear: "
                "add --tls (STREAM_TS_TLS=true), or use SCRAM"
            )

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ) -> Self:
        """Each field from STREAM_TS_<FIELD>; a password also from STREAM_TS_<FIELD>_FILE."""

        def get(name: str) -> str | None:
            return env.get(f"STREAM_TS_{name}") or None

        def secret(name: str) -> str | None:
            if (path := get(f"{name}_FILE")) is None:
                return get(name)
            try:
                return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise StreamTsError(f"cannot read the password file {path}: {cause}") from None

        if (tls := _SWITCH.get((get("TLS") or "").strip().lower())) is None:
            raise StreamTsError(f"STREAM_TS_TLS must be true or false, not {get('TLS')!r}")
        return cls(
            tls=tls,
            tls_ca=get("TLS_CA"),
            tls_cert=get("TLS_CERT"),
            tls_key=get("TLS_KEY"),
            tls_key_password=secret("TLS_KEY_PASSWORD"),
            sasl_mechanism=(get("SASL_MECHANISM") or "").upper() or None,
            sasl_username=get("SASL_USERNAME"),
            sasl_password=secret("SASL_PASSWORD"),
        )

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)

    @property
    def protocol(self) -> str:
        """Kafka's name for this combination, such as SASL_SSL."""
        return ("SASL_" if self.sasl_mechanism else "") + ("SSL" if self.encrypted else "PLAINTEXT")

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise StreamTsError(
                f"--tls-ca {self.tls_ca} is no readable PEM file: {error}"
            ) from None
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
        """Keyword arguments, which aiokafka and kafka-python spell alike."""
        options = {"security_protocol": self.protocol, "ssl_context": self.ssl_context()}
        if self.sasl_mechanism:
            # At debug level, both libraries log their settings or the bytes of the login.
            for library in map(logging.getLogger, ("kafka", "aiokafka")):
                library.setLevel(max(library.getEffectiveLevel(), logging.INFO))
            options |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.sasl_username,
                "sasl_plain_password": self.sasl_password,
            }
        return options

    def librdkafka_options(self) -> dict[str, str]:
        """The same settings as librdkafka spells them."""
        options = {
            "security.protocol": self.protocol,
            "sasl.mechanism": self.sasl_mechanism,
            "sasl.username": self.sasl_username,
            "sasl.password": self.sasl_password,
        }
        if self.encrypted:
            options |= self._authorities() | {
                "ssl.endpoint.identification.algorithm": "https",
                "ssl.certificate.location": str(self.tls_cert or ""),
                "ssl.key.location": str(self.tls_key or self.tls_cert or ""),
                "ssl.key.password": self.tls_key_password,
            }
        return {name: value for name, value in options.items() if value}

    def _authorities(self) -> dict[str, str | None]:
        """Those that `ssl_context` trusts. librdkafka's own OpenSSL would look in other places."""
        if self.tls_ca:
            return {"ssl.ca.location": str(self.tls_ca)}
        system = ssl.get_default_verify_paths()
        bundle = system.cafile and Path(system.cafile).read_text("ascii", "ignore")
        return {"ssl.ca.pem": bundle, "ssl.ca.location": system.capath}
