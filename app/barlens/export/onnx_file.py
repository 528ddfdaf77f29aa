"""One ONNX file, from raw bars or a table's features to the answers that the model serves."""

import csv
import io
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import orjson
from onnx import helper, numpy_helper

from barlens.errors import LimitError
from barlens.market.features.recipe import Recipe
from barlens.market.features.rows import is_value_onnx, onnx_features
from barlens.market.table import PRICE_COLUMNS
from barlens.models.model import Model
from barlens.models.stages.kmeans.stage import Clusters
from barlens.tensors import Recording, Tensor, refuse_export

# onnx's defaults do not load in onnxruntime 1.15, which is near MetaTrader's.
IR_VERSION, OPSET = 8, 17

Shape = tuple[int | str, ...]

_RESULTS = {"probability": "probabilities", "softmax": "softmax"}


def onnx_file(model: Model, name: str, most_numbers: int) -> bytes:
    """`name` is the model's name and version."""
    info, widths = model.info, output_widths(model)
    if not widths:
        refuse_export(
            f"{name} is a {info.kind} model, which only ranks features. Export one that answers "
            "/probability or /softmax."
        )
    rows: int | str = "rows"
    if info.recipe:
        columns, rows = bar_columns(info.recipe), 1
        source = Tensor(Recording(), "bars", info.recipe.bars_needed)
        shape: Shape = (len(source), len(columns))
        features = onnx_features(source, columns, info.recipe)
    else:
        columns = info.features
        features = source = Tensor(Recording(), "features", 1)
        shape = (rows, len(columns))
    flow = model.pipeline.onnx(tuple(_RESULTS[route] for route in widths), features)
    # The service refuses such a row. Rules and clusters would answer as if nothing were wrong.
    is_defined = is_value_onnx(features).astype(np.float64).reduce("Min", keep=True) > 0.0
    outputs = {
        route: (is_defined.choose(flow[_RESULTS[route]], np.nan), (rows, width))
        for route, width in widths.items()
    }
    _require_size(source.recording, name, most_numbers)
    return serialise(source, shape, outputs, _metadata(model, name, columns))


def bar_columns(recipe: Recipe) -> list[str]:
    return ["time", *PRICE_COLUMNS, *recipe.extra_columns]


def output_widths(model: Model) -> dict[str, int]:
    """In the file's order."""
    clusters = model.pipeline.find(Clusters)
    widths = {"probability": 2, "softmax": clusters.width if clusters else 0}
    return {route: width for route, width in widths.items() if route in model.info.serves}


def serialise(
    source: Tensor,
    shape: Shape,
    outputs: Mapping[str, tuple[Tensor, Shape]],
    metadata: dict[str, str],
) -> bytes:
    """What leads from `source` to the outputs, all of them doubles."""
    nodes = [
        helper.make_node("Identity", [each.name], [name]) for name, (each, _) in outputs.items()
    ]
    read = {each.name for each, _ in outputs.values()}
    for (kind, inputs, attributes), result in reversed(source.recording.operators.items()):
        if result in read:
            read.update(inputs)
            settings: dict[str, Any] = {
                name: helper.np_dtype_to_tensor_dtype(value) if name == "to" else value
                for name, value in attributes
            }
            nodes.append(helper.make_node(kind, inputs, [result], **settings))
    constants = source.recording.constants
    graph = helper.make_graph(
        nodes[::-1],
        "barlens",
        [_doubles(source.name, shape)],
        [_doubles(name, own_shape) for name, (_, own_shape) in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in constants.items() if name in read],
    )
    file = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="barlens",
        producer_version=version("barlens"),
    )
    helper.set_model_props(file, metadata)
    blob: bytes = file.SerializeToString()
    return blob


def _doubles(name: str, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape)


def _require_size(recording: Recording, name: str, most_numbers: int) -> None:
    numbers = sum(array.size for array in recording.constants.values())
    if numbers > most_numbers:
        raise LimitError(
            "reply_too_large",
            f"The ONNX file of {name} would hold {numbers:,} numbers, and "
            f"BARLENS_MAX_REPLY_NUMBERS is {most_numbers:,}. Raise it, or train a smaller model.",
        )


def _metadata(model: Model, name: str, columns: Sequence[str]) -> dict[str, str]:
    """Text as it is, and all else as JSON. What the model lacks is left out."""
    info = model.info
    facts = {
        "model": name,
        "kind": info.kind,
        "columns": _with_commas(columns),
        "bars_needed": info.recipe and info.recipe.bars_needed,
        "symbol": _with_commas(info.data.known_symbols) or None,
        "spacing_seconds": info.data.spacing_seconds,
        "label": info.label and info.label.model_dump(),
        "horizon": info.horizon,
        "atr_period": info.label and info.atr_period,
        "trained_from": info.trained_from,
        "trained_until": info.trained_until,
        "proven": model.is_proven(None),
        "threshold": info.threshold,
        **(model.signal_rule._asdict() if info.forecasts else {}),
    }
    return {
        key: fact if isinstance(fact, str) else orjson.dumps(fact).decode()
        for key, fact in facts.items()
        if fact is not None
    }


def _with_commas(names: Sequence[str]) -> str:
    """A name that holds a comma is quoted, as in CSV."""
    line = io.StringIO()
    csv.writer(line).writerow(names)
    return line.getvalue().removesuffix("\r\n")
