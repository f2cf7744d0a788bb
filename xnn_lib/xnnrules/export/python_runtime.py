"""The functions that an exported model.py calls to read a row and to evaluate its factors.

`python_module` copies all that follows the imports, with `value_parsing` and `category_levels`,
into one namespace, and names these functions in strings.
"""

import datetime
import math
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from xnn_lib.tables.category_levels import make_level_parser
from xnn_lib.tables.value_parsing import PARSERS, is_missing_text

Reader = Callable[[Any], Any]


def evaluate_slope(x: float | None, zero_at: float, one_at: float, if_missing: float = 0) -> float:
    """Return 0 at `zero_at` and 1 at `one_at`, linear between them and constant beyond."""
    return if_missing if x is None else min(1, max(0, (x - zero_at) / (one_at - zero_at)))


def is_in_interval(x: float | None, low: float, high: float) -> bool:
    return x is not None and low < x <= high


def make_category_reader(levels: tuple[str, ...], **specification: Any) -> Reader:
    """Return a function from a value to its level; to True if it has none, or None if missing."""
    parse_level = make_level_parser(levels, **specification)
    level_by_code = dict(enumerate([*levels, True]))
    return lambda value: level_by_code.get(parse_level(value))  # type: ignore[arg-type]


def make_number_reader(value_type: str, **specification: Any) -> Reader:
    """Return a function from a value to a number, to seconds, or to None if it is missing."""

    def read_number(value: Any) -> float | None:
        text = str(value)
        if is_missing_text(text):
            return None
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if value_type == "date":
            return PARSERS[value_type](text, **specification) // 1
        should_parse = isinstance(value, str | bool | datetime.time) or text in ("True", "False")
        # Going through text reads a single-precision 0.3 as 0.3, not 0.30000001.
        number = PARSERS[value_type](text, **specification) if should_parse else float(text)
        if math.isinf(number):
            raise ValueError("expected a finite number")
        return number

    return read_number


def read_row(row: Mapping[Any, Any], columns: Mapping[str, tuple[Reader, Any]]) -> dict[str, Any]:
    """Read each of `columns` with its reader. A missing value becomes its imputed value."""
    cells = {_clean_header(name): value for name, value in row.items()} | dict(row)
    values = {}
    for name, (reader, imputed_value) in columns.items():
        cell = cells[name if name in cells else _clean_header(name)]
        is_null = not isinstance(cell, str) and str(cell) in ("None", "nan", "NaT", "<NA>")
        try:
            value = None if is_null else reader(cell)
        except ValueError as error:
            raise ValueError(f"Cannot read {name!r}, which has {cell!r}: {error}") from None
        values[name] = imputed_value if value is None else value
    return values


def read_exposure(row: Mapping[Any, Any], name: str, exposure: Any) -> float:
    """Return `exposure`, or if that is None the row's value in the column `name`."""
    cells = row if exposure is None else {name: exposure}
    value = read_row(cells, {name: (make_number_reader("number"), None)})[name]
    if value is None or value <= 0:
        raise ValueError(f"The exposure {name!r} must be above zero; got {value}.")
    return value


def _clean_header(name: Any) -> str:
    """Normalize a header. `csv.DictReader` leaves a byte order mark, and quotes after it."""
    text = unicodedata.normalize("NFC", str(name))
    return (text[1:].strip('"') if text.startswith("\ufeff") else text).strip()
