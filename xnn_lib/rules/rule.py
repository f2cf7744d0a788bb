"""A rule as data: a product of factors, each a condition or a slope on one column."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Self

import numpy as np

from xnn_lib.tables.columns import Column

ParsedTable = Mapping[str, np.ndarray]  # each column's values by name, from `Schema.parse_table`
Operator = Literal["<=", ">", "between", "=", "in", "not in", "missing", "present"]
MAX_LISTED_LEVELS = 5  # in one condition
_AMBIGUOUS_LEVEL = re.compile(r'^$|^\s|\s$|[,{}()"\n\r\t]| and | or |^missing$')


@dataclass(frozen=True)
class Condition:
    """A test of one column.

    `value` is a number, (low, high] for "between", or a tuple of levels. A missing value satisfies
    only "missing" and `or_missing`. An unseen category satisfies "not in". A special code
    satisfies only "=".
    """

    column: Column
    operator: Operator
    value: Any = None
    or_missing: bool = False

    @classmethod
    def from_interval(cls, column: Column, low: float, high: float, or_missing: bool) -> Self:
        """Return the condition low < column <= high. Either end may be infinite."""
        if low >= high:
            return cls(column, "missing")
        if np.isinf(low) and np.isinf(high):
            return cls(column, "present")
        if np.isinf(low):
            return cls(column, "<=", float(high), or_missing)
        if np.isinf(high):
            return cls(column, ">", float(low), or_missing)
        return cls(column, "between", (float(low), float(high)), or_missing)

    @classmethod
    def from_level_mask(cls, column: Column, mask: np.ndarray) -> Self:
        """Build a condition from a flag per level, then for other values and for missing values."""
        *level_flags, is_negated, or_missing = mask.astype(bool).tolist()
        listed = [level for level, flag in zip(column.levels, level_flags) if flag != is_negated]
        if not listed:
            return cls(column, "present" if is_negated else "missing")
        # A natural sort: the numbers in a level are padded, so that 9 comes before 10.
        listed.sort(key=lambda level: re.sub(r"\d+", lambda digits: digits[0].zfill(20), level))
        return cls(column, "not in" if is_negated else "in", tuple(listed), or_missing)

    @property
    def bounds(self) -> tuple[float, float]:
        """(low, high] of the operators "<=", ">" and "between"."""
        if self.operator == "between":
            return self.value
        return (self.value, np.inf) if self.operator == ">" else (-np.inf, self.value)

    def match_rows(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of the column's `values`, as `Schema` read them, satisfies this."""
        if self.operator == "missing":
            return np.isnan(values)
        x = values if self.operator == "=" else mask_special_codes(self.column, values)
        if self.operator == "=":
            is_match = x == self.value
        elif self.operator == "present":
            is_match = ~np.isnan(x)
        elif self.operator in ("in", "not in"):
            level_matches = (x == self.column.level_codes[level] for level in self.value)
            is_listed = reduce(np.logical_or, level_matches)
            is_match = is_listed if self.operator == "in" else ~(is_listed | np.isnan(x))
        elif self.operator == "between":
            is_match = (self.value[0] < x) & (x <= self.value[1])
        else:
            is_match = x > self.value if self.operator == ">" else x <= self.value
        return is_match | np.isnan(values) if self.or_missing else is_match

    def compute_activation(self, values: np.ndarray) -> np.ndarray:
        return self.match_rows(values)

    def __str__(self) -> str:
        name = self.column.name
        if self.operator in ("missing", "present"):
            return f"{name} is {'missing' if self.operator == 'missing' else 'not missing'}"
        if self.operator in ("in", "not in"):
            levels = ", ".join(map(_quote_level, self.value))
            text = f"{name} {self.operator} {{{levels}}}"
            if len(self.value) == 1:
                text = f"{name} {'=' if self.operator == 'in' else '!='} {levels}"
        elif self.operator == "between":
            low, high = (format_value(self.column, end) for end in self.value)
            text = f"{low} < {name} <= {high}"
        else:
            text = f"{name} {self.operator} {format_value(self.column, self.value)}"
        return f"({text} or missing)" if self.or_missing else text


@dataclass(frozen=True)
class Slope:
    """0 at `zero_at`, 1 at `one_at`, linear between and constant beyond. A special code gives 0."""

    column: Column
    zero_at: float
    one_at: float
    or_missing: bool = False  # a missing value gives 1, not 0

    def compute_activation(self, values: np.ndarray) -> np.ndarray:
        x = mask_special_codes(self.column, values) - self.zero_at
        x /= self.one_at - self.zero_at
        np.fmax(x, 0, out=x)  # also maps NaN to 0
        np.minimum(x, 1, out=x)
        return np.where(np.isnan(values), 1, x) if self.or_missing else x

    def __str__(self) -> str:
        start, end = (format_value(self.column, x) for x in (self.zero_at, self.one_at))
        direction = "rising" if self.one_at > self.zero_at else "falling"
        text = f"{self.column.name} {direction} from {start} to {end}"
        return f"({text} or missing)" if self.or_missing else text


@dataclass(frozen=True)
class Rule:
    factors: tuple[Condition | Slope, ...]  # at most one per column

    @property
    def column_names(self) -> list[str]:
        return [factor.column.name for factor in self.factors]

    def compute_activation(self, values: ParsedTable) -> np.ndarray:
        """Return each row's product of the factors: from 0 to 1, or boolean if none is a slope."""
        activations = (f.compute_activation(values[f.column.name]) for f in self.factors)
        return reduce(np.multiply, activations)

    def match_rows(self, values: ParsedTable) -> np.ndarray:
        return self.compute_activation(values) > 0

    def __len__(self) -> int:
        return len(self.factors)

    def __str__(self) -> str:
        return " and ".join(map(str, self.factors))


def compute_truth_table(rules: Sequence[Rule | None], values: ParsedTable) -> np.ndarray:
    """Return (rows, rules) booleans of where each rule holds. None holds nowhere."""
    table = np.zeros((len(rules), len(next(iter(values.values())))), bool)
    for index, rule in enumerate(rules):
        if rule:
            table[index] = rule.match_rows(values)
    return table.T


def mask_special_codes(column: Column, values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN for each of the column's special codes, which are not quantities."""
    codes = column.special_codes
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def format_value(column: Column, value: float) -> str:
    """Format a value that `Schema` read, in the user's units or level names, without rounding."""
    if np.isnan(value):
        return "missing"
    if column.kind == "category":
        is_level = value < column.other_code
        return _quote_level(column.levels[int(value)]) if is_level else "another category"
    if column.kind == "date":
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    if column.value_type == "duration":
        minutes, seconds = divmod(abs(value), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:012.9f}".rstrip("0").rstrip(".")
        return ("-" if value < 0 else "") + clock.removesuffix(":00")
    return repr(float(value) + 0.0).removesuffix(".0")  # adding 0.0 turns -0.0 into 0.0


def _quote_level(level: str) -> str:
    return json.dumps(level, ensure_ascii=False) if _AMBIGUOUS_LEVEL.search(level) else level
