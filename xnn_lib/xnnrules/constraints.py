"""The user's constraints on the terms, and the validation of `monotone` and `special`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xnn_lib.errors import InputError
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.rounding import compute_typical_range
from xnn_lib.tables.schema import Schema, find_column
from xnn_lib.xnnrules.hyperparameters import DEFAULT_MIN_SUPPORT

MAX_SPECIAL_CODE_COUNT = 12  # in one column, so that its bin indices fit in a byte


@dataclass(frozen=True)
class TermConstraints:
    """The estimator's parameters of the same names, with defaults and column names resolved."""

    max_rules: int
    max_conditions: int
    slopes: bool
    min_support: int
    monotone: Mapping[str, int]

    def get_required_sign(self, factor_directions: Mapping[str, int]) -> int | None:
        """Return the sign that `monotone` requires of a term's weight.

        Args:
            factor_directions: By column name, 1 if the factor increases and -1 if it decreases.

        Returns:
            1 or -1; 0 if either sign is allowed; None if neither is.
        """
        signs = {self.monotone.get(name, 0) * sign for name, sign in factor_directions.items()}
        return None if {1, -1} <= signs else sum(signs)


def read_constraints(model: BaseEstimator, rows: LabeledRows) -> TermConstraints:
    """Resolve the parameters of a `RulesModel` that has its schema, for a fit on `rows`."""
    monotone = read_monotone(model.monotone, model.schema_)
    if monotone and rows.n_classes > 2:
        raise InputError(
            f"monotone requires two classes or a regression; got {rows.n_classes} classes."
        )
    min_rows = model.min_support or int(np.clip(len(rows) // 10, 1, DEFAULT_MIN_SUPPORT))
    return TermConstraints(model.max_rules, model.max_conditions, model.slopes, min_rows, monotone)


def read_monotone(monotone: Mapping[Any, int] | None, schema: Schema) -> dict[str, int]:
    """Validate `monotone`, and return the non-zero direction of each used column, by name."""
    kinds = {column.name: column.kind for column in schema.used}
    directions = {}
    for key, direction in (monotone or {}).items():
        name = find_column(key, schema.names, "monotone")
        if direction not in (1, 0, -1):
            raise InputError(f"monotone[{key!r}] must be 1, -1 or 0; got {direction!r}.")
        if direction and kinds.get(name) == "category":
            raise InputError(f"monotone requires numbers or dates; {name!r} has categories.")
        if direction and name in kinds:
            directions[name] = int(direction)
    return directions


def add_special_codes(
    schema: Schema, special: Mapping[Any, Sequence[float]] | None, frame: pd.DataFrame
) -> Schema:
    """Validate `special`, and return a copy of `schema` whose columns have those codes."""
    columns = dict(zip(schema.names, schema.columns))
    for key, raw_codes in (special or {}).items():
        name = find_column(key, schema.names, "special")
        column = columns[name]
        if column.kind in ("category", "date"):
            raise InputError(f"special requires numbers; {name!r} is a {column.kind} column.")
        codes = np.ravel(raw_codes)
        are_finite = codes.dtype.kind in "iuf" and np.isfinite(codes).all()
        if not are_finite or len(codes) > MAX_SPECIAL_CODE_COUNT:
            raise InputError(
                f"special[{key!r}] must list at most {MAX_SPECIAL_CODE_COUNT} finite numbers; "
                f"got {raw_codes!r}."
            )
        column = replace(column, special_codes=tuple(np.unique(codes).astype(float).tolist()))
        if column.kind == "number":
            values = column.parse_values(frame.iloc[:, schema.names.index(name)])
            is_special = np.isin(values, codes)
            quantities = values[~np.isnan(values) & ~is_special]
            column = replace(column, special_fraction=float(is_special.mean()))
            value_range = compute_typical_range(quantities, column.value_type)
            column = replace(column, typical_range=value_range)
        columns[name] = column
    return replace(schema, columns=tuple(columns.values()))
