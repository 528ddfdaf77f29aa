"""Small requests that would need gigabytes, sent to a service with the default limits."""

import gzip
import io
import json
import resource
import struct
import zipfile
import zlib

import numpy as np
import pytest

from tests.faults.calls import kmeans, predict, train
from tests.support.service import ok, refused
from tests.support.workers import trainer_of, worker_of

pytestmark = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)

SPARE_BYTES = 600 << 20
# Of processor time, which a busy machine hardly stretches.
MOST_SECONDS = 20
MEGABYTE = b"0\n" * (1 << 19)


@pytest.fixture(scope="module")
def capped(served):
    """The API and training processes, which may each now take only SPARE_BYTES more."""
    train(served, "model")
    ok(served.http.put("/datasets/warm", content=b"a\n1\n"))
    processes = [served.process, trainer_of(worker_of(served))]
    for process in processes:
        cap = process.memory_info().data + SPARE_BYTES
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
    return processes


@pytest.fixture(autouse=True)
def _quick_and_harmless(served, capped):
    def seconds_used():
        return sum(sum(process.cpu_times()[:2]) for process in capped)

    before, answer = seconds_used(), ok(predict(served, "model"))
    yield
    assert seconds_used() - before < MOST_SECONDS
    assert ok(predict(served, "model")) == answer


def zip_bomb(declared_size):
    """3 GB, packed by repeating one block, with the size that its directory claims."""
    packer, archive = zlib.compressobj(wbits=-15), io.BytesIO()
    block = packer.compress(MEGABYTE) + packer.flush(zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("bars.csv", block * 3000 + packer.flush())
        member = zipped.getinfo("bars.csv")
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, declared_size
    return archive.getvalue()


def test_a_gzip_bomb(served):
    bomb = gzip.compress(MEGABYTE) * 3000
    for sent in (bomb, gzip.compress(bomb)):
        refused(served.http.put("/datasets/bomb", content=sent), 413, "upload_too_large")


def test_a_small_archive_of_very_many_values(served):
    bomb = gzip.compress(MEGABYTE) * 200
    refused(served.http.put("/datasets/bomb", content=bomb), 413, "upload_too_large")


def test_a_body_of_very_many_lists(served):
    body = b'{"model":"model","bars":[' + b"[0]," * 15_000_000 + b"[0]]}"
    refused(served.http.post("/softmax", content=body), 413, "too_many_values")


def test_a_zip_bomb(served):
    honest, lying = zip_bomb(3000 << 20), zip_bomb(1000)
    refused(served.http.put("/datasets/bomb", content=honest), 413, "upload_too_large")
    refused(served.http.put("/datasets/bomb", content=lying), 422, "bad_archive")


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"rows":', b"}")])
@pytest.mark.parametrize("path", ["/softmax", "/models", "/features", "/datasets/deep/rows"])
def test_deeply_nested_json(served, path, opening, closing):
    reply = served.http.post(path, content=opening * 1_000_000 + b"1" + closing * 1_000_000)
    assert reply.status_code == 422, reply.text


@pytest.mark.parametrize("field", ["features", "rows", "bars", "columns"])
def test_a_million_faults_in_one_body(served, field):
    reply = served.http.post("/softmax", json={"model": "model", field: [None] * 1_000_000})
    assert (reply.status_code, len(reply.content) < 2000) == (422, True)


@pytest.mark.parametrize("lie", ["header length", "shape", "shape and offsets"])
def test_a_model_file_that_lies_about_its_sizes(served, lie):
    file = served.http.get("/models/model/export").content
    (length,) = struct.unpack_from("<Q", file)
    header = json.loads(file[8 : 8 + length])
    last = max(header.values(), key=lambda array: array["data_offsets"])
    if "shape" in lie:
        last["shape"] = [1 << 40]
    if "offsets" in lie:
        last["data_offsets"][1] = last["data_offsets"][0] + (1 << 40)
    written = json.dumps(header).encode()
    claimed = 1 << 40 if lie == "header length" else len(written)
    sent = struct.pack("<Q", claimed) + written + file[8 + length :]
    refused(served.http.post("/models/model/import", content=sent), 422, "bad_model_file")


def test_an_oversized_rule_search(served):
    rng = np.random.default_rng(0)
    rows, buy = rng.normal(size=(300, 400)).tolist(), rng.integers(2, size=300).tolist()
    params = {"sections": 2, "min_support": 0.001, "max_length": 10}
    request = kmeans("rules", kind="fptree", rows=rows, buy=buy, params=params)
    reply = served.http.post("/models?wait=200", json=request)
    assert "min_support" in refused(reply, 413, "search_too_large")


def test_an_oversized_feature_ranking(served):
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    params = {"bootstraps": 100, "bootstrap_size": 19_000, "permutations": 100}
    data = {"rows": rows.tolist(), "target": rows[:, 0].tolist()}
    reply = served.http.post("/models", json=kmeans("ranks", kind="frel", params=params, **data))
    refused(reply, 413, "frel_too_costly")
