"""The `Schema`, which validates and parses every table, in training and in prediction."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from xnn_lib.errors import InputError, find_closest_match, suggest_choice
from xnn_lib.tables.columns import Column, DropReason, get_storage, has_time_zone
from xnn_lib.tables.format_inference import Notation
from xnn_lib.tables.type_inference import infer_column_type

# Factorizing text takes most of the time to parse a large table, and releases the GIL.
MIN_THREADED_ROW_COUNT = 30_000
MAX_THREAD_COUNT = 4


@dataclass(frozen=True)
class Schema:
    """The inferred types of a training table's columns. A fitted model has one, as `schema_`.

    Attributes:
        columns (tuple[Column, ...]): Every column in order, including the dropped ones.
        has_column_names (bool): False after training on an array. Columns are then matched by
            position.
    """

    columns: tuple[Column, ...]
    has_column_names: bool

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        named: bool = True,
        categorical: Iterable[Any] | str | None = None,
        least: int | None = None,
        keep: Iterable[Any] | str | None = None,
    ) -> "Schema":
        """Infer the type of each column, and which columns to drop.

        Args:
            frame (pandas.DataFrame): The training table, of shape (rows, columns).
            named (bool): Whether later tables are matched by column name, and not by position.
            categorical (iterable, str or None): Columns to treat as categories, by name, by
                position or as a boolean mask.
            least (int or None): The minimum number of rows for a category to have its own level.
                The default is 10, or as few as 2 in a table of under 1,000 rows.
            keep (iterable, str or None): Columns to use even if they look like identifiers,
                selected as in `categorical`.

        Returns:
            Schema: One entry for each column of `frame`.

        Raises:
            InputError: If a column name is repeated or unknown, a column's values are invalid or
                ambiguous, or every column is dropped.
        """
        min_rows = least or int(np.clip(len(frame) // 100, 2, 10))
        names = list(get_column_indices(frame))
        categorical = _select_columns(categorical, names, "categorical")
        keep = _select_columns(keep, names, "keep")
        notations = frame.attrs.get("notations", {})  # set by `read_table`
        drop_reasons = frame.attrs.get(
            "drop_reasons", {}
        )  # set by the report, or for frequency tables
        frame = frame.copy(deep=False)
        frame.attrs = {}  # which pandas would copy for each column
        columns = []
        for index, name in enumerate(names):
            if name in drop_reasons:
                columns.append(Column(name, "ignored", reason=DropReason[drop_reasons[name]]))
                continue
            values = frame.iloc[:, index]
            notation = Notation.from_attributes(notations.get(name, {}))
            if get_storage(values) == "date":
                notation = replace(notation, has_time_zone=has_time_zone(values))
            overrides = {"categorical": name in categorical, "keep": name in keep}
            columns.append(infer_column_type(name, values, min_rows, notation, **overrides))
        schema = cls(tuple(columns), named)
        if not schema.used:
            listing = (f"{column.name!r}: {column.reason}" for column in schema.columns[:10])
            raise InputError(
                f"No column can be learned from in these {len(frame)} sample(s) "
                f"({'; '.join(listing)}). Add rows, or a column whose values vary and are not "
                "names or identifiers."
            )
        return schema

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def used(self) -> list[Column]:
        """The columns that are not dropped."""
        return [column for column in self.columns if column.kind != "ignored"]

    def parse_table(
        self, X: Any, subset: Collection[str] | None = None, model_name: str = "the model"
    ) -> dict[str, np.ndarray]:
        """Parse the used columns of `X`, or those in `subset`, to float64 arrays by name.

        `model_name` appears in the error for a wrong number of columns.
        """
        frame = convert_to_frame(X)
        if self.has_column_names and hasattr(X, "columns"):
            indices = get_column_indices(frame)
            if missing := [column.name for column in self.used if column.name not in indices]:
                unknown = [name for name in indices if name not in self.names]
                match = find_closest_match(missing[0], unknown)
                hint = f" Did you mean {match!r}?" if match else ""
                raise InputError(
                    f"The table lacks {', '.join(map(repr, missing))}, which the model was trained "
                    f"on. Add the column, with missing values (NaN) where it is unknown.{hint}"
                )
        elif frame.shape[1] == len(self.columns):
            indices = {name: index for index, name in enumerate(self.names)}
        else:
            raise InputError(
                f"X has {frame.shape[1]} features, but {model_name} is expecting "
                f"{len(self.columns)} features as input. Without names, give the training columns "
                "in their order."
            )
        columns = [column for column in self.used if subset is None or column.name in subset]
        names = [column.name for column in columns]
        labels = frame.columns.tolist()
        values = [
            _rescale_legacy_percentages(column, frame[labels[indices[column.name]]], frame.attrs)
            for column in columns
        ]
        if len(frame) < MIN_THREADED_ROW_COUNT:
            return dict(zip(names, map(Column.parse_values, columns, values)))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREAD_COUNT)) as pool:
            return dict(zip(names, pool.map(Column.parse_values, columns, values)))

    def to_frame(self) -> pd.DataFrame:
        """Summarize what was inferred about each column.

        Returns:
            pandas.DataFrame: One row for each column: its name (`column`), its `type`, its number
            of `levels`, its fraction of missing values (`missing`), and why it is dropped, if it is
            (`dropped as`).
        """
        rows = []
        for column in self.columns:
            summary = (column.name, column.kind, len(column.levels), column.missing_fraction)
            rows.append((*summary, str(column.reason or "")))
        return pd.DataFrame(rows, columns=["column", "type", "levels", "missing", "dropped as"])


def _rescale_legacy_percentages(column: Column, values: pd.Series, attrs: dict) -> pd.Series:
    """Convert the 0.12 that `read_table` gives for 12% to the 12 that a format 1 model learned."""
    if column.notation.percent_value != 1 or values.dtype.kind not in "iuf":
        return values
    is_percentage = attrs.get("notations", {}).get(column.name, {}).get("unit") == "%"
    return (values * 100).round(12) if is_percentage else values


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Convert any two-dimensional input to a DataFrame. An array's columns are x0, x1, ..."""
    if issparse(X):
        raise TypeError("Sparse input is not supported. Pass X.toarray() instead.")
    if not isinstance(X, pd.DataFrame) and hasattr(X, "columns") and hasattr(X, "to_pandas"):
        X = X.to_pandas()  # a table of pyarrow or polars
    if not isinstance(X, pd.DataFrame):
        array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if array.ndim != 2:
            raise InputError(
                f"X must be a table of rows and columns; got {array.ndim} dimension(s). Reshape "
                "your data: df[['name']] is a table of one column, and df.iloc[[0]] of one row."
            )
        names = getattr(X, "columns", [f"x{j}" for j in range(array.shape[1])])
        X = pd.DataFrame(array, columns=names, copy=False)
    if 0 in X.shape:
        axis_name = "sample" if len(X) == 0 else "feature"
        raise InputError(
            f"The table is empty: it has 0 {axis_name}(s) (shape={X.shape}) while a minimum of 1 "
            "is required. Check the filter or the file that it came from."
        )
    return X


def get_column_indices(frame: pd.DataFrame) -> dict[str, int]:
    """Return each column's index, by its name as text. Raise InputError for a duplicate name."""
    names = [str(name) for name in frame.columns.tolist()]
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        raise InputError(f"More than one column is named {duplicate!r}. Rename or drop one.")
    return {name: index for index, name in enumerate(names)}


def find_column(key: Any, names: Sequence[str], parameter: str) -> str:
    """Return the name of the column that `key` selects, by name or else by index."""
    if str(key) in names:
        return str(key)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return names[int(key)]
    hint = suggest_choice(str(key), names)
    raise InputError(f"{parameter} names {key!r}, which is not a column. {hint}")


def _select_columns(keys: Any, names: Sequence[str], parameter: str) -> set[str]:
    """Return the names of the columns that `keys` selects by name, index or boolean mask."""
    if keys is None:
        return set()
    keys = [keys] if isinstance(keys, str) else list(keys)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(names):
            expected = f"a value for each of the {len(names)} columns"
            raise InputError(f"As a mask, {parameter} needs {expected}; got {len(keys)}.")
        return set(compress(names, keys))
    return {find_column(key, names, parameter) for key in keys if key != ""}
