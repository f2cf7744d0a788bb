"""A column's specification, which is frozen at fit time, and the parsing of values under it.

Every column is parsed to float64, with NaN for a missing value. A date becomes whole seconds since
1970 (UTC), and a category its index in `levels`, with one more code for all other values.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from xnn_lib.errors import InputError
from xnn_lib.tables.category_levels import MISSING_LEVELS, WHITESPACE, make_level_parser
from xnn_lib.tables.format_inference import DURATION_UNIT, Notation
from xnn_lib.tables.string_columns import TextColumn
from xnn_lib.tables.value_parsing import DEFAULT_LAST_YEAR

ColumnKind = Literal["number", "date", "category", "ignored"]
Storage = Literal["number", "single", "duration", "boolean", "date", "text"]  # single is float32

_STORAGE_BY_DTYPE_KIND: dict[str, Storage] = {"b": "boolean", "m": "duration", "M": "date"}
_STORAGE_BY_INFERRED_DTYPE: dict[str, Storage] = {
    "boolean": "boolean",
    "timedelta": "duration",
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "date"),
    **dict.fromkeys(["integer", "integer-na", "decimal"], "number"),
    **dict.fromkeys(["floating", "mixed-integer-float"], "number"),
}


class DropReason(StrEnum):
    """Why a column is dropped. A member's value is shown to the user."""

    EMPTY = "empty"
    CONSTANT = "constant"
    IDENTIFIER = "identifier"
    MOSTLY_UNIQUE = "nearly every value is different"
    RARE_LEVELS = "no category has enough rows"
    FREE_TEXT = "free text"
    ROW_NUMBER = "row number"
    DROPPED_BY_USER = "you dropped it"
    HOLDOUT_KEY = "used to hold out rows"
    WEIGHT = "used as the weight"
    EXPOSURE = "used as the exposure"


@dataclass(frozen=True)
class Column:
    """What was inferred about one column of the training table.

    Attributes:
        storage: The family of dtypes that held it in the training table.
        levels: Its categories, most frequent first.
        missing_fraction: The fraction of rows with a missing value.
        other_fraction: The fraction of rows whose category is too rare to be a level.
        reason: Why it is dropped, if `kind` is "ignored".
        special_codes: Sentinel values among its numbers, which are not quantities.
        typical_range: Round bounds on nearly all of its numbers or dates.
        special_fraction: The fraction of rows with a special code, or None if unknown.
    """

    name: str
    kind: ColumnKind
    storage: Storage = "number"
    levels: tuple[str, ...] = ()
    missing_fraction: float = 0.0
    other_fraction: float = 0.0
    reason: DropReason | None = None
    special_codes: tuple[float, ...] = ()
    typical_range: tuple[float, float] | None = None
    notation: Notation = Notation()
    special_fraction: float | None = None

    @property
    def other_code(self) -> int:
        """The code of a rare or unseen category."""
        return len(self.levels)

    @cached_property
    def level_codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @property
    def format(self) -> str | None:
        return self.notation.format

    @property
    def value_type(self) -> str:
        """`kind`, or "duration" for numbers that are seconds."""
        is_duration = self.storage == "duration" or self.notation.unit == DURATION_UNIT
        return "duration" if is_duration and self.kind == "number" else self.kind

    @property
    def plausible_range(self) -> tuple[float, float]:
        """`typical_range`, extended by half its width; a positive lower bound is at most halved."""
        low, high = self.typical_range or (-np.inf, np.inf)
        margin = (high - low) / 2
        is_positive = low > 0 and self.kind != "date"
        lower_limit = max(low - margin, low / 2) if is_positive else low - margin
        return lower_limit, high + margin

    @property
    def max_magnitude(self) -> float | None:
        """The largest absolute value in `plausible_range`, or None without a `typical_range`."""
        return max(map(abs, self.plausible_range)) if self.typical_range else None

    @property
    def specification(self) -> dict[str, Any]:
        """The parser's keyword arguments. The library, both exports and the form all use these."""
        notation = self.notation
        if self.kind == "category":
            return {"levels": self.levels, "folds_spelling": notation.folds_spelling}
        if self.kind == "date":
            last_year = DEFAULT_LAST_YEAR
            if self.typical_range:  # a two-digit year is within 50 years of its midpoint
                last_year = np.datetime64(int(sum(self.typical_range)) // 2, "s").item().year + 50
            return {
                "order": self.format if self.format in ("dmy", "mdy") else None,
                "extra_formats": notation.extra_date_formats,
                "last_year": last_year,
                "zoned": notation.has_time_zone,
            }
        if self.value_type == "duration":
            return {}
        return {
            "decimal": "," if self.format == "," else ".",
            "unit": None if notation.percent_value == 1 else notation.unit,  # format 1 saved none
            "percent_value": notation.percent_value,
            "max_without_unit": max(1, self.max_magnitude or 1) if notation.unit == "%" else None,
            "max_grouped": None if notation.has_thousands_separators else self.max_magnitude,
            "whole": notation.is_integer and not self.format,
        }

    def is_out_of_range(self, numbers: np.ndarray) -> np.ndarray:
        """Return which `numbers` are outside `plausible_range` and are not special codes."""
        low, high = self.plausible_range
        return ((numbers < low) | (numbers > high)) & ~np.isin(numbers, self.special_codes)

    def parse_values(self, values: pd.Series) -> np.ndarray:
        """Convert `values` of any dtype to float64. Raise InputError for an invalid value."""
        if self.kind == "category":
            indices, distinct = _factorize_series(values)
            parse_level = make_level_parser(**self.specification)
            return np.array([*map(parse_level, distinct), None], float)[indices]  # -1 selects NaN
        numbers = self._parse_dates(values) if self.kind == "date" else self._parse_numbers(values)
        if np.isinf(numbers).any():
            raise InputError(f"Column {self.name!r} contains infinity. Use a finite number or NaN.")
        return numbers

    def _parse_numbers(self, values: pd.Series) -> np.ndarray:
        if values.dtype == object:  # as in an array of mixed types, or booleans with missing values
            is_boolean = get_storage(values) == "boolean"
            values = values.astype("boolean") if is_boolean else values.infer_objects()
        if values.dtype.kind == "m":
            values = values.dt.total_seconds()
        if values.dtype.kind not in "biuf":
            return self._parse_texts(values)
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        if not _is_float32(values) or self.storage == "single":
            return numbers
        # The shortest decimals that are equal in float32: 0.3, not 0.30000001.
        indices, distinct = pd.factorize(numbers, use_na_sentinel=False)
        shortest = pa.array(distinct.astype(np.float32)).cast(pa.string()).cast(pa.float64())
        return shortest.to_numpy()[indices]

    def _parse_dates(self, values: pd.Series) -> np.ndarray:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        if values.dtype.kind != "M":
            return np.floor(self._parse_texts(values))
        utc = pd.to_datetime(values, utc=True, cache=False).dt.tz_convert(None)
        expects_zone = self.notation.has_time_zone
        if has_time_zone(values):
            has_wrong_zone = expects_zone is False and values.dt.tz_localize(None) != utc
        else:
            has_wrong_zone = bool(expects_zone)
        if (is_invalid := np.asarray(has_wrong_zone & values.notna())).any():
            self._parse_texts(values.astype(object).where(is_invalid))  # raises the parser's error
        seconds = utc.to_numpy().astype("datetime64[s]")
        return np.where(np.isnat(seconds), np.nan, seconds.astype(np.int64))

    def _parse_texts(self, values: pd.Series) -> np.ndarray:
        column = TextColumn.from_values(self.name, values)
        return column.parse_rows(self.value_type, self.specification)


def has_time_zone(values: pd.Series) -> bool:
    if values.dtype.kind == "M":
        dtype = getattr(values.dtype, "pyarrow_dtype", values.dtype)
        return getattr(dtype, "tz", None) is not None
    return any(getattr(value, "tzinfo", None) for value in values.dropna()[:1])


def get_storage(values: pd.Series) -> Storage:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.categories.to_series()
    if values.dtype.kind in "iuf":
        return "single" if _is_float32(values) else "number"
    if values.dtype.kind in _STORAGE_BY_DTYPE_KIND:
        return _STORAGE_BY_DTYPE_KIND[values.dtype.kind]
    return _STORAGE_BY_INFERRED_DTYPE.get(pd.api.types.infer_dtype(values, skipna=True), "text")


def _is_float32(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and getattr(values.dtype, "subtype", values.dtype).itemsize == 4


def factorize_values(values: pd.Series) -> tuple[np.ndarray, list]:
    """Factorize a categorical column. NaN and `MISSING_LEVELS` get the index -1."""
    indices, distinct = _factorize_series(values)
    texts = (value.strip(WHITESPACE) if isinstance(value, str) else None for value in distinct)
    is_present = [text not in MISSING_LEVELS for text in texts]
    if all(is_present):
        return indices, distinct
    new_indices = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)
    return new_indices[indices], list(compress(distinct, is_present))


def _factorize_series(values: pd.Series) -> tuple[np.ndarray, list]:
    """Return each row's index among the distinct values (-1 for NaN), and those values."""
    if len(values) == 1:  # pandas' overhead would be most of the time to score one row
        value = values.array[0]
        return (np.array([-1]), []) if pd.isna(value) is True else (np.array([0]), [value])
    try:
        indices, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # lists or dictionaries in the cells
        indices, distinct = pd.factorize(values.map(str, na_action="ignore"))
    return indices, list(np.asarray(distinct) if values.dtype == "float32" else distinct.tolist())
