import pickle
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np
import orjson
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from barlens.errors import InvalidInputError
from barlens.market.features.rows import bar_features
from barlens.models import kinds
from barlens.models.file import _checksum, dump_model, load_imported_model, load_model
from barlens.models.stages.pipeline import Pipeline
from barlens.models.stages.scale import Scale
from tests.support.models import KINDS, answers, fit, planted


@pytest.fixture(scope="module", params=KINDS)
def blob(request, numpy_compute):
    select = None if request.param == "frel" else {"top": 2}
    return dump_model(fit(planted(), numpy_compute, request.param, buy="buy", select=select))


def resealed(blob, change):
    """The file with a change that its checksum vouches for."""
    arrays = safetensors.numpy.load(blob)
    del arrays["checksum"]
    change(arrays)
    return safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)})


def code_of(blob):
    with pytest.raises(InvalidInputError) as refusal:
        load_model(blob)
    return refusal.value.code


@given(share=st.floats(0, 1, exclude_max=True))
def test_a_truncated_or_altered_file_is_refused(blob, share):
    position = int(share * len(blob))
    assert code_of(blob[:position]) == "bad_model_file"
    altered = bytearray(blob)
    altered[position] ^= 0x40
    assert code_of(bytes(altered)) == "bad_model_file"


@pytest.mark.parametrize(
    "foreign",
    [
        pickle.dumps({"format": 1}),
        safetensors.numpy.save({"weight": np.zeros(3)}),
        (1 << 60).to_bytes(8, "little") + b"{}",
    ],
)
def test_a_foreign_file_is_refused(foreign):
    assert code_of(foreign) == "bad_model_file"


def test_a_newer_format_is_refused_by_name(blob):
    newer = np.frombuffer(orjson.dumps({"format": 3}), np.uint8)
    with pytest.raises(InvalidInputError, match="has format 3"):
        load_model(resealed(blob, lambda arrays: arrays.update(manifest=newer)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda array: array[:-1],
        lambda array: array.reshape(1, *array.shape),
        lambda array: array.astype(np.float16),
        lambda array: np.full_like(array, 100),
        lambda array: np.zeros_like(array),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_arrays_that_do_not_fit_are_refused_or_harmless(blob, spoil, numpy_compute):
    outcomes = set()
    for name in safetensors.numpy.load(blob).keys() - {"checksum"}:
        spoiled = resealed(
            blob, lambda arrays, name=name: arrays.update({name: spoil(arrays[name])})
        )
        try:
            model = load_model(spoiled)
        except InvalidInputError:
            outcomes.add("refused")
        else:
            outcomes.add(bool(np.isfinite(answers(model, np.ones((3, 5)), numpy_compute)).all()))
    assert outcomes in ({"refused"}, {"refused", True})


def test_a_file_outlives_a_renamed_class_and_a_stage_added_to_its_kind(
    blob, numpy_compute, monkeypatch
):
    before = load_model(blob)

    @dataclass(frozen=True)
    class Added(Scale):
        name = "added"

    kind = kinds.KINDS[before.info.kind]
    monkeypatch.setitem(kinds.KINDS, before.info.kind, replace(kind, stages=(*kind.stages, Added)))
    scale, *others = before.pipeline.stages
    renamed = type("Renamed", (Scale,), {})(scale.mean, scale.deviation, scale.standardises)
    assert dump_model(replace(before, pipeline=Pipeline((renamed, *others)))) == blob
    rows = np.ones((3, 5))
    after = load_model(blob)
    assert np.array_equal(answers(after, rows, numpy_compute), answers(before, rows, numpy_compute))


def with_info(blob, **changes):
    def change(arrays):
        manifest = orjson.loads(arrays["manifest"].tobytes())
        for name, value in changes.items():
            old = manifest["model"][name]
            manifest["model"][name] = old | value if isinstance(old, dict) else value
        arrays["manifest"] = np.frombuffer(orjson.dumps(manifest), np.uint8)

    return resealed(blob, change)


@pytest.mark.parametrize("absurd", [1e308, -1e308, 3e38, 5e-324])
def test_absurd_values_are_refused_on_import_or_harmless(blob, absurd, numpy_compute):
    load_imported_model(blob)
    refusals = 0
    for name, array in safetensors.numpy.load(blob).items():
        if array.dtype.kind != "f" or abs(absurd) > float(np.finfo(array.dtype).max):
            continue
        try:
            model = load_imported_model(
                resealed(blob, methodcaller("update", {name: np.full_like(array, absurd)}))
            )
        except InvalidInputError:
            refusals += 1
        else:
            rows = model.pipeline.get(Scale).mean[None]
            assert np.isfinite(answers(model, rows, numpy_compute)).all(), name
    assert refusals


@pytest.mark.parametrize("change", [{"horizon": 10**15}, {"data": {"spacing_seconds": -1}}])
def test_an_absurd_description_is_refused(blob, change):
    assert code_of(with_info(blob, **change)) == "bad_model_file"


def test_a_model_needs_the_bars_that_it_states(walk, numpy_compute):
    blob = dump_model(fit(walk, numpy_compute, "kmeans", recipe={"window": 2}, holdout=0))
    lenient = load_imported_model(with_info(blob, bars_needed=150, recipe={"settled_bars": 150}))
    assert bar_features(walk.take(slice(150)), lenient.info.recipe)[-1:].shape == (1, 18)
    with pytest.raises(InvalidInputError, match="absurd"):
        load_imported_model(with_info(blob, bars_needed=1, recipe={"settled_bars": 1}))
