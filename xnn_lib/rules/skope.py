"""Labels from skope-rules 1.0.1, as in the XNNTab paper.

Departure: a threshold is moved to the roundest number that selects the same training rows.
"""

import collections
import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import sklearn.externals
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from xnn_lib.rules.rule import Condition, ParsedTable, Rule
from xnn_lib.tables.columns import Column
from xnn_lib.tables.rounding import find_round_threshold

PAPER_PARAMETERS = {"recall_min": 0.2, "max_depth": 4}


def _make_legacy_bagging(bagging_class: type) -> Any:
    """Return `bagging_class` with 2018's interface: `base_estimator`, and samples as masks."""

    class LegacyBagging(bagging_class):
        @property
        def estimators_samples_(self) -> list[np.ndarray]:
            samples = super().estimators_samples_
            return [np.bincount(indices, minlength=self._n_samples) > 0 for indices in samples]

    return lambda base_estimator, **parameters: LegacyBagging(base_estimator, **parameters)


@cache
def load_skope_class() -> type:
    """Return SkopeRules, patched for current Python and scikit-learn, which are left unmodified."""
    six = SimpleNamespace(string_types=(str,))
    with (
        patch.object(collections, "Iterable", Iterable, create=True),
        patch.object(sklearn.externals, "six", six, create=True),
    ):
        from skrules import SkopeRules
    for bagging in (BaggingClassifier, BaggingRegressor):
        setattr(sys.modules["skrules.skope_rules"], bagging.__name__, _make_legacy_bagging(bagging))
    return SkopeRules


def find_skope_labels(
    columns: Sequence[Column],
    values: ParsedTable,
    is_active: np.ndarray,
    seed: int,
    min_precision: float = 1.0,
) -> list[Rule | None]:
    """Return the rule of highest recall or None for each column of (rows, features) `is_active`."""
    table = _EncodedTable(columns, values)
    parameters = PAPER_PARAMETERS | {"precision_min": min_precision, "random_state": seed}

    def find_label(target: np.ndarray) -> Rule | None:
        if target.all() or not target.any():
            return None
        model = load_skope_class()(feature_names=table.input_names, **parameters)
        with warnings.catch_warnings(action="ignore"):
            model.fit(table.inputs, target.astype(int))
        candidates = [(recall, text) for text, (_, recall, _) in model.rules_ if "==" not in text]
        return table.parse_rule(max(candidates)[1]) if candidates else None

    return [find_label(target) for target in is_active.T]


class _EncodedTable:
    """A table as skope-rules requires it: safe names, no missing values, and two inputs or more.

    A number is encoded as its rank, which splits the same way and is exact in float32; a missing
    value is -1. A category is one-hot, with inputs for other values and for missing values.
    """

    def __init__(self, columns: Sequence[Column], values: ParsedTable) -> None:
        self.unique_values: dict[Column, np.ndarray] = {}
        self.sources: dict[str, tuple[Column, int]] = {}  # each input's column and level code
        inputs: list[np.ndarray] = []
        for column in columns:
            x = values[column.name]
            if column.kind == "category":
                codes = np.where(np.isnan(x), column.other_code + 1, x)
                inputs_by_code = {int(code): codes == code for code in np.unique(codes)}
            else:
                self.unique_values[column] = np.unique(x[~np.isnan(x)])
                ranks = np.searchsorted(self.unique_values[column], x)
                inputs_by_code = {0: np.where(np.isnan(x), -1, ranks)}
            for code, encoded in inputs_by_code.items():
                self.sources[f"c{len(inputs)}"] = column, code
                inputs.append(encoded)
        self.input_names = [*self.sources, "constant"]
        self.inputs = np.column_stack([*inputs, np.zeros(len(inputs[0]))])

    def parse_rule(self, text: str) -> Rule:
        """Convert a rule on the inputs, such as "c0 <= 8.5 and c3 > 0.5", to one on the columns."""
        splits = collections.defaultdict(list)
        for name, operator, threshold in map(str.split, text.split(" and ")):
            column, code = self.sources[name]
            splits[column].append((code, operator, float(threshold)))
        return Rule(tuple(self._merge_splits(column, splits[column]) for column in splits))

    def _merge_splits(self, column: Column, splits: list[tuple[int, str, float]]) -> Condition:
        if column.kind == "category":
            codes = np.arange(column.other_code + 2)
            masks = [(codes == code) == (operator == ">") for code, operator, _ in splits]
            is_allowed = np.all(masks, axis=0)
            is_allowed[-1] &= column.missing_fraction > 0
            return Condition.from_level_mask(column, is_allowed)
        bounds = {">": -np.inf, "<=": np.inf}
        for _, operator, rank in splits:
            bounds[operator] = -np.inf  # a negative rank splits off only the missing values
            if rank >= 0:
                low, high = self.unique_values[column][[int(rank), int(rank) + 1]]
                bounds[operator] = find_round_threshold(low, high, column.value_type)
        or_missing = column.missing_fraction > 0 and all(sign == "<=" for _, sign, _ in splits)
        return Condition.from_interval(column, bounds[">"], bounds["<="], or_missing)
