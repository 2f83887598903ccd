"""Reads tables in binary formats cell by cell, so that cells holding times can be recognized."""

import contextlib
import importlib
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import IO

from .fields import Fields

# A larger file is compared as a whole.
LARGEST = 32 << 20
_MOST_CELLS = 2_000_000


def _read_rows(
    columns: Sequence[str], rows: Iterable[Sequence[object]], name: str, fields: Fields
) -> None:
    for number, row in enumerate(rows, 1):
        for column, cell in zip(columns, row, strict=True):
            is_plain = cell is None or isinstance(cell, (int, float, bytes, list, dict))
            label = f"{name}, row {number}, column {column[:60]}"
            fields.value(label, cell if is_plain else str(cell), in_list=True)


def read_sqlite(path: str, name: str, fields: Fields) -> None:
    # The import is here because some builds of Python lack sqlite3.
    import sqlite3

    address = f"file:{urllib.parse.quote(path)}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        listing = "SELECT name, sql FROM sqlite_master WHERE type = 'table' ORDER BY name"
        for table, definition in database.execute(listing).fetchall():
            fields.add(f"{name}, table {table}", definition)
            rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
            columns = [column[0] for column in rows.description]
            _read_rows(columns, rows, f"{name}, table {table}", fields)


def read_arrow(file: IO[bytes], module: str, name: str, fields: Fields) -> bool:
    """`module` is "parquet" or "feather". Returns False if the table is too large."""
    table = importlib.import_module(f"pyarrow.{module}").read_table(file)
    if table.num_rows * table.num_columns > _MOST_CELLS:
        return False
    fields.add(name, repr([(field.name, str(field.type)) for field in table.schema]))
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    _read_rows(table.column_names, rows, name, fields)
    return True
