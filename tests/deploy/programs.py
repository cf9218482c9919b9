"""Prometheus' programs, and the files of deploy/ as they read them."""

import json
import shutil
import subprocess
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml

from stream_ts.local import tools
from stream_ts.local.process import Child
from stream_ts.local.services import answers
from tests.support import ROOT, free_port

DEPLOY = ROOT / "deploy"
RULE_FILES = [DEPLOY / "prometheus/recording.yml", DEPLOY / "prometheus/alerts.yml"]
RULES = [
    rule
    for path in RULE_FILES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = {rule["alert"] for rule in RULES if "alert" in rule}
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/stream-ts.json").read_text())
# A name that would end a PromQL string, a label, a regular expression, a variable or a tag.
ODD_NAME = 'a="b"} or up{c=~".*\\\n`<b>$job [[job]] \'é\N{GRINNING FACE}\ufffd\t"'


def from_conda(program):
    fill = partial(tools.conda_install, [program])
    return tools.cached(program, f"Installing {program} from conda-forge", fill) / "bin" / program


def promtool(*args, input=None):
    """Runs it, and fails with what it said unless it is content."""
    path = shutil.which("promtool") or (
        tools.cached("promtool", "Unpacking promtool from Debian", _unpack) / "usr/bin/promtool"
    )
    done = subprocess.run([path, *args], input=input, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def _unpack(folder):
    """conda-forge's Prometheus has no promtool. This needs no root, and starts no service."""
    assert shutil.which("apt-get"), "install Prometheus, so that promtool is on the PATH"
    apt = folder / "apt"
    (apt / "partial").mkdir(parents=True)
    command = ["apt-get", "-qq", "-o", f"Dir::State::Lists={apt}", "-o", f"Dir::Cache={apt}"]
    subprocess.run([*command, "update"], check=True)
    # Later releases give it a package of its own.
    subprocess.run([*command, "download", "~n^prometheus$", "~n^promtool$"], cwd=apt, check=True)
    for package in apt.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    shutil.rmtree(apt)


def panel_queries(literal, interval):
    """Each panel's queries, by its title, with the variables filled in as Grafana would."""
    return {
        panel["title"]: [
            target["expr"]
            .replace("$job", "stream-ts")
            .replace("$__rate_interval", interval)
            .replace("${experiment:raw}", literal)
            for target in panel["targets"]
        ]
        for panel in DASHBOARD["panels"]
        if panel["type"] != "row"
    }


def fetch(port, path, method="GET", body=None, **headers):
    """The status, body and headers of an answer from a loopback port."""
    server = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        server.request(method, path, body, headers)
        answer = server.getresponse()
        return answer.status, answer.read(), answer.headers
    finally:
        server.close()


class Prometheus(Child):
    """The real one, with deploy/'s files, but quicker, and with these ports in place of DNS."""

    def __init__(self, folder, worker_ports, flags=()):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in worker_ports]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.port = free_port()
        argv = [
            shutil.which("prometheus") or from_conda("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            *flags,
        ]
        super().__init__("Prometheus", argv, folder / "prometheus.log")
        self.wait_until(lambda: answers(self.port, "/-/ready"), 90)

    def ask(self, path, **parameters):
        status, body, _ = fetch(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def query(self, expr):
        """Each series' labels and value."""
        found = self.ask("query", query=expr)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def values(self, expr):
        return [value for _, value in self.query(expr)]
