"""`xnn predict`: add predictions, their reasons and distribution shift flags to a file's rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from xnn_lib import load
from xnn_lib.errors import InputError
from xnn_lib.estimator import TableModel
from xnn_lib.explanations.by_column import RulesExplanation
from xnn_lib.explanations.explanation import Explanation
from xnn_lib.files.file_formats import read_raw_table
from xnn_lib.files.headers import find_header
from xnn_lib.files.table_reader import convert_column_types, make_encoding_notes
from xnn_lib.files.table_writer import check_writable, write_table
from xnn_lib.rules.rule import format_value
from xnn_lib.tables.columns import Column
from xnn_lib.tables.string_columns import format_cell
from xnn_lib.tables.target_validation import encode_labels

EXPLAIN_BATCH_ROWS = 100_000
REASON_COUNT = 3
MIN_CONTRIBUTION = 1e-12
STRING_DTYPE = "string[pyarrow]"
MIN_SHIFT_ROW_COUNT = 10  # in a smaller file, unseen values are flagged but raise no error
MIN_SHIFT_INCREASE = 0.3  # in a fraction of rows, over that of the training rows
SHIFT_ADVICE = "To score the rows as they are, add --allow-shift."


def predict_file(
    model_path: Path,
    input_path: Path,
    output_path: Path,
    overwrite: bool = False,
    allow_shift: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[str]:
    """Write the input's cells as typed, plus the prediction columns. Return notes to print."""
    check_writable(output_path)
    if output_path.exists() and input_path.exists() and output_path.samefile(input_path):
        raise InputError(f"{output_path} is the input. Choose another --out.")
    exists_error = InputError(f"{output_path} exists. Choose another --out, or add --overwrite.")
    if output_path.exists() and not overwrite:
        raise exists_error
    model: TableModel = load(model_path)
    used_names = [column.name for column in model.schema_.used]
    source = read_raw_table(input_path, used_names, sheet, encoding)
    check_writable(output_path, len(source.cells))

    headers = list(source.cells)
    required_columns = model.get_required_columns()
    columns = {find_header(column.name, headers): column for column in required_columns}
    header_by_name = {column.name: header for header, column in columns.items()}
    exposure_header = None
    if exposure_name := getattr(model, "exposure_name_", None):
        try:
            exposure_header = find_header(exposure_name, headers)
        except InputError:
            problem = f"The model needs each row's exposure, in a column named {exposure_name!r}."
            raise InputError(f"{problem} For a rate, fill it with 1.") from None
        columns = {exposure_header: Column(exposure_header, "number")} | columns
    table = convert_column_types(source, (), decimal, dates, columns)
    table.attrs = {}
    inputs = {name: table[header] for name, header in header_by_name.items()}
    X = pd.DataFrame(dict.fromkeys(model.schema_.names, np.nan) | inputs, table.index, copy=False)
    unseen = flag_unseen_values(required_columns, X, allow_shift)

    if is_classifier(model):
        results = pd.DataFrame({"prediction": model.predict(X)})
        for label, probabilities in zip(model.classes_.tolist(), model.predict_proba(X).T):
            results[f"probability_{label}"] = probabilities.round(6)
    else:
        results = _predict_regression(model, X, table[exposure_header] if exposure_header else None)
    if hasattr(model, "explain"):
        cells = source.cells[list(header_by_name.values())].set_axis(list(header_by_name), axis=1)
        predictions = results["prediction"].to_numpy()
        reasons = []
        for start in range(0, len(X), EXPLAIN_BATCH_ROWS):
            rows = slice(start, start + EXPLAIN_BATCH_ROWS)
            reasons.append(_make_reason_columns(model, X[rows], cells[rows], predictions[rows]))
        results = results.join(pd.concat(reasons, ignore_index=True))
    results["unseen_values"] = unseen
    notes = [*source.notes, *make_encoding_notes(source, table)]
    if unseen_count := int((unseen != "").sum()):
        kinds = "a new, rare, out-of-range or unexpectedly missing value"
        notes.append(f"{unseen_count:,} row(s) have {kinds}: see unseen_values.")

    taken = {header.casefold() for header in headers}
    while collisions := [name for name in results if name.casefold() in taken]:
        results = results.rename(columns={name: f"xnn_{name}" for name in collisions})
    numeric = [header for header, column in columns.items() if column.kind == "number"]
    try:
        write_table(pd.concat([source.cells, results], axis=1), output_path, overwrite, numeric)
    except FileExistsError as error:  # a concurrent run created it, or its parent is a file
        raise (exists_error if output_path.exists() else error) from None
    return [*notes, f"Wrote {len(X):,} rows to {output_path}"]


def _predict_regression(
    model: TableModel, X: pd.DataFrame, exposure: pd.Series | None
) -> pd.DataFrame:
    # The estimator requires a positive exposure. At 0, the amount and both its bounds are 0.
    is_exposed = np.full(len(X), True) if exposure is None else exposure.to_numpy() != 0
    predictions = model.predict(X, exposure=None if exposure is None else exposure.replace(0, 1))
    # Twelve digits remove the floating-point noise of the sum.
    results = pd.DataFrame({"prediction": _round_significant(predictions, 12)})
    if model.error_quantiles_:
        low, high = model.error_quantiles_.compute_intervals(predictions, 0.9).T
        results["low_90"] = np.minimum(_round_significant(low, 6), results["prediction"])
        results["high_90"] = np.maximum(_round_significant(high, 6), results["prediction"])
    results.loc[~is_exposed] = 0.0
    return results


def _round_significant(values: np.ndarray, digit_count: int) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([float(f"{value:.{digit_count}g}") for value in distinct.tolist()])[codes]


def _make_reason_columns(
    model: TableModel, X: pd.DataFrame, cells: pd.DataFrame, predictions: np.ndarray
) -> pd.DataFrame:
    """Name the largest contributions towards each row's class, or away from the typical value.

    `cells` are the model's columns as they were typed.
    """
    explanation = model.explain(X)
    if not is_classifier(model):
        is_above = explanation.scores[:, 0] >= explanation.typical
        reasons = _format_contributions(explanation, cells, is_above, np.where(is_above, 1, -1))
    else:
        class_indices = encode_labels(pd.Series(predictions), model.classes_)
        if isinstance(explanation, RulesExplanation):
            reasons = _format_contributions(explanation, cells, class_indices, np.ones(len(X)))
        else:
            reasons = _format_true_rules(explanation, class_indices)
    return pd.DataFrame({f"reason_{rank}": texts for rank, texts in enumerate(reasons, 1)})


def _iter_largest(contributions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each row's next largest contribution: its index (-1 if none is positive) and value."""
    rows = np.arange(len(contributions))
    remaining = np.hstack([np.full((len(rows), 1), MIN_CONTRIBUTION), contributions])
    for _ in range(REASON_COUNT):
        indices = remaining.argmax(axis=1)
        yield indices - 1, remaining[rows, indices]
        remaining[rows, indices] = np.where(indices, 0, MIN_CONTRIBUTION)


def _format_true_rules(explanation: Explanation, class_indices: np.ndarray) -> Iterator[pd.Index]:
    weights = explanation.weights
    if len(explanation.outputs) == 1:
        weights = np.hstack([-weights, weights])
    contributions = weights.T[class_indices] * explanation.activations * explanation.holds
    for indices, _ in _iter_largest(contributions):
        yield pd.Index([*explanation.rules, ""]).take(indices)


def _format_contributions(
    explanation: RulesExplanation, cells: pd.DataFrame, outputs: np.ndarray, signs: np.ndarray
) -> Iterator[pd.Series]:
    """Yield columns of texts such as "age = 63 (+0.41)", ranked towards each row's output."""
    formatter = explanation.formatter
    suffix = ", approximate" if formatter.scorecard.is_approximate else ""
    decimals = 5 if formatter.scorecard.link == "log" else formatter.decimals
    for indices, contributions in _iter_largest(explanation.compute_class_contributions(outputs)):
        labels = [pd.Series("", np.flatnonzero(indices < 0), STRING_DTYPE)]
        for index, name in enumerate(formatter.scorecard.columns):
            rows = np.flatnonzero(indices == index)
            values = cells[name].iloc[rows]
            if values.dtype == "float32":  # 0.2, not 0.20000000298
                values = values.astype(str)
            elif not isinstance(values.dtype, pd.StringDtype):
                values = values.astype(object).map(format_cell)
            texts = f"{name} = " + values.astype(STRING_DTYPE).str.strip().set_axis(rows)
            missing_text = f"{name}: {formatter.describe_missing_value(name)}"
            labels.append(texts.mask(np.isnan(explanation.values[name][rows]), missing_text))
        codes, distinct = pd.factorize((signs * contributions).round(decimals))
        amounts = [f" ({formatter.format_contribution(x)}{suffix})" for x in distinct.tolist()]
        codes[indices < 0] = len(amounts)
        yield pd.concat(labels).sort_index() + pd.array([*amounts, ""], STRING_DTYPE).take(codes)


def flag_unseen_values(columns: Sequence[Column], X: pd.DataFrame, allow_shift: bool) -> np.ndarray:
    """Return, for each row, the names of the columns whose value is unlike the training values.

    Raises:
        InputError: If most of a column has shifted, unless `allow_shift`.
    """
    flags = np.full(len(X), "", object)
    for column in columns:
        values = column.parse_values(X[column.name])
        is_category = column.kind == "category"
        is_new = values == column.other_code if is_category else column.is_out_of_range(values)
        if len(X) >= MIN_SHIFT_ROW_COUNT and not allow_shift:
            _reject_shifted_column(column, X[column.name], values, is_new)
        is_unseen = is_new | (np.isnan(values) & (column.missing_fraction == 0))
        is_unseen |= np.isin(values, column.special_codes) & (column.special_fraction == 0)
        additions = np.where(flags[is_unseen] == "", column.name, f"; {column.name}")
        flags[is_unseen] += additions.astype(object)
    return flags


def _reject_shifted_column(
    column: Column, cells: pd.Series, values: np.ndarray, is_new: np.ndarray
) -> None:
    """Raise if most values are unlike the training values. Dates may be any distance away."""
    is_missing = np.isnan(values)
    is_special = np.isin(values, column.special_codes)
    quantity_count = max((~is_missing & ~is_special).sum(), MIN_SHIFT_ROW_COUNT)
    if column.kind == "number" and column.typical_range and is_new.sum() > quantity_count / 2:
        low, high = (format_value(column, bound) for bound in column.typical_range)
        raise InputError(
            f"Column {column.name!r} is mostly far outside its usual range of {low} to {high}, "
            f"with values such as {cells[is_new].tolist()[0]!r}. Check its unit. {SHIFT_ADVICE}"
        )
    is_new_category = is_new & (column.kind == "category")
    state = "missing"
    if is_new_category.any() and is_new_category.sum() >= is_missing.sum():
        state = f"new values, such as {cells[is_new_category].tolist()[0]!r}"
    unknown_fraction = column.missing_fraction + column.other_fraction
    checks = [(state, is_missing | is_new_category, unknown_fraction)]
    if is_special.any() and column.special_fraction is not None:  # older model files lack it
        state = f"special codes, such as {cells[is_special].tolist()[0]!r}"
        checks.append((state, is_special, column.special_fraction))
        total_fraction = unknown_fraction + column.special_fraction
        checks.append((f"missing or {state}", is_missing | is_special, total_fraction))
    for state, mask, train_fraction in checks:
        fraction = mask.mean()
        has_grown = fraction > max(0.5, train_fraction + MIN_SHIFT_INCREASE)
        if has_grown and 1 - fraction < (1 - train_fraction) / 2:  # and the rest has halved
            raise InputError(
                f"Column {column.name!r} is mostly {state} ({fraction:.0%} of rows, against "
                f"{train_fraction:.0%} in training). Check that it is filled in and spelled as it "
                f"was. {SHIFT_ADVICE}"
            )
