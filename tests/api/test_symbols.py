"""A symbol that the data itself names, from upload to prediction."""

import pandas as pd

from tests.support.bars import as_json_objects
from tests.support.service import ok, refused


def with_symbol(bars, symbol):
    return [bar | {"symbol": symbol} for bar in as_json_objects(bars)]


def csv_of(bars):
    return pd.DataFrame(bars).to_csv(index=False)


def test_a_files_symbol_tags_its_dataset_and_guards_appends(service, walk):
    old, new = walk.take(slice(50)), walk.take(slice(50, 51))
    both = csv_of(with_symbol(old, "EUR_USD") + with_symbol(old, "GBP_USD"))
    assert "'GBP_USD'" in refused(
        service.http.put("/datasets/own", content=both), 422, "several_symbols"
    )
    info = service.http.put("/datasets/own", json=with_symbol(old, "EUR_USD")).json()
    assert (info["symbol"], info["rows"]) == ("EUR_USD", 50)
    other = service.http.post("/datasets/own/rows", json=with_symbol(new, "GBP_USD"))
    refused(other, 422, "wrong_symbol")
    assert (
        ok(service.http.post("/datasets/own/rows", json=with_symbol(new, "EURUSD")))["rows"] == 51
    )
    assert ok(service.http.put("/datasets/own?symbol=EURUSD", content=both))["rows"] == 50
    service.http.delete("/datasets/own")


def test_bars_of_another_symbol_get_no_answer(service, walk):
    bars = walk.take(slice(-220, None))
    own, other = with_symbol(bars, "WALK"), with_symbol(bars, "GOLD")
    expected = service.ask("probability", "perceptron", bars=own)["buy"]
    for send in (lambda sent: {"json": {"bars": sent}}, lambda sent: {"content": csv_of(sent)}):
        path = "/probability?model=perceptron"
        refused(service.http.post(path, **send(other)), 422, "wrong_symbol")
        refused(service.http.post(path, **send(other + own)), 422, "several_symbols")
        assert ok(service.http.post(f"{path}&symbol=WALK", **send(other + own)))["buy"] == expected
