"""The OpenAPI schema is whole, and the service keeps to it."""

import json
from contextlib import closing

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.service import Service, ok

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with closing(Service(tmp_path_factory.mktemp("demo"), "--demo")) as service:
        yield service


@pytest.fixture(scope="module")
def operations(demo):
    """Those that delete come last."""
    schema = schemathesis.openapi.from_url(f"{demo.url}/openapi.json")
    found = [result.ok() for result in schema.get_all_operations()]
    return sorted(found, key=lambda operation: operation.method.upper() == "DELETE")


def test_every_route_has_an_example(demo):
    for path, methods in ok(demo.http.get("/openapi.json"))["paths"].items():
        for method, operation in methods.items():
            responses = {k: v for k, v in operation["responses"].items() if k.startswith("2")}
            assert '"example"' in json.dumps(operation | {"responses": responses}), (method, path)


def test_the_docs_page_names_no_other_host(demo):
    page = demo.http.get("/docs").text
    assert "swagger-ui-bundle.js" in page
    assert "//" not in page.replace("// ", "")


@pytest.mark.parametrize("route", ["softmax", "weights", "probability"])
@pytest.mark.parametrize(
    "given_input",
    [
        {"features": [0] * 162},
        {"rows": [[0] * 162]},
        {"dataset": "demo-synthetic", "latest": True},
        {"dataset": "demo-synthetic", "to": "2020-02-01"},
    ],
)
def test_real_answers_fit_the_schema(operations, route, given_input):
    (operation,) = (each for each in operations if each.label == f"POST /{route}")
    for model in ["demo-perceptron", "demo-kmeans" if route == "softmax" else "demo-fptree"]:
        case = operation.Case(
            body={"model": model, "explain": True} | given_input, media_type="application/json"
        )
        assert case.call_and_validate(checks=CHECKS).status_code == 200


def test_examples_and_generated_requests_get_replies_in_the_schema(operations):
    for operation in operations:
        modes = map(operation.as_strategy, schemathesis.GenerationMode)

        @settings(max_examples=25)
        @given(st.one_of(*operation.get_strategies_from_examples(), *modes))
        def call(case):
            case.call_and_validate(checks=CHECKS, timeout=300)

        call()


def test_the_demo_shows_both_verdicts(demo):
    proven = {
        each["name"]
        for each in ok(demo.http.get("/models"))
        if (each["report"] or {}).get("proven")
    }
    assert proven == {"demo-edge"}
    assert ok(demo.http.get("/models/demo-no-edge"))["report"]["verdict"].startswith("Not proven")
