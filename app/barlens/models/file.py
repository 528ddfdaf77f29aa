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

from barlens.errors import InvalidInputError, UnavailableError
from barlens.models.footprint import Footprint
from barlens.models.holdout import HoldoutSample
from barlens.models.info import ModelInfo
from barlens.models.model import Model
from barlens.models.pipeline import Pipeline
from barlens.models.report.baseline import Baseline
from barlens.schema import Schema

FORMAT = 1

Arrays = dict[str, NDArray[Any]]


class _Manifest(Schema):
    format: int
    model: ModelInfo
    holdout: HoldoutSample | None


def dump_model(model: Model) -> bytes:
    manifest = _Manifest(format=FORMAT, model=model.info, holdout=model.holdout).model_dump_json()
    # safetensors' own metadata is not given back when a file is loaded from bytes.
    arrays: Arrays = {"manifest": np.frombuffer(manifest.encode(), np.uint8)}
    for part in (*model.pipeline.stages, model.footprint, model.baseline):
        if part is not None:
            arrays.update(_flatten(type(part).__name__, part))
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
        return _checked(_assemble(_Manifest.model_validate(manifest), arrays))
    except (KeyError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InvalidInputError("bad_model_file", f"The model file is damaged: {reason}.") from None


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


def _assemble(manifest: _Manifest, arrays: Arrays) -> Model:
    def build(part_type: type) -> Any:
        return _build(part_type.__name__, part_type, arrays)

    info = manifest.model
    pipeline = Pipeline(tuple(map(build, info.stage_types)))
    baseline = build(Baseline) if info.forecasts else None
    return Model(info, pipeline, build(Footprint), baseline, manifest.holdout)


def _checked(model: Model) -> Model:
    info, recipe = model.info, model.info.recipe
    if not info.features or len(set(info.features)) < len(info.features):
        raise ValueError("its features are not distinct names")
    if recipe and (recipe.names != info.features or recipe.bars_needed != info.bars_needed):
        raise ValueError("its recipe does not give its features")
    if info.serves != model.pipeline.serves:
        raise ValueError("its stages do not serve its routes")
    model.pipeline.check(len(info.features))
    model.footprint.check()
    if model.baseline:
        model.baseline.check()
    return model


def _flatten(path: str, part: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if not is_dataclass(part):
        # safetensors writes memory as it lies, which would scramble a transposed array.
        yield path, np.ascontiguousarray(part)
        return
    for field in fields(part):
        yield from _flatten(f"{path}.{field.name}", getattr(part, field.name))


def _build(path: str, part_type: Any, arrays: Arrays) -> Any:
    if not (isinstance(part_type, type) and is_dataclass(part_type)):
        return arrays[path]
    types = get_type_hints(part_type)
    names = [field.name for field in fields(part_type)]
    return part_type(**{name: _build(f"{path}.{name}", types[name], arrays) for name in names})


def _checksum(arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
