"""What Compose and Kubernetes would start, started without them, on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local import tools
from stream_ts.local.broker import LocalKafka
from stream_ts.local.services import READY_S, answers
from tests.deploy.programs import DEPLOY, Prometheus, fetch, from_conda
from tests.support import ROOT, free_port, run, wait_for

SECRETS = {
    "STREAM_TS_TOKEN": "token-for-these-tests",
    "STREAM_TS_ADMIN_TOKEN": "admin-token-for-these-tests",
    "GRAFANA_PASSWORD": "password-for-these-tests",
}
MANIFEST = list(yaml.safe_load_all((DEPLOY / "kubernetes.yml").read_text()))


def compose_config(variables):
    program = from_conda("docker-compose")
    command = [program, "--env-file", os.devnull, "--profile=demo", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class Loopback(dict):
    """Swaps the containers' addresses for loopback, and each of their ports for a free one."""

    def __missing__(self, port):
        return self.setdefault(port, free_port())

    def swap(self, text):
        text = re.sub(r"(?<=--port=)\d+", lambda port: str(self[int(port[0])]), text)
        text = re.sub(r"[\w.]*:(\d{4,5})\b", lambda at: f"127.0.0.1:{self[int(at[1])]}", text)
        return text.replace("0.0.0.0", "127.0.0.1")


class BareKafka(LocalKafka):
    def _settings(self, node):
        """None of the local broker's own, which could hide one that Compose lacks."""
        return {}


def assert_tokens_guard_the_api(port):
    def call(method, path, body, secret):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {secret}"}
        return fetch(port, f"/v1/experiments/home{path}", method, json.dumps(body), **headers)[0]

    token, admin_token = SECRETS["STREAM_TS_TOKEN"], SECRETS["STREAM_TS_ADMIN_TOKEN"]
    assert call("PUT", "", {"arms": ["a", "b"]}, token) == 403
    assert call("PUT", "", {"arms": ["a", "b"]}, admin_token) == 200
    assert call("POST", "/decide", {}, "") == 401
    assert call("POST", "/decide", {}, token) == 200


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(missing):
    done = compose_config(SECRETS | {missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


def test_compose_pins_images_and_publishes_only_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        assert service["restart"] and ("healthcheck" in service or name == "demo")
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).is_dir()
    assert services["kafka"]["image"].endswith(f":{tools.KAFKA_VERSION}")
    assert "ports" not in services["worker"]


def test_prometheus_looks_for_workers_where_compose_puts_them(services):
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    (lookup,) = job["dns_sd_configs"]
    assert f"--port={lookup['port']}" in services[lookup["names"][0]]["command"]


def test_the_compose_services_work_together(services, processes, tmp_path):
    ports, kafka = Loopback(), services["kafka"]
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): ports.swap(value)
        for name, value in kafka["environment"].items()
    }
    assert properties.pop("log.dirs") == kafka["volumes"][0]["target"]

    def start(name):
        service = services[name]
        env = {key: ports.swap(value) for key, value in service["environment"].items()}
        child = processes.start(*map(ports.swap, service["command"]), env=env)
        if "healthcheck" in service:
            _, _, *arguments = map(ports.swap, service["healthcheck"]["test"])
            check = partial(subprocess.run, [sys.executable, *arguments], capture_output=True)
            child.wait_until(lambda: time.sleep(0.5) or check().returncode == 0, READY_S)
        return child

    host_port = ports[kafka["ports"][0]["target"]]
    flags = [
        flag.replace("$$", "$")
        for flag in services["prometheus"]["command"]
        if not flag.startswith(("--config.file", "--storage.tsdb.path"))
    ]
    with (
        BareKafka(tmp_path / "kafka", host_port, properties=properties) as broker,
        Prometheus(tmp_path, [ports[9464]], flags) as prometheus,
    ):
        started = [start(name) for name in ("worker", "server", "demo")]
        assert_tokens_guard_the_api(ports[services["server"]["ports"][0]["target"]])
        wait_for(lambda: prometheus.values('arm:stream_ts_wins:max{experiment="demo"} > 0'))
        _, _, headers = fetch(prometheus.port, "/api/v1/labels", Origin="https://example.com")
        assert "Access-Control-Allow-Origin" not in headers
        from_host = Connection(broker.address, "stream-ts", Security())
        report = json.loads(run("status", "--json", connection=from_host).stdout)
        assert report["experiments"].keys() == {"demo", "home"}
        assert [child.stop() for child in reversed(started)] == [0, 0, 0]


def test_the_manifest_has_kubernetes_types():
    for resource in MANIFEST:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_the_manifests_pods_pass_their_probes(connection, processes):
    (settings,) = (one["data"] for one in MANIFEST if one["kind"] == "ConfigMap")
    here = {"STREAM_TS_BROKER": connection.broker, "STREAM_TS_NAME": connection.name}
    assert settings.keys() == here.keys()
    secret = {"token": SECRETS["STREAM_TS_TOKEN"], "admin-token": SECRETS["STREAM_TS_ADMIN_TOKEN"]}
    ports, running = Loopback(), []
    for pod in (one["spec"]["template"]["spec"] for one in MANIFEST if one["kind"] == "Deployment"):
        (container,) = pod["containers"]
        assert pod["enableServiceLinks"] is False
        env = {
            variable["name"]: secret[variable["valueFrom"]["secretKeyRef"]["key"]]
            for variable in container.get("env", ())
        }
        child = processes.start(*map(ports.swap, container["args"]), env=here | env)
        running.append((child, container))
    for child, container in running:
        named = {port["name"]: ports[port["containerPort"]] for port in container["ports"]}
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            get = container[probe]["httpGet"]
            child.wait_until(partial(answers, named[get["port"]], get["path"]), READY_S)
    assert_tokens_guard_the_api(ports[8000])
