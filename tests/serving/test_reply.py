import csv
import io
import re

import numpy as np
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from barlens.serving.reply import Reply


def parsed(reply, delimiter=","):
    text = b"".join(reply.as_csv()).decode()
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@settings(max_examples=300)
@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=5), min_size=1, max_size=3))
def test_text_stays_text_under_any_separator(names):
    reply = Reply({"model": "m"}, [{"name": names}], False, ("model", "name"))
    assert [name.replace("'", "") for _, name in parsed(reply)[1:]] == names
    for delimiter in ",;\t":
        cells = [cell for row in parsed(reply, delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*[=+\-@]", cell)]


@given(arrays(np.float64, (5, 3), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_batches_join_up_with_every_digit(values):
    batches = [{"first": part[:, 0], "all": part} for part in (values[:2], values[2:])]
    reply = Reply({}, batches, False, ("absent", "first", "all"), "abc")
    header, *rows = parsed(reply)
    assert header == ["absent", "first", "a", "b", "c"]
    assert [[float(cell) for cell in row[1:]] for row in rows] == values[:, [0, 0, 1, 2]].tolist()
    assert orjson.loads(reply.as_json()) == {"first": values[:, 0].tolist(), "all": values.tolist()}
