import json
import subprocess
import sys

import jsonschema
import openapi_spec_validator
import pytest
from asyncapi3 import AsyncAPI3

from stream_ts import limits
from tests.serving.install import path_of
from tests.support import read_topic, run, wait_for


@pytest.fixture(scope="module")
def name(site):
    return site.create()


def test_kafka_has_each_event_when_it_is_answered(site):
    name = site.create()
    wait_for(lambda: site.post(name, "decide", id=1)["logged"])
    decision = site.ok("POST", path_of(name, "decide"))
    del decision["logged"]
    assert site.post(name, "impression", id=decision["id"]) == {"logged": True}
    assert site.post(name, "reward", id=decision["id"], value="true") == {"logged": True}
    _, *logged = site.logged(name)
    assert [event["type"] for event in logged] == ["decision", "impression", "reward"]
    assert logged[0] == decision
    assert site.wait_for_totals(name, wins=1)[decision["arm"]]["wins"] == 1


def test_a_click_is_a_reward(site):
    name = site.create()
    decision = site.post(name, "decide", count=2)
    arm = decision["slate"][1]["arm"]
    assert site.post(name, "click", id=decision["id"], arm=arm) == {"logged": True}
    assert site.wait_for_totals(name, wins=1)[arm]["wins"] == 1


def test_the_report_is_the_one_that_status_gives(site):
    name = site.create(trial="reward")
    site.post(name, "reward", arm="a", segment="mobile")
    site.post(name, "reward", arm="a")
    site.wait_for_totals(name, wins=2)
    status = json.loads(run("status", "--json", connection=site.connection).stdout)
    report = site.ok("GET", "/v1/experiments")
    assert report.keys() == status.keys()
    assert report["experiments"][name] == status["experiments"][name]
    mobile = site.ok("GET", path_of(name) + "?segment=mobile")
    assert mobile["arms"]["a"]["wins"] == 1
    by_segment = site.ok("GET", "/v1/experiments?segment=mobile")
    assert by_segment["experiments"][name]["arms"] == mobile["arms"]


@pytest.mark.parametrize("odd", ["eu/home page/decide", "<b>{é}</b> 100%2F?#"])
def test_any_text_can_name_an_experiment(site, odd):
    site.create(odd)
    assert site.post(odd, "decide")["experiment"] == odd


@pytest.mark.parametrize(
    ("action", "body", "field"),
    [
        ("decide", {"count": 0}, "count"),
        ("decide", {"eligible": ["a", None]}, "eligible[1]"),
        ("decide", {"eligible": ["z"]}, "eligible"),
        ("decide", b"id=1", None),
        ("decide", b'{"id": "\xff"}', None),
        ("decide", 7, None),
        ("decide", {"segment": 1e308}, "segment"),
        ("decide", {"elegible": ["a"]}, "elegible"),
        ("decide", {"candidates": {"a": {"bid": 2}}}, "bid"),
        ("decide", {"features": {"f" * 2000: 1}}, "features"),
        ("decide", [{}, {"count": 0}], "[1].count"),
        ("decide", [{}, {"eligible": ["z"]}], "[1].eligible"),
        ("decide", [{}] * 1001, None),
        ("record", {}, "arm"),
        ("record", {"arm": "z"}, "arm"),
        ("record", {"arm": "a", "slate": [{"arm": "b"}]}, "slate"),
        ("reset", {"keep": "wins"}, "keep"),
        ("impression", {"id": 1, "amr": "a"}, "amr"),
        ("reward", {"id": 1, "valeu": 0}, "valeu"),
        ("impression", {}, "id"),
        ("reward", None, "id"),
        ("reward", {"id": 1, "value": 0.5}, "value"),
        ("reward", {"id": 1, "arm": "z"}, "arm"),
        ("", {}, "arms"),
        ("", {"arms": ["a"], "windw": 1}, "windw"),
        ("", {"arms": ["a"], "holdout": {"arm": "a", "share": 5}}, "holdout.share"),
        ("", {"arms": ["a"], "window": "soon"}, "window"),
        ("", {"arms": ["a", "b"], "floor": 0.9}, "floor"),
    ],
)
def test_a_bad_body_is_refused_and_its_field_named(site, name, action, body, field):
    response = site.call("POST" if action else "PUT", path_of(name, action), body)
    assert (response.status, response.json.get("field")) == (400, field)
    assert response.json["error"]


def test_a_misspelled_field_is_refused_with_the_right_name_and_nothing_is_logged(site):
    name = site.create()
    refused = site.call("POST", path_of(name, "decide"), {"elegible": ["a"]})
    assert refused.status == 400
    assert "write eligible" in refused.json["error"]
    assert site.call("POST", path_of(name, "decide"), [{}, {"eligible": []}]).status == 400
    marker = site.post(name, "decide")
    assert [event["id"] for event in wait_for(lambda: site.logged(name))] == [marker["id"]]


def test_other_errors_are_json_too(site, name):
    huge = b" " * (limits.EVENT_BYTES + 1)
    for request, status, reason in [
        (("POST", path_of("nope", "decide")), 404, "unknown_experiment"),
        (("GET", path_of(name) + "?segment=nope"), 404, "unknown_segment"),
        (("GET", "/v1/status?limit=many"), 400, "bad_event"),
        (("GET", "/nope"), 404, "unknown_route"),
        (("GET", path_of(name, "decide")), 405, "unknown_route"),
        (("PUT", path_of("n" * 300), {"arms": ["a"]}), 400, "bad_event"),
        (("POST", path_of(name, "decide"), huge), 413, "too_large"),
    ]:
        response = site.call(*request)
        assert (response.status, response.json["reason"]) == (status, reason)


def test_the_openapi_document_is_valid_and_fits_the_answers(site, name):
    document = site.ok("GET", "/openapi.json")
    openapi_spec_validator.validate(document)
    operation = document["paths"]["/v1/experiments/{name}/decide"]["post"]

    def schema(part):
        whole = part["content"]["application/json"]["schema"] | {
            "components": document["components"]
        }
        return jsonschema.Draft202012Validator(whole)

    assert not schema(operation["requestBody"]).is_valid({"count": 0})
    schema(operation["responses"]["200"]).validate(site.post(name, "decide", count=2))
    refused = site.call("POST", path_of(name, "decide"), {"count": 0})
    schema(operation["responses"]["default"]).validate(refused.json)


def test_no_request_drawn_from_the_openapi_document_gets_an_answer_outside_it(site, name, tmp_path):
    config = tmp_path / "schemathesis.toml"
    config.write_text(f'[parameters]\n"path.name" = "{name}"')
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    argv = [
        *(sys.executable, "-m", "schemathesis.cli", "--config-file", config),
        *("run", f"{site.url}/openapi.json", "--checks", checks, "--phases", "fuzzing"),
        *("--max-examples", "10", "--seed", "1", "--max-redirects", "0"),
        *("--include-method", "GET", "--include-method", "POST", "--exclude-operation-id", "reset"),
        "--suppress-health-check=all",
    ]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout


def test_the_asyncapi_document_is_valid_and_fits_the_topic(site):
    name = site.create(prior=[2, 3])
    site.post(name, "reward", id=site.post(name, "decide", count=2)["id"], arm="a")
    document = site.ok("GET", "/asyncapi.json")
    AsyncAPI3.model_validate(document)
    channel = document["channels"]["events"]
    payloads = [message["payload"] for message in channel["messages"].values()]
    schema = jsonschema.Draft7Validator({"oneOf": payloads, "components": document["components"]})
    records = read_topic(site.connection, channel["address"])
    events = [json.loads(record.value()) for record in records if record.key() == name.encode()]
    assert [schema.is_valid(event) for event in events] == [True] * 3
    assert not schema.is_valid(events[0] | {"prior": [0, 3]})


def test_a_busy_port_gives_one_message(site):
    done = run("serve", "--port", site.port, connection=site.connection, check=False)
    assert done.returncode == 1
    assert "--port" in done.stderr
    assert "Traceback" not in done.stderr
