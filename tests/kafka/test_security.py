import asyncio
import base64
import logging
import os
import shutil
import ssl
import subprocess
import time
from dataclasses import replace
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka.admin import UserScramCredentialUpsertion

from stream_ts.errors import StreamTsError
from stream_ts.kafka import connection as connection_module
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from tests.support import run, wait_for
from tests.support.identity import IdentityProvider
from tests.support.job import run_main_job

PASSWORD = "correct horse battery"
MODULES = "org.apache.kafka.common.security"
OIDC = {
    "SASL_MECHANISM": "oauthbearer",
    "SASL_USERNAME": "ads",
    "SASL_PASSWORD": PASSWORD,
    "SASL_TOKEN_URL": "https://id.invalid/token",
}


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pems")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name in ("broker", "client"):
        leaf = authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        lock = pem.BestAvailableEncryption(b"key pass") if name == "client" else pem.NoEncryption()
        pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)
        (folder / f"{name}.pem").write_bytes(pkcs8 + leaf.cert_chain_pems[0].bytes())
    return folder


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider("ads", PASSWORD) as started:
        yield started


@pytest.fixture(scope="module")
def secured(tmp_path_factory, pems, provider):
    bearer = "listener.name.bearer"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pems / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pems / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.login.scram-sha-512.sasl.jaas.config": (
            f"{MODULES}.scram.ScramLoginModule required;"
        ),
        "listener.name.login.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_ads="{PASSWORD}";'
        ),
        f"{bearer}.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{bearer}.oauthbearer.sasl.jaas.config": (
            f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;"
        ),
        f"{bearer}.oauthbearer.sasl.server.callback.handler.class": (
            f"{MODULES}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        f"{bearer}.oauthbearer.connections.max.reauth.ms": 3_600_000,  # Ends with its token.
        "sasl.oauthbearer.jwks.endpoint.url": f"{provider.url}/keys",
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": provider.url,
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    listeners = {"LOGIN": "SASL_SSL", "MUTUAL": "SSL", "BEARER": "SASL_SSL"}
    folder = tmp_path_factory.mktemp("secured")
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.url}/keys"
    with (
        mock.patch.dict(os.environ, JAVA_TOOL_OPTIONS=allowed),
        LocalKafka(folder, properties=properties, listeners=listeners) as kafka,
    ):
        with admin_client(Connection(kafka.address, security=Security())) as admin:
            user = UserScramCredentialUpsertion("ads", "SCRAM-SHA-512", PASSWORD)
            assert admin.alter_user_scram_credentials([user]) == {"ads": None}
        yield kafka


@pytest.fixture
def scram(pems):
    return Security(
        tls_ca=pems / "ca.pem",
        sasl_mechanism="SCRAM-SHA-512",
        sasl_username="ads",
        sasl_password=PASSWORD,
    )


def refusal(address, security, monkeypatch):
    monkeypatch.setattr(connection_module, "_BOOTSTRAP_MS", 2000)
    with pytest.raises(StreamTsError) as caught:
        ensure_topics(Connection(address, "refused", security))
    return str(caught.value)


def publish(connection, patience_s=90):
    """Returns the offset after one more event."""

    async def main():
        async with Publisher(connection) as publisher, asyncio.timeout(patience_s):
            publisher.put(connection.topics.events, 0, [None], [b"{}"])
            await publisher.flush()
            return publisher.queues[connection.topics.events, 0].end

    return asyncio.run(main())


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_a_login_works_over_tls_and_is_never_logged(secured, scram, mechanism, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "kafka")
    monkeypatch.setattr(logging.getLogger("kafka"), "handlers", [caplog.handler])
    security = replace(scram, sasl_mechanism=mechanism)
    connection = Connection(secured.listener_address("LOGIN"), mechanism, security)
    assert ensure_topics(connection, 1) == 1
    assert publish(connection) == 1
    assert "Bootstrap complete" in caplog.text
    assert PASSWORD not in caplog.text + repr(connection)


def test_mutual_tls_needs_the_clients_certificate(secured, pems, monkeypatch):
    address = secured.listener_address("MUTUAL")
    anonymous = Security(tls_ca=pems / "ca.pem")
    known = replace(anonymous, tls_cert=pems / "client.pem", tls_key_password="key pass")
    assert ensure_topics(Connection(address, "mutual", known), 1) == 1
    assert publish(Connection(address, "mutual", known)) == 1
    assert "--tls-cert" in refusal(address, anonymous, monkeypatch)
    locked = replace(known, tls_key_password=None)
    assert "STREAM_TS_TLS_KEY_PASSWORD" in refusal(address, locked, monkeypatch)


def test_a_wrong_password_is_named_but_not_shown(secured, scram, monkeypatch):
    wrong = replace(scram, sasl_password="hunter2")
    message = refusal(secured.listener_address("LOGIN"), wrong, monkeypatch)
    assert "check the SCRAM-SHA-512 password of 'ads'" in message
    assert "hunter2" not in message


def test_an_untrusted_certificate_is_refused(secured, scram, pems, monkeypatch):
    doubting = replace(scram, tls_ca=pems / "other-ca.pem")
    address = secured.listener_address("LOGIN")
    assert "other-ca.pem holds the authority" in refusal(address, doubting, monkeypatch)
    assert "--tls-ca" in refusal(address, replace(scram, tls=True, tls_ca=None), monkeypatch)


def test_a_certificate_for_another_host_is_refused(secured, scram, monkeypatch):
    address = secured.listener_address("LOGIN").replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in refusal(address, scram, monkeypatch)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_publisher_trusts_the_systems_authorities(
    secured, scram, pems, monkeypatch, tmp_path, variable
):
    authority = shutil.copy(pems / "ca.pem", tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.setenv(variable, str(tmp_path if variable == "SSL_CERT_DIR" else authority))
    system = replace(scram, tls=True, tls_ca=None)
    connection = Connection(secured.listener_address("LOGIN"), variable, system)
    ensure_topics(connection, 1)
    assert publish(connection) == 1


def test_the_publisher_says_why_it_will_not_write_to_a_broker(secured, scram, pems, caplog):
    address = secured.listener_address("LOGIN")
    for broker, security in [
        (address.replace("127.0.0.1", "localhost"), scram),
        (address, replace(scram, tls_ca=pems / "other-ca.pem")),
    ]:
        caplog.clear()
        with pytest.raises(TimeoutError):
            publish(Connection(broker, "refused", security), patience_s=3)
        assert "cannot connect to Kafka" in caplog.text and "verify failed" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"SASL_MECHANISM": "plain", "SASL_USERNAME": "a", "SASL_PASSWORD": "b"}, "without TLS"),
        ({"SASL_MECHANISM": "GSSAPI", "SASL_USERNAME": "a", "SASL_PASSWORD": "b"}, "one of PLAIN"),
        ({"SASL_USERNAME": "a", "SASL_PASSWORD": "b"}, "also set --sasl-mechanism"),
        ({"SASL_PASSWORD_FILE": "no-such-file"}, "cannot read the password file"),
        (OIDC, "OAUTHBEARER without TLS"),
        (OIDC | {"SASL_TOKEN_URL": ""}, "also set --sasl-token-url"),
        (OIDC | {"SASL_TOKEN_URL": "http://id.invalid/token"}, "must be an https:// address"),
        (OIDC | {"SASL_MECHANISM": "SCRAM-SHA-512"}, "needs --sasl-mechanism OAUTHBEARER"),
        (OIDC | {"SASL_EXTENSIONS": "pool"}, "must be KEY=VALUE"),
        (OIDC | {"SASL_AWS_REGION": "eu-west-1"}, "leave out the SASL user"),
        ({"TLS": "ture"}, "must be true or false"),
        ({"TLS_KEY": "key.pem"}, "set --tls-cert too"),
        ({"TLS_CA": "no-such-file"}, "no readable PEM file"),
    ],
)
def test_unsafe_or_partial_settings_are_refused(settings, message):
    env = {f"STREAM_TS_{key}": value for key, value in settings.items()}
    with pytest.raises(StreamTsError, match=message):
        Security.from_env(env).client_options()


def test_a_connection_takes_its_security_from_the_environment(monkeypatch):
    monkeypatch.setenv("STREAM_TS_TLS", "Yes")
    assert Connection().aiokafka_options()["security_protocol"] == "SSL"


@pytest.mark.parametrize("broker", ["", "a:b", "a:70000", "kafka://a:1", "a:1,", "u:hunter2@a:1"])
def test_a_malformed_broker_is_refused(broker):
    with pytest.raises(StreamTsError, match="must be HOST:PORT") as caught:
        Connection(broker)
    assert "hunter2" not in str(caught.value)


def test_one_set_of_variables_secures_the_worker_and_every_command(
    secured, pems, processes, tmp_path
):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    (tmp_path / "ads.toml").write_text("[experiments.home]\narms = ['only']")
    env = {
        "STREAM_TS_BROKER": secured.listener_address("LOGIN"),
        "STREAM_TS_TLS_CA": pems / "ca.pem",
        "STREAM_TS_SASL_MECHANISM": "scram-sha-512",
        "STREAM_TS_SASL_USERNAME": "ads",
        "STREAM_TS_SASL_PASSWORD_FILE": tmp_path / "password",
    }
    worker = processes.worker(None, "--partitions", 1, env=env)
    run("apply", tmp_path / "ads.toml", env=env)
    run("send", input='{"type": "request", "experiment": "home", "id": 1}', env=env)
    assert '"arm":"only"' in run("tail", "--from-start", "--count", 1, env=env).stdout
    assert worker.stop() == 0
    assert PASSWORD not in worker.output()


@pytest.fixture
def bearer(secured, provider, scram, request):
    """Its scope is this test's own, and so its token is too."""
    security = replace(
        scram,
        sasl_mechanism="OAUTHBEARER",
        sasl_token_url=f"{provider.url}/token",
        sasl_scope=request.node.name,
        sasl_extensions="logicalCluster=lkc-1, identityPoolId=pool-1",
    )
    yield Connection(secured.listener_address("BEARER"), "bearer", security)
    provider.life_s, provider.away = 3600, False


def test_an_install_outlives_its_oidc_tokens(bearer, provider, processes):
    provider.life_s = 6
    worker = run_main_job(replace(bearer, name="oidc"), processes)
    assert provider.scopes.count(bearer.security.sasl_scope) > 3
    time.sleep(provider.life_s)
    line = '{"type": "request", "experiment": "home", "id": "later"}'
    run("send", input=line, connection=replace(bearer, name="oidc"))
    assert (
        "lacks" not in run("status", "--wait", 60, connection=replace(bearer, name="oidc")).stderr
    )
    assert worker.stop() == 0
    assert PASSWORD not in worker.output() and "eyJ" not in worker.output()


def test_a_publisher_waits_out_an_absent_identity_provider(bearer, provider, caplog):
    provider.life_s = 3
    ensure_topics(bearer, 1)

    async def main():
        async with Publisher(bearer) as publisher, asyncio.timeout(90):
            provider.away = True
            await asyncio.to_thread(wait_for, lambda: "client 'ads'\n" in caplog.text)
            publisher.put(bearer.topics.events, 0, [None], [b"{}"])
            provider.life_s, provider.away = 3600, False
            await publisher.flush()
            return publisher.queues[bearer.topics.events, 0].delivered

    assert asyncio.run(main()) == 1


def test_a_wrong_client_secret_or_audience_is_named(bearer, provider, monkeypatch):
    wrong = replace(bearer.security, sasl_password="hunter2")
    message = refusal(bearer.broker, wrong, monkeypatch)
    assert "invalid_client" in message and "hunter2" not in message
    monkeypatch.setattr(provider, "audience", "another")
    assert "takes tokens from" in refusal(bearer.broker, bearer.security, monkeypatch)


def test_every_library_is_given_a_token_from_the_msk_signer(monkeypatch):
    """Nothing is sent: only Amazon can check the signature."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made up")
    security = Security(tls=True, sasl_mechanism="OAUTHBEARER", sasl_aws_region="eu-west-1")
    connection = Connection("127.0.0.1:1", "msk", security)

    token, expires, *_ = connection.librdkafka_options()["oauth_cb"]("")
    provider = "sasl_oauth_token_provider"
    assert connection.kafka_python_options()[provider].token() == token
    assert asyncio.run(connection.aiokafka_options()[provider].token()) == token
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    assert signed["X-Amz-Credential"][0].split("/")[::2] == ["MADEUP", "eu-west-1", "aws4_request"]
    assert 0 < expires - time.time() <= 900


def test_an_authority_from_plain_openssl_is_trusted_on_python_3_13(tmp_path, monkeypatch):
    def openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    def as_in_python_3_13(usual=ssl.create_default_context, **options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl(f"req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=authority")
    openssl(f"req {key} -keyout broker.key -out broker.csr -subj /CN=localhost")
    openssl("x509 -req -in broker.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out broker.pem")
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(tmp_path / "broker.pem", tmp_path / "broker.key")

    def shake_hands(client):
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        ours = client.wrap_bio(down, up, server_hostname="localhost")
        for side in ours, server.wrap_bio(up, down, server_side=True):
            with pytest.raises(ssl.SSLWantReadError):
                side.do_handshake()
        ours.do_handshake()

    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(as_in_python_3_13(cafile=tmp_path / "ca.pem"))
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    shake_hands(Security(tls_ca=tmp_path / "ca.pem").ssl_context())
