"""Keys, other sites' pages, and what the log and the errors give away."""

import re
import subprocess

import httpx
import pytest

from tests.faults.calls import ROW, kmeans, train
from tests.support.jobs import labelled_csv
from tests.support.service import BARLENS, KEY, READ_KEY, ok, refused

pytestmark = pytest.mark.parametrize("shared_site", ["postgres"], indirect=True)

FRIEND, STRANGER = "https://desk.example", "https://stranger.example"
READING_POSTS = {"/softmax", "/weights", "/probability", "/features"}
PREDICTION = {"model": "secret", "features": ROW}


@pytest.fixture(scope="module")
def keyed(shared_site):
    keys = {"api_key": KEY, "read_key": READ_KEY}
    service = shared_site.serve(**keys, cors_origins=FRIEND, log_level="debug")
    ok(service.http.put("/datasets/secret", content=labelled_csv()))
    train(service, "secret")
    return service


@pytest.fixture(scope="module")
def keyless(shared_site, keyed):
    return shared_site.serve("--no-trainer", cors_origins=FRIEND)


@pytest.fixture
def anonymous(keyed):
    with httpx.Client(base_url=keyed.url, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def routes(keyed):
    """Every documented method and path, aimed at things that exist."""
    job, paths = ok(keyed.http.get("/jobs"))[0], ok(keyed.http.get("/openapi.json"))["paths"]
    routes = [
        (method.upper(), re.sub(r"{\w+}", "secret", path.replace("{id}", job["id"])))
        for path, methods in paths.items()
        for method in methods
    ]
    assert {("DELETE", "/models/secret"), ("GET", "/metrics")} < set(routes)
    return routes


def stored(service):
    return [ok(service.http.get(path)) for path in ("/models", "/datasets", "/jobs")]


@pytest.mark.parametrize(
    "headers",
    [{}, {"X-API-Key": ""}, {"X-API-Key": KEY[:-1]}, {"Authorization": f"Basic {KEY}"}],
)
def test_without_the_key_only_health_and_ready_answer(anonymous, routes, headers):
    replies = {path: anonymous.request(method, path, headers=headers) for method, path in routes}
    assert {path for path, reply in replies.items() if reply.status_code != 401} == {
        "/health",
        "/ready",
    }


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json", "/static/%2e%2e/models"])
def test_the_open_pages_hold_no_data(anonymous, path):
    assert '"secret"' not in anonymous.get(path).text


def test_the_read_key_reads_and_changes_nothing(keyed, anonymous, routes):
    before = stored(keyed)
    anonymous.headers["Authorization"] = f"Bearer {READ_KEY}"
    for method, path in routes:
        reply = anonymous.request(method, path)
        if method == "GET" or path in READING_POSTS:
            assert reply.status_code not in (401, 403)
        else:
            refused(reply, 403, "read_only_key")
    assert ok(anonymous.post("/softmax", json=PREDICTION))["version"] == 1
    assert stored(keyed) == before


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": STRANGER}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Host": "stranger.example", "Origin": "http://stranger.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.stranger.example"}, "foreign_host"),
    ],
)
def test_another_sites_page_cannot_drive_a_keyless_service(keyless, routes, headers, code):
    before = stored(keyless)
    for method, path in routes:
        reply = keyless.http.request(method, path, headers=headers, json=kmeans("planted"))
        refused(reply, 403, code)
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert stored(keyless) == before


def test_its_own_page_and_a_listed_site_can(keyless):
    for origin in (keyless.url, FRIEND):
        ok(keyless.http.post("/softmax", json=PREDICTION, headers={"Origin": origin}))
    ok(keyless.http.get("/models", headers={"Origin": FRIEND, "Sec-Fetch-Site": "cross-site"}))
    for site in ("same-origin", "none"):
        ok(keyless.http.get("/models", headers={"Sec-Fetch-Site": site}))


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_another_site_may_link_to_a_page_but_not_embed_it(keyless, page):
    for place, status in [("document", 200), ("iframe", 403), ("script", 403)]:
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": place}
        assert keyless.http.get(page, headers=headers).status_code == status


def test_cors_admits_only_the_listed_site_which_still_needs_the_key(keyed, anonymous):
    def allowed(reply):
        return reply.headers.get("Access-Control-Allow-Origin")

    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "x-api-key"}
    for origin, expected in [(FRIEND, FRIEND), (STRANGER, None)]:
        preflight = anonymous.options("/datasets/secret", headers={"Origin": origin, **asking})
        assert (preflight.is_success, allowed(preflight)) == (bool(expected), expected)
        assert allowed(keyed.http.get("/models", headers={"Origin": origin})) == expected
    unkeyed = anonymous.get("/models", headers={"Origin": FRIEND})
    assert (unkeyed.status_code, allowed(unkeyed)) == (401, FRIEND)
    assert "X-Error-Code" in unkeyed.headers["Access-Control-Expose-Headers"]


def test_the_log_is_json_with_request_ids_and_no_secret(keyed, anonymous, postgres):
    replies = [
        anonymous.get(f"/models?api_key={KEY}", headers={"X-Request-Id": "bot-7"}),
        anonymous.delete("/models/secret", headers={"Authorization": f"Bearer {READ_KEY}"}),
        keyed.http.post("/models", content=b"{", headers={"X-Request-Id": "not usable"}),
    ]
    ids = [reply.headers["X-Request-Id"] for reply in replies]
    assert (ids[0], len(set(ids)), "not usable" in ids) == ("bot-7", 3, False)
    for request_id, status in zip(ids, (401, 403, 422), strict=True):
        keyed.wait_for_log(request_id)
        assert [r["status"] for r in keyed.records() if r.get("request_id") == request_id] == [
            status
        ]
    plain = [line.split()[0] for line in keyed.log.splitlines() if not line.startswith("{")]
    assert plain == ["Database:", "Compute:", "Serving:"]
    for text in [keyed.log, *(reply.text for reply in replies)]:
        assert not any(secret in text for secret in (KEY, READ_KEY, postgres.password))


def test_a_refused_password_is_not_shown(shared_site, postgres):
    url = shared_site.database_url.replace(postgres.password, "wrong-password")
    environment = {"BARLENS_DATABASE_URL": url, "BARLENS_BACKEND": "numpy"}
    done = subprocess.run([*BARLENS, "worker"], env=environment, capture_output=True, text=True)
    assert (done.returncode, "authentication failed" in done.stderr) == (1, True)
    assert "wrong-password" not in done.stdout + done.stderr
