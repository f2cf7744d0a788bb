"""Infer a training column's type, its levels, and whether it is dropped."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.tables import identifiers
from xnn_lib.tables.category_levels import format_level
from xnn_lib.tables.columns import Column, ColumnKind, DropReason, factorize_values, get_storage
from xnn_lib.tables.format_inference import Notation, ParsedColumn, infer_text_format
from xnn_lib.tables.rounding import compute_typical_range
from xnn_lib.tables.string_columns import TextColumn

MAX_LEVEL_COUNT = 250  # so that a code fits in a byte
FREE_TEXT_DISTINCT_COUNT = 100  # free text has more distinct values than this
MIN_FREE_TEXT_SPACES = 4  # in the average distinct value


def infer_column_type(
    name: str,
    values: pd.Series,
    min_level_rows: int,
    notation: Notation = Notation(),  # noqa: B008
    categorical: bool = False,
    keep: bool = False,
) -> Column:
    """Infer a training column's type, and then its levels or its range.

    With `categorical` or `keep`, it is not dropped as an identifier, free text or mostly unique.
    """
    if pd.api.types.is_complex_dtype(values):
        raise InputError(f"Complex data not supported: split column {name!r} into real parts.")
    if values.isna().all():
        return Column(name, "ignored", reason=DropReason.EMPTY)
    storage = get_storage(values)
    kind: ColumnKind = "date" if storage == "date" else "number"
    if categorical or storage == "boolean" or isinstance(values.dtype, pd.CategoricalDtype):
        kind = "category"
    elif storage == "text":
        kind = "category"
        if parsed := _parse_text_column(name, values):
            kind = "date" if parsed.value_type == "date" else "number"
            values, notation = parsed.select_style(None, parsed.get_default_style(delimiter=","))
    column = Column(name, kind, storage, notation=notation)
    if kind == "category":
        return _infer_levels(column, values, keep or categorical, min_level_rows)
    return _infer_range(column, values, keep)


def _parse_text_column(name: str, values: pd.Series) -> ParsedColumn | None:
    """Parse a text column as numbers, durations or dates. Return None if it holds categories."""
    sample = values.iloc[:: max(1, len(values) // 200)].dropna().tolist()
    if sample and not any(character.isdigit() for value in sample for character in str(value)):
        return None  # the common case needs no parsing
    return infer_text_format(TextColumn.from_values(name, values))


def _infer_range(column: Column, values: pd.Series, should_keep: bool) -> Column:
    numbers = column.parse_values(values)
    present = numbers[~np.isnan(numbers)]
    missing_fraction = 1 - len(present) / len(numbers)
    is_number = column.kind == "number"
    if not missing_fraction and present.min() == present.max():
        return Column(column.name, "ignored", reason=DropReason.CONSTANT)
    if is_number and not should_keep and identifiers.is_number_identifier(column.name, present):
        return Column(column.name, "ignored", reason=DropReason.IDENTIFIER)
    notation = replace(column.notation, is_integer=is_number and not (present % 1).any())
    column = replace(column, missing_fraction=missing_fraction, notation=notation)
    return replace(column, typical_range=compute_typical_range(present, column.value_type))


def _infer_levels(column: Column, values: pd.Series, should_keep: bool, min_rows: int) -> Column:
    """Keep the categories with at least `min_rows` rows as levels. The rest share one code."""
    indices, distinct = factorize_values(values)
    if not distinct:
        return Column(column.name, "ignored", reason=DropReason.EMPTY)
    present = indices[indices >= 0]
    counts = pd.Series(np.bincount(present), index=[format_level(value) for value in distinct])
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    level_counts = counts[counts >= min_rows].iloc[:MAX_LEVEL_COUNT]
    reason = None if should_keep else _find_drop_reason(column.name, counts, level_counts)
    if len(counts) == 1 and len(present) == len(values):
        reason = DropReason.CONSTANT
    if reason or level_counts.empty:
        return Column(column.name, "ignored", reason=reason or DropReason.RARE_LEVELS)
    column = replace(column, missing_fraction=1 - len(present) / len(values))
    other_fraction = float(len(present) - level_counts.sum()) / len(values)
    return replace(column, levels=tuple(level_counts.index), other_fraction=other_fraction)


def _find_drop_reason(name: str, counts: pd.Series, level_counts: pd.Series) -> DropReason | None:
    """Decide from the row counts of all categories, and of those that are levels."""
    is_unique = identifiers.is_mostly_unique(len(counts), counts.sum())
    if identifiers.is_text_identifier(name, counts.index, is_unique):
        return DropReason.IDENTIFIER
    space_counts = (text.count(" ") for text in counts.index[:1000])
    if len(counts) > FREE_TEXT_DISTINCT_COUNT and fmean(space_counts) >= MIN_FREE_TEXT_SPACES:
        return DropReason.FREE_TEXT
    return DropReason.MOSTLY_UNIQUE if is_unique and level_counts.sum() < counts.sum() / 2 else None
