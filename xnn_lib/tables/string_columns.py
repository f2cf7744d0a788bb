"""Store a text column as its distinct values, and parse them under one specification."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.tables.value_parsing import PARSERS, UNIT_SYMBOLS, is_missing_text

Specification = Mapping[str, Any]  # the keyword arguments of a function in `PARSERS`
_FLOAT_PREFIX = "\ue000"  # distinguishes the float 2.434 from the text "2.434"
_ISO_TIMESTAMP = r"[1-9]\d{3}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"


def format_cell(cell: Any) -> str:
    """Convert a cell to text. An integer loses its ".0", since Excel stores it as a float."""
    if isinstance(cell, bytes):
        return cell.hex()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


@dataclass(frozen=True)
class TextColumn:
    """A dictionary-encoded column of text.

    Attributes:
        indices: (rows,) The index of each row's value in `texts`.
        texts: The distinct values, trimmed.
        is_float: Which of `texts` came from a numeric cell, and so have no notation.
    """

    name: str
    indices: np.ndarray
    texts: pd.Series
    is_float: np.ndarray

    @classmethod
    def from_values(cls, name: str, values: pd.Series) -> Self:
        if values.dtype == object or isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object).map(_format_with_float_prefix, na_action="ignore")
        indices, distinct = pd.factorize(values.astype("string[pyarrow]").fillna(""))
        texts = pd.Series(distinct)
        is_float = texts.str.startswith(_FLOAT_PREFIX).to_numpy(bool)
        return cls(name, indices, texts.str.strip(_FLOAT_PREFIX).str.strip(), is_float)

    @cached_property
    def is_present(self) -> np.ndarray:
        """Which of `texts` are not missing-value markers."""
        is_present = self.texts.str.match("[^#]*[0-9]").to_numpy(bool, copy=True)  # the fast path
        remaining_texts = self.texts[~is_present].tolist()
        is_present[~is_present] = [not is_missing_text(text) for text in remaining_texts]
        return is_present

    def parse_distinct(self, value_type: str, spec: Specification, limit: int | None) -> np.ndarray:
        """Parse the first `limit` of `texts`. A missing or invalid value gives NaN."""
        texts = self.texts[:limit]
        if value_type == "date":
            values = _parse_iso_timestamps(texts, spec)
        else:
            values = _parse_plain_numbers(texts, value_type, spec)
        is_float = self.is_float[:limit]
        if value_type == "number" and is_float.any():
            values[is_float] = texts[is_float].astype(float)
        remaining = np.flatnonzero(np.isnan(values) & self.is_present[:limit])
        for index, text in zip(remaining.tolist(), texts.iloc[remaining].tolist()):
            with suppress(ValueError, OverflowError):
                values[index] = PARSERS[value_type](text, **spec)
        return values

    def parse_rows(self, value_type: str, spec: Specification, hint: str = "") -> np.ndarray:
        """Return each row's value. Raise InputError, ending in `hint`, for the first invalid."""
        values = self.parse_distinct(value_type, spec, limit=None)
        is_invalid = (np.isnan(values) & self.is_present)[self.indices]
        if is_invalid.any():
            row = is_invalid.argmax()
            text = self.texts[self.indices[row]]
            try:
                PARSERS[value_type](text, **spec)  # again, to get its error
            except (ValueError, OverflowError) as error:
                raise InputError(
                    f"Column {self.name!r} holds {value_type}s, but data row {row + 1} has "
                    f"{text!r}: {error}. Correct it or leave it empty.{hint}"
                ) from None
        return values[self.indices]


def _format_with_float_prefix(cell: Any) -> str:
    text = format_cell(cell)
    is_float = not isinstance(cell, str) and "." in text and pd.api.types.is_number(cell)
    return _FLOAT_PREFIX + text if is_float else text


def _parse_iso_timestamps(texts: pd.Series, spec: Specification) -> np.ndarray:
    """Convert ISO 8601 timestamps to seconds without a Python loop. Other texts give NaN."""
    zone = r"(?:Z|[-+][01]\d:[0-5]\d)" if spec.get("zoned") else ""
    is_iso = texts.str.fullmatch(_ISO_TIMESTAMP + zone).to_numpy(bool)
    timestamps = pd.to_datetime(texts[is_iso], format="ISO8601", errors="coerce", utc=True)
    microseconds = timestamps.dt.tz_convert(None).to_numpy("datetime64[us]")
    values = np.full(len(texts), np.nan)
    values[is_iso] = (microseconds - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return values


def _parse_plain_numbers(texts: pd.Series, value_type: str, spec: Specification) -> np.ndarray:
    """Convert the most common number formats without a Python loop. Other texts give NaN."""
    decimal = spec.get("decimal", ".")
    separator = "," if decimal == "." else "."
    unit = spec.get("unit") or ""
    allows_groups = value_type == "number" and spec.get("max_grouped") is None
    groups = f"|[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+" if allows_groups else ""
    fraction = "0" if spec.get("whole") else "[0-9]+"
    exponent = "" if unit else "(?:e[-+]?[0-9][0-9]?)?"
    number = f"-?(?:[0-9]+{groups})(?:[{decimal}]{fraction})?{exponent}"
    values = np.full(len(texts), np.nan)
    if unit and unit not in UNIT_SYMBOLS:
        return values
    symbol = f"[{unit}]" if unit else ""
    # pandas 2.2 anchors only the first and last of a pattern's alternatives, unless grouped.
    is_plain = texts.str.fullmatch(f"(?:{symbol}{number}|{number}{symbol})").to_numpy(bool)
    digits = texts[is_plain].str.strip(unit).str.replace(separator, "").str.replace(",", ".")
    values[is_plain] = (digits + "e-2" if unit == "%" else digits).astype("float64[pyarrow]")
    return values
