"""The model file: safetensors arrays, with a JSON manifest and a checksum among them."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

import numpy as np
import orjson
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError, UnavailableError
from barlens.market.features.rows import bar_features
from barlens.market.synthetic import random_walk
from barlens.market.table import LARGEST_VALUE, Table
from barlens.models.footprint import Footprint
from barlens.models.kinds import stage_named
from barlens.models.model import HoldoutSample, Model, ModelInfo
from barlens.models.report.baseline import Baseline
from barlens.models.report.schema import current_report
from barlens.models.report.trading import TradeList
from barlens.models.stages.pipeline import Pipeline, routes_of
from barlens.models.stages.scale import Scale
from barlens.schema import Schema

FORMAT = 2

_MOST_BARS_TRIED = 100_000
# Format 1 named each part after its class.
_FORMAT_1_PARTS = {
    "Scale": "scale",
    "Selection": "frel",
    "Clusters": "kmeans",
    "ClusterRates": "cluster_rates",
    "Rules": "rules",
    "Perceptron": "network",
    "Familiarity": "familiarity",
    "Footprint": "footprint",
    "Baseline": "baseline",
}

Arrays = dict[str, NDArray[Any]]


class _Manifest(Schema):
    format: int
    model: ModelInfo
    holdout: HoldoutSample | None


def dump_model(model: Model) -> bytes:
    manifest = _Manifest(format=FORMAT, model=model.info, holdout=model.holdout).model_dump_json()
    # safetensors' own metadata is not given back when a file is loaded from bytes.
    arrays: Arrays = {"manifest": np.frombuffer(manifest.encode(), np.uint8)}
    stages = {stage.name: stage for stage in model.pipeline.stages}
    others = {"footprint": model.footprint, "baseline": model.baseline, "trades": model.trades}
    for name, part in (stages | others).items():
        if part is not None:
            arrays.update(_flatten(name, part))
    return safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)})


def load_model(blob: bytes) -> Model:
    """Trusts nothing in the file: what it returns is whole and safe to apply."""
    try:
        arrays = safetensors.numpy.load(blob)
        checksum, manifest = arrays.pop("checksum"), orjson.loads(arrays["manifest"].tobytes())
        written_as = int(manifest["format"])
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError):
        raise InvalidInputError(
            "bad_model_file",
            "This is not a whole barlens model file. Send the bytes of GET /models/{ref}/export "
            "unchanged, for example with curl --data-binary.",
        ) from None
    if written_as > FORMAT:
        raise InvalidInputError(
            "newer_model_format",
            f"The model file has format {written_as}, and this release reads up to format "
            f"{FORMAT}. Upgrade barlens.",
        )
    try:
        if not np.array_equal(checksum, _checksum(arrays)):
            raise ValueError("its checksum does not match")
        if written_as == 1:
            manifest, arrays = _from_format_1(manifest, arrays)
        return _checked(_assemble(_Manifest.model_validate(manifest), arrays))
    except (KeyError, ValueError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InvalidInputError("bad_model_file", f"The model file is damaged: {reason}.") from None


def load_imported_model(blob: bytes) -> Model:
    """Also refuses a file that is whole, but holds values that no training could give."""
    model = load_model(blob)
    try:
        with np.errstate(over="raise", invalid="raise"):
            _try_out(model)
    except (ArithmeticError, LookupError, ValueError, InvalidInputError) as error:
        raise InvalidInputError(
            "bad_model_file", f"The model file holds absurd values: {error!s:.200}."
        ) from None
    return model


def load_stored_model(blob: bytes, name: str, version: int) -> Model:
    """For a file from the database, whose damage is no fault of the request."""
    try:
        return load_model(blob)
    except InvalidInputError as error:
        raise UnavailableError(
            "unreadable_model",
            f"{name}@{version} cannot be loaded: use another version, or train it again. "
            f"{error.detail}",
        ) from None


def current_info(info: dict[str, Any]) -> dict[str, Any]:
    """A stored description in today's form. The database keeps each as its release wrote it."""
    if "stages" in info:
        return info
    own = {
        "kmeans": ["kmeans", "cluster_rates"] if info["has_labels"] else ["kmeans"],
        "frel": ["frel"],
        "fptree": ["rules"],
        "perceptron": ["kmeans", "network"],
    }[info["kind"]]
    stages = ["scale", *(["frel"] if info["select"] else []), *own, "familiarity"]
    return info | {
        "stages": stages,
        "recipe": info["recipe"] and info["recipe"] | {"settled_bars": info["bars_needed"]},
        "report": info["report"] and current_report(info["report"]),
    }


def _from_format_1(manifest: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    renamed = {}
    for path, array in arrays.items():
        part, dot, rest = path.partition(".")
        renamed[_FORMAT_1_PARTS.get(part, part) + dot + rest] = array
    return manifest | {"model": current_info(manifest["model"])}, renamed


def _assemble(manifest: _Manifest, arrays: Arrays) -> Model:
    info = manifest.model

    def build(path: str, part_type: Any) -> Any:
        if part_type is Pipeline:
            has_stages = any(name.startswith(f"{path}.") for name in arrays)
            stages = map(stage_named, info.side_stages if has_stages else ())
            return Pipeline(tuple(build(f"{path}.{stage.name}", stage) for stage in stages))
        if not (isinstance(part_type, type) and is_dataclass(part_type)):
            return arrays[path]
        types, names = get_type_hints(part_type), [field.name for field in fields(part_type)]
        return part_type(**{name: build(f"{path}.{name}", types[name]) for name in names})

    pipeline = Pipeline(tuple(build(stage.name, stage) for stage in info.stage_types))
    baseline = build("baseline", Baseline) if info.forecasts else None
    trades = build("trades", TradeList) if info.report and info.report.trades else None
    return Model(info, pipeline, build("footprint", Footprint), baseline, manifest.holdout, trades)


def _checked(model: Model) -> Model:
    info, recipe = model.info, model.info.recipe
    if not info.features or len(set(info.features)) < len(info.features):
        raise ValueError("its features are not distinct names")
    if recipe and (recipe.names, recipe.bars_needed) != (info.features, info.bars_needed):
        raise ValueError("its recipe does not give its features")
    if info.serves != routes_of(model.pipeline.stages):
        raise ValueError("its stages do not serve its routes")
    model.pipeline.check(len(info.features))
    model.footprint.check()
    if model.baseline:
        model.baseline.check()
    if model.trades is not None:
        model.trades.check(len(info.symbols))
    return model


def _try_out(model: Model) -> None:
    """Asks it about rows that are typical by its own account."""
    info, scale = model.info, model.pipeline.get(Scale)
    if (scale.deviation < 0).any() or np.abs(scale.mean).max() > LARGEST_VALUE:
        raise ValueError("a feature's mean or deviation is impossible")
    rows = scale.mean + np.array([[-1], [0], [1]]) * scale.deviation
    for route in info.serves:
        results = vars(model.pipeline.run(route, rows, Compute())).items()
        for name, values in results:
            if (
                name != "confidences"
                and isinstance(values, np.ndarray)
                and not np.isfinite(values).all()
            ):
                raise ValueError(f"its {name} would not be finite")
    if info.recipe and info.recipe.bars_needed <= _MOST_BARS_TRIED:
        bars = random_walk(info.recipe.bars_needed, seed=0)
        extras = dict.fromkeys(info.recipe.extra_columns, bars.columns["volume"])
        with np.errstate(all="ignore"):
            bar_features(Table(extras | bars.columns, bars.time), info.recipe)[-1:]


def _flatten(path: str, part: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(part, Pipeline):
        for stage in part.stages:
            yield from _flatten(f"{path}.{stage.name}", stage)
        return
    if not is_dataclass(part):
        # safetensors writes memory as it lies, which would scramble a transposed array.
        yield path, np.ascontiguousarray(part)
        return
    for field in fields(part):
        yield from _flatten(f"{path}.{field.name}", getattr(part, field.name))


def _checksum(arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)
