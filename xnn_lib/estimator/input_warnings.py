"""The `InputWarning`s that every estimator emits."""

import inspect
import warnings
from collections.abc import Collection
from typing import Any

import pandas as pd

from xnn_lib.errors import InputWarning
from xnn_lib.tables.columns import DropReason
from xnn_lib.tables.schema import Schema


def warn_about_input(message: str, report_text: str | None = None) -> None:
    """Emit an `InputWarning`, attributed to the nearest caller outside this library.

    A report shows `report_text`, by default `message`. It is required if `message` has a row's
    value, which is private.
    """
    warning = InputWarning(message)
    warning.report_text = message if report_text is None else report_text
    frame = inspect.currentframe()
    stack_level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("xnn_lib."):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(warning, stacklevel=stack_level)


def warn_about_dropped_columns(schema: Schema, already_excluded: Collection[str]) -> None:
    """Name each column that `schema` drops, unless the caller had `already_excluded` it."""
    dropped = [column for column in schema.columns if column.reason]
    dropped = [column for column in dropped if column.name not in already_excluded]
    if not dropped:
        return
    listing = ", ".join(f"{column.name!r} ({column.reason})" for column in dropped)
    message = f"fit dropped {len(dropped)} column(s): {listing}."
    final_reasons = (DropReason.EMPTY, DropReason.CONSTANT)
    if keepable := [column.name for column in dropped if column.reason not in final_reasons]:
        message += (
            f" To use such a column, name it in the parameter 'keep', as in keep={keepable[:3]}. "
            "A text column also needs categories that repeat."
        )
    warn_about_input(message, report_text="")  # a report has its own list of dropped columns


def warn_about_permuted_index(X: Any, x_name: str = "X", /, **row_arguments: Any) -> None:
    """Warn about each pandas argument that has the index labels of `X` in a different order."""
    if not isinstance(X, pd.DataFrame):
        return
    for name, argument in row_arguments.items():
        if not isinstance(argument, pd.Series | pd.DataFrame) or argument.index.equals(X.index):
            continue
        labels = argument.index.to_flat_index()
        x_labels = X.index.to_flat_index()
        if len(labels) == len(X) and labels.isin(x_labels).all() and x_labels.isin(labels).all():
            warn_about_input(
                f"The index of {name} is a permutation of the index of {x_name}, but rows are "
                f"matched by position. Pass {name}.loc[{x_name}.index] to match them by label, "
                f"or {name}.to_numpy() if the positions are correct."
            )
