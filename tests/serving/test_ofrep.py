"""OpenFeature's remote protocol, through OpenFeature's own providers."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.serving.install import TOKEN, bearing

FLAGS = "/ofrep/v1/evaluate/flags"
BANNER = {"title": "Hello"}


@pytest.fixture
def sticky(site, locked):
    name = site.create(arms={"a": {"payload": BANNER}}, sticky=True)
    locked.wait_until_known(name, **bearing(TOKEN))
    return name


def test_the_python_provider_gets_decisions_that_can_be_paid(site, locked, sticky):
    plain = site.create()
    locked.wait_until_known(plain, **bearing(TOKEN))
    api.set_provider(OFREPProvider(locked.url, headers_factory=lambda: bearing(TOKEN), timeout=60))
    client, context = api.get_client(), EvaluationContext("u1", {"device": "phone"})
    banner = client.get_object_details(sticky, {}, context)
    assert (banner.value, banner.variant, banner.reason) == (BANNER, "a", "SPLIT")
    named = client.get_string_details(plain, "default", context)
    assert named.value == named.variant
    locked.ok(
        "POST",
        f"/v1/experiments/{plain}/reward",
        {"id": named.flag_metadata["id"]},
        **bearing(TOKEN),
    )
    assert site.wait_for_totals(plain, selections=1, wins=1)[named.value]["wins"] == 1
    logged = site.logged(plain)[0]
    assert (logged["user"], logged["features"]) == ("u1", {"device": "phone"})

    for flag, given, code in [
        ("missing", context, "FLAG_NOT_FOUND"),
        (sticky, None, "TARGETING_KEY_MISSING"),
        (plain, EvaluationContext("u1", {"f" * 2000: 1}), "INVALID_CONTEXT"),
    ]:
        failed = client.get_string_details(flag, "default", given)
        assert (failed.value, failed.error_code.value) == ("default", code)
    api.clear_providers()


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js and npm on the PATH")
def test_the_node_provider_gets_decisions(site, locked, sticky, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "openfeature", tmp_path / "node")
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder, check=True, timeout=300)
    argv = ["node", "evaluate.js", locked.url, TOKEN, sticky]
    banner, missing, no_user = json.loads(subprocess.check_output(argv, cwd=folder, timeout=120))
    assert (banner["value"], banner["variant"]) == (BANNER, "a")
    assert (missing["value"], missing["errorCode"]) == ("default", "FLAG_NOT_FOUND")
    assert no_user["errorCode"] == "TARGETING_KEY_MISSING"
    site.post(sticky, "reward", id=banner["flagMetadata"]["id"])
    site.wait_for_totals(sticky, selections=1, wins=1)


def test_flags_fetched_in_bulk_are_steady_and_are_no_tries_until_recorded(site):
    name = site.create()

    def fetched():
        flags = site.ok("POST", FLAGS, {"context": {"targetingKey": "u1"}})["flags"]
        return next(flag for flag in flags if flag["key"] == name)

    flag = fetched()
    assert {fetched()["variant"] for _ in range(5)} == {flag["variant"]}
    site.post(name, "record", arm=flag["variant"], **flag["metadata"])
    assert [event["id"] for event in site.logged(name)] == [flag["metadata"]["id"]]
    assert site.call("POST", FLAGS, b"{").json["errorCode"] == "PARSE_ERROR"
