"""A zip with a model's ONNX file, and the MQL5 source of an Expert Advisor that embeds it."""

import io
import zipfile
import zlib
from pathlib import Path
from string import Template

import numpy as np

from barlens import resource_folder
from barlens.export.onnx_file import bar_columns, onnx_file, output_widths
from barlens.market.column_names import plain_name
from barlens.market.spacing import HOUR, MONTH, WEEK, describe_spacing
from barlens.market.table import PRICE_COLUMNS
from barlens.market.times import MICROSECONDS
from barlens.models.model import Model
from barlens.tensors import refuse_export

_TRADER = "BarlensTrader.mqh"
# MetaEditor takes resources of up to 128 MB, whose paths have up to 63 characters.
_MOST_RESOURCE_NUMBERS = 15_000_000
_LONGEST_STEM = 40

_TIMEFRAMES = {
    *(60 * minutes for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
    WEEK,
    MONTH,
}
_RATES_FIELDS = {
    **dict.fromkeys(("volume", "tickvol", "tickvolume"), "tick_volume"),
    **dict.fromkeys(("vol", "realvolume"), "real_volume"),
    "spread": "spread",
}


def expert_zip(model: Model, name: str, version: int, most_numbers: int) -> bytes:
    ref, stem = f"{name}@{version}", f"{name[:_LONGEST_STEM]}-{version}"
    _require_a_trade(model, ref)
    constants = _constants(model, ref) | {
        "onnx_file": _literal(f"{stem}.onnx"),
        # Without the version, so that a retrained model takes over an open position.
        "magic": _literal(zlib.crc32(name.encode()) % 10**9 + 1),
    }
    source = Template(Path(__file__).with_suffix(".mq5").read_text("utf-8")).substitute(constants)
    trader = resource_folder("examples") / "metatrader" / _TRADER
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        # Without a byte order mark, MetaEditor may read a symbol in the computer's code page.
        archive.writestr(f"{stem}.mq5", source.encode("utf-8-sig"))
        archive.writestr(_TRADER, trader.read_bytes())
        most_numbers = min(most_numbers, _MOST_RESOURCE_NUMBERS)
        archive.writestr(f"{stem}.onnx", onnx_file(model, ref, most_numbers))
    return file.getvalue()


def _require_a_trade(model: Model, ref: str) -> None:
    info, spacing = model.info, model.info.data.spacing_seconds
    if not info.forecasts:
        refuse_export(f"{ref} does not answer /probability, so it has no signal to trade.")
    if info.recipe is None:
        fault = "was trained on a table's own columns, which a chart does not have"
    elif info.trades:
        fault = "filters your strategy's trades, and has no trade of its own"
    elif spacing not in _TIMEFRAMES:
        bars = f"{describe_spacing(spacing)} apart" if spacing else "that are not evenly spaced"
        fault = f"is for bars {bars}, and MetaTrader has no such timeframe"
    elif lacking := [n for n in info.recipe.extra_columns if plain_name(n) not in _RATES_FIELDS]:
        fault = f"reads the column {lacking[0]!r}, which MetaTrader's bars do not have"
    else:
        return
    refuse_export(f"{ref} {fault}. Take format=onnx, and run that from your own program.")


def _constants(model: Model, ref: str) -> dict[str, str]:
    info, recipe = model.info, model.info.recipe
    assert recipe is not None
    columns = bar_columns(recipe)
    fields = ["time", *PRICE_COLUMNS, *(_RATES_FIELDS[plain_name(n)] for n in recipe.extra_columns)]
    barrier = info.barrier
    # A label looked ahead to the newest bar, but nothing of that bar's own outcome was seen.
    first_unseen = int(model.footprint.times[-1]) // MICROSECONDS + (info.label is None)
    values = {
        "name": ref,
        "symbols": ",".join(info.data.known_symbols),
        "spacing": info.data.spacing_seconds,
        "proven": model.is_proven(None),
        "first_unseen": max(0, first_unseen),
        "bars_needed": recipe.bars_needed,
        "horizon": info.horizon,
        "has_barriers": barrier is not None,
        "atr_period": info.atr_period,
        "atr_multiple": barrier.atr_multiple if barrier else 0,
        "columns": len(columns),
        "clusters": output_widths(model).get("softmax", 0),
        **model.signal_rule._asdict(),
    }
    fill_row = (f"values[row][{n}] = (double)bar.{field};" for n, field in enumerate(fields))
    return {key: _literal(value) for key, value in values.items()} | {
        "fill_row": "\n      ".join(fill_row)
    }


def _literal(value: object) -> str:
    """As MQL5 writes it. No text can end its string or its line."""
    if isinstance(value, str):
        shown = "".join(letter if letter.isprintable() else "?" for letter in value)
        return '"{}"'.format(shown.replace("\\", "\\\\").replace('"', '\\"'))
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    return str(value).lower()
