import io
import zipfile

import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from barlens.errors import InvalidInputError
from barlens.market.files import ReadOptions, read_table


def read(body, max_bytes=1 << 30, **options):
    body = body.encode() if isinstance(body, str) else body
    return read_table(body, ReadOptions(**options), max_bytes)


def refusal(body, **options):
    """As `code: detail`."""
    with pytest.raises(InvalidInputError) as raised:
        read(body, **options)
    return f"{raised.value.code}: {raised.value.detail}"


def values_of(reading):
    """By name, with None for an empty cell."""
    return {
        name: [None if value != value else value for value in values.tolist()]
        for name, values in reading.table.columns.items()
    }


def assert_same_table(found, expected):
    assert list(found.columns) == list(expected.columns)
    assert_array_equal(found.time, expected.time, strict=True)
    for name, values in expected.columns.items():
        assert_array_equal(found.columns[name], values, strict=True)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return stream.getvalue()


def workbook(sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()
