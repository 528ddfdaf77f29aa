"""Small requests, and what these tests ask of a service again and again."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.jobs import ROWS
from tests.support.processes import wait_for
from tests.support.service import ok

ROW = ROWS[0]


def kmeans(name, **fields):
    data = {} if "dataset" in fields else {"rows": ROWS}
    return {"name": name, "kind": "kmeans", **data, **fields}


def submit(service, name, **fields):
    return ok(service.http.post("/models", json=kmeans(name, **fields)), 202)


def train(service, name, **fields):
    return service.train(**kmeans(name, **fields))


def predict(service, model):
    return service.http.post("/softmax", json={"model": model, "features": ROW})


def look_up(service, job, wait=0):
    return ok(service.http.get(f"/jobs/{job['id']}", params={"wait": wait}))


def finish(service, job, state="succeeded"):
    ended = look_up(service, job, wait=120)
    assert ended["state"] == state, ended
    return ended


def wait_for_attempt(service, job, attempt):
    def is_running():
        now = look_up(service, job)
        return (now["state"], now["attempts"]) == ("running", attempt)

    wait_for(is_running, f"attempt {attempt}")


def versions(service, name):
    reply = service.http.get(f"/models/{name}/versions")
    return [] if reply.status_code == 404 else [model["version"] for model in ok(reply)]


def metric(service, name, **labels):
    """The sum of the samples that have these labels."""
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
