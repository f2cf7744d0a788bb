"""Read a table and select its usable rows and input columns, with a note for each decision."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.estimator.row_expansion import expand_rows
from xnn_lib.files.data_rows import RawTable
from xnn_lib.files.file_formats import read_raw_table
from xnn_lib.files.table_reader import convert_column_types, make_encoding_notes
from xnn_lib.report import task_inference
from xnn_lib.report.duplicates import find_duplicates
from xnn_lib.report.key_columns import MIN_KEY_VALUE_COUNT, find_keys
from xnn_lib.report.report_options import MIN_GROUP_SIZE, ReportOptions, resolve_column_names
from xnn_lib.tables.category_levels import format_level
from xnn_lib.tables.columns import DropReason
from xnn_lib.tables.identifiers import split_header_words
from xnn_lib.tables.schema import convert_to_frame, get_column_indices
from xnn_lib.tables.type_inference import infer_column_type

MIN_ROW_COUNT = 50
MAX_CODE_VALUE_COUNT = 100  # for a column named "... id" or "... code" to be categorical
MIN_SERIAL_DATE, MAX_SERIAL_DATE = 29_221, 54_789  # 1980 to 2050, as spreadsheets count days


@dataclass(frozen=True)
class PreparedData:
    """The rows that a report uses, and the role of each column.

    Attributes:
        source_path: The input's path as typed, or None for a DataFrame.
        options: The options, with column names spelled as the table's headers.
        table: Every column of the usable rows.
        unusable_columns: The columns that are dropped whatever the options, with the reason.
        task_reason: Why the task is classification or regression.
        duplicate_codes: (rows,) a code for each set of duplicates, and -1 for other rows.
        key_columns: The columns whose repeated values determine the target.
    """

    source_path: str | None
    options: ReportOptions
    table: pd.DataFrame
    y: pd.Series
    notes: list[str]
    is_classification: bool
    task_reason: str
    positive_class: Any
    unusable_columns: dict[str, DropReason] = field(default_factory=dict)
    duplicate_codes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    key_columns: tuple[str, ...] = ()

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.table.drop(columns=[self.options.target, *self.dropped_columns])

    @cached_property
    def weights(self) -> np.ndarray:
        name = self.options.weight
        return self.table[name].to_numpy(float) if name else np.ones(len(self.y))

    @cached_property
    def encoded_targets(self) -> pd.DataFrame:
        """(rows, outputs): each class's indicator, or the rank of a regression target."""
        y = self.y
        return pd.get_dummies(y, dtype=float) if self.is_classification else y.rank().to_frame()

    @cached_property
    def dropped_columns(self) -> dict[str, DropReason]:
        """The columns that are not inputs, in the table's order."""
        options = self.options
        reasons = self.unusable_columns | dict.fromkeys(options.drop, DropReason.DROPPED_BY_USER)
        reasons |= dict.fromkeys([options.group, options.date], DropReason.HOLDOUT_KEY)
        reasons |= {options.weight: DropReason.WEIGHT, options.exposure: DropReason.EXPOSURE}
        return {name: reasons[name] for name in self.table if name and name in reasons}

    @property
    def identifier_columns(self) -> list[str]:
        reasons = self.unusable_columns
        return [name for name in reasons if reasons[name] == DropReason.IDENTIFIER]

    @cached_property
    def categorical_columns(self) -> list[str]:
        """The columns declared categorical, and columns of codes such as `admission_type_id`."""
        candidates = [name for name in self.X if split_header_words(name)[-1] in ("id", "code")]
        coded = [name for name in candidates if self.X[name].nunique() <= MAX_CODE_VALUE_COUNT]
        return [name for name in self.X if name in (*self.options.categorical, *coded)]

    @property
    def positive_label(self) -> str:
        """The positive class with its column, since a bare 1 or "yes" is ambiguous."""
        return f"{self.options.target} = {self.positive_class}"

    @property
    def quantity(self) -> str:
        return f"rate of {self.positive_label}" if self.is_classification else self.options.target

    def get_exposure_kwargs(self, rows: np.ndarray | slice) -> dict[str, pd.Series]:
        """Return the `exposure` argument of the model's methods for `rows`, or no argument."""
        name = self.options.exposure
        return {"exposure": self.table[name][rows]} if name else {}


def prepare_data(source: str | PathLike | pd.DataFrame, options: ReportOptions) -> PreparedData:
    """Read the table, and choose the task, the rows and the columns."""
    path = sheet = None
    if isinstance(source, str | PathLike):
        path = str(source)
        sheet, table, options = _read_file(Path(source), options)
    elif not hasattr(source, "columns"):
        raise InputError(f"The table must be a path or a DataFrame; got {type(source).__name__}.")
    elif options.decimal or options.dates or options.sheet or options.encoding:
        raise InputError("decimal, dates, sheet and encoding are for a file, not a DataFrame.")
    else:  # its values stay unparsed, so that the model accepts the same DataFrame later
        table = convert_to_frame(source)
        table = table.set_axis(list(get_column_indices(table)), axis=1).reset_index(drop=True)
        options = resolve_column_names(options, list(table.columns))
    notes = list(table.attrs.get("notes", []))
    table = _drop_unusable_rows(table, sheet, options, notes)
    if options.weight and len(table):
        table = _expand_counts(table, options, notes)
    _check_row_count(table, options.target)

    y = table[options.target]
    is_classification, reason = task_inference.infer_task(y, options)
    positive_class = None
    if is_classification:
        table = task_inference.drop_rare_classes(table, options.target, notes)
        _check_row_count(table, options.target)
        y = pd.Series(np.asarray(table[options.target].tolist()), name=y.name)
        if y.dtype.kind == "f" and not (y % 1).any():
            y = y.astype(np.int64)
        positive_class = task_inference.choose_positive_class(y, table, options)
    elif options.positive or options.threshold:
        raise InputError("--positive and --threshold are for classes, and this is a regression.")

    data = PreparedData(path, options, table, y, notes, is_classification, reason, positive_class)
    data = replace(data, unusable_columns=_find_unusable_columns(table, options))
    if len(data.X.columns):
        data = _add_duplicates_and_keys(data)
    if not len(data.X.columns):
        reasons = [f"{name}: {reason}" for name, reason in data.dropped_columns.items()]
        listing = "; ".join(reasons[:10]) or "only the target"
        raise InputError(f"No column is left to predict from ({listing}).")
    if sheet:
        notes += make_encoding_notes(sheet, table[[*data.X, options.target]], MIN_GROUP_SIZE)
    notes += [
        f"{name} was read as numbers, but may hold a spreadsheet's serial dates. If so, save it "
        "as dates, and the rules will show dates."
        for name, values in data.X.select_dtypes("number", "timedelta").items()
        if values.dropna().isin(np.arange(MIN_SERIAL_DATE, MAX_SERIAL_DATE + 1)).all()
    ]
    return data


def _read_file(path: Path, options: ReportOptions) -> tuple[RawTable, pd.DataFrame, ReportOptions]:
    """Return the raw cells, the parsed table, and `options` with resolved column names."""
    sheet = read_raw_table(path, [options.target], options.sheet or None, options.encoding or None)
    headers = sheet.cells.columns
    options = resolve_column_names(options, list(headers))
    is_dropped_repeat = headers.duplicated() & headers.isin(options.drop)
    if is_dropped_repeat.any():
        sheet = replace(sheet, cells=sheet.cells.loc[:, ~is_dropped_repeat])
    parsed_columns = (options.date, options.target, options.weight, options.exposure, *options.by)
    unparsed = [*options.drop, *options.categorical, options.group]
    unparsed = [name for name in unparsed if name not in parsed_columns]
    table = convert_column_types(sheet, unparsed, options.decimal or None, options.dates or None)
    return sheet, table, options


def _drop_unusable_rows(
    table: pd.DataFrame, sheet: RawTable | None, options: ReportOptions, notes: list[str]
) -> pd.DataFrame:
    """Drop the rows with a missing target, or a weight or exposure of zero. Append to `notes`."""
    y = table[options.target]
    is_usable = y.notna() & ~y.isin(task_inference.find_missing_markers(y, options))
    if missing_count := int((~is_usable).sum()):
        cells = (sheet.cells[options.target] if sheet else y)[~is_usable.to_numpy()].dropna()
        markers = sorted({format_level(cell).strip() for cell in cells} - {""})
        suffix = f" These count as missing: {', '.join(map(repr, markers))}." if markers else ""
        notes.append(f"{missing_count:,} row(s) with {y.name} missing were dropped.{suffix}")
    for name in filter(None, [options.weight, options.exposure]):
        amounts = pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)
        is_invalid = is_usable.to_numpy() & ~(amounts >= 0)
        if is_invalid.any():
            problem = "not a number" if np.isnan(amounts[is_invalid][0]) else "negative"
            requirement = f"Column {name!r} needs a number of zero or more in every row."
            raise InputError(f"{requirement} Data row {is_invalid.argmax() + 1} is {problem}.")
        table = table.assign(**{name: amounts})
        if zero_count := int((is_usable & (amounts == 0)).sum()):
            notes.append(f"{zero_count:,} row(s) whose {name} is zero were dropped.")
            is_usable &= amounts != 0
    return table if is_usable.all() else table[is_usable].reset_index(drop=True)


def _check_row_count(table: pd.DataFrame, target: str) -> None:
    if len(table) < MIN_ROW_COUNT:
        requirement = f"{MIN_ROW_COUNT} rows in which {target!r} is not missing"
        raise InputError(f"A report needs {requirement}; got {len(table)}.")


def _expand_counts(table: pd.DataFrame, options: ReportOptions, notes: list[str]) -> pd.DataFrame:
    """Repeat each row by its weight if the weights are counts, so that observations are split."""
    y = table[options.target]
    weights = table[options.weight].to_numpy()
    X = table.drop(columns=[options.target, options.weight])
    unique_columns = [name for name in X if X[name].is_unique]
    for ignored in ([], [name for name in X if name in (*options.drop, *unique_columns)]):
        indices, copy_weights, are_counts = expand_rows(X.drop(columns=ignored), y, weights, None)
        if are_counts:
            notes.append(f"{options.weight} was read as counts, of {weights.sum():,.0f} in all.")
            order = np.random.default_rng(options.seed).permutation(len(indices))
            table = table.iloc[indices[order]].reset_index(drop=True)
            renumbered = {name: table.index for name in ignored if name in unique_columns}
            return table.assign(**renumbered, **{options.weight: copy_weights[order]})
    return table


def _find_unusable_columns(table: pd.DataFrame, options: ReportOptions) -> dict[str, DropReason]:
    reasons: dict[str, DropReason] = {}
    for name, values in table.drop(columns=options.target).items():
        is_categorical = name in options.categorical
        is_kept = name in options.keep
        try:
            column = infer_column_type(
                name, values, MIN_GROUP_SIZE, categorical=is_categorical, keep=is_kept
            )
        except InputError:
            if name in (*options.drop, options.group):  # not an input, so it need not be valid
                continue
            raise
        if column.reason:
            reasons[name] = column.reason
        elif values.dtype.kind in "iu" and not (is_categorical or is_kept):
            steps = np.diff(values.to_numpy(float, na_value=np.nan))
            if (steps == 1).all():
                reasons[name] = DropReason.ROW_NUMBER
    return reasons


def _add_duplicates_and_keys(data: PreparedData) -> PreparedData:
    """Find what links rows. A key that is only a code is dropped as an identifier."""
    options = data.options
    table = data.table
    X = data.X
    # An aggregated table has one weighted row for each outcome of a pattern. Those rows predict
    # each other's opposite, so they must stay together.
    is_aggregated = (
        bool(options.weight)
        and not X.assign(**{options.target: data.y}).duplicated().any()
        and X.duplicated(keep=False).mean() > 0.5
    )
    codes = find_duplicates(X, should_link_all=is_aggregated)
    entity_columns = [name for name in (*data.identifier_columns, options.group) if name]
    entities = [name for name in entity_columns if table[name].nunique() >= MIN_KEY_VALUE_COUNT]
    entity_codes = [codes, *(pd.factorize(table[name])[0] for name in entities)]
    declared = [options.target, options.weight, options.exposure, options.date]
    declared += [*entity_columns, *options.keep, *options.categorical]
    candidates = table[[name for name in table if name not in declared]]
    keys = find_keys(candidates, data.encoded_targets, entity_codes, X.columns)
    identifiers = {name: DropReason.IDENTIFIER for name, is_code in keys.items() if is_code}
    unusable = data.unusable_columns | identifiers
    return replace(data, unusable_columns=unusable, key_columns=tuple(keys), duplicate_codes=codes)
