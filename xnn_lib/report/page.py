"""Render report.html. Its figures show groups of rows, and its examples can be synthetic."""

from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xnn_lib.explanations.metrics import METRIC_LABELS, predict_outputs
from xnn_lib.explanations.rendering.number_formatting import format_number, format_percent
from xnn_lib.explanations.rendering.palette import BLUE, GRAY
from xnn_lib.explanations.theme import disable_mathtext, ensure_axes, use_theme, wrapped
from xnn_lib.explanations.widgets import encode_data_url
from xnn_lib.report import findings
from xnn_lib.report.analysis import BOOSTING, CONSTANT, MODEL, Analysis
from xnn_lib.report.bootstrap import BootstrapScores
from xnn_lib.report.breakdowns import score_classes, score_groups, score_thresholds
from xnn_lib.report.model_fitting import HoldoutFit
from xnn_lib.report.report_options import MIN_GROUP_SIZE
from xnn_lib.tables.columns import Column
from xnn_lib.tables.rounding import find_round_threshold
from xnn_lib.tables.target_validation import encode_labels

SQL_TABLE_NAME = "data"


def render_page(analysis: Analysis, examples: pd.DataFrame, report_fields: dict[str, Any]) -> str:
    fit = analysis.fit
    data = analysis.fit.data
    model = fit.model
    weights = fit.test.weights
    threshold = data.options.threshold or 0.5
    is_multiclass = fit.test.n_classes > 2
    tables = {}
    if data.is_classification:
        tables["thresholds"] = score_thresholds(fit.observed, fit.predicted, weights, threshold)
    if is_multiclass:
        predicted = encode_labels(pd.Series(fit.predicted_labels), model.classes_)
        tables["classes"] = score_classes(fit.test.y, predicted, weights, model.classes_)
    explained = {
        name: model.explain(examples.loc[[name]]).explain_row(0, label if is_multiclass else None)
        for name, label in zip(examples.index, model.predict(examples).tolist())
    }
    view = model.build_view()

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": format_number, "percent": format_percent}
    environment.tests["nan"] = pd.isna
    template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        report_fields | tables,
        options=data.options,
        view=view,
        examples=explained,
        threshold=threshold,
        importances=fit.importances,
        group_tables={name: score_groups(fit, name) for name in data.options.by},
        source_name=Path(data.source_path).name if data.source_path else "a DataFrame",
        is_classification=data.is_classification,
        is_multiclass=is_multiclass,
        is_score_negated=view.outputs != model.baseline_.index.tolist(),
        positive_label=data.positive_label,
        metric=analysis.scores.main_metric,
        metric_names=METRIC_LABELS,
        seed_comparison=analysis.seed_comparison,
        calibration_url=render_calibration_png(report_fields["calibration"], data.quantity),
        sql_table_name=SQL_TABLE_NAME,
    )


def make_column_table(fit: HoldoutFit) -> pd.DataFrame:
    """Return each column's type, its missing value count, and whether the model uses it."""
    types = {column.name: column.value_type for column in fit.model.schema_.used}
    needed_names = [column.name for column in fit.model.get_required_columns()]
    dropped_columns = findings.get_dropped_columns(fit)
    records = []
    for name, values in fit.data.table.drop(columns=fit.data.options.target).items():
        type_name = types.get(name, "")
        if type_name == "category":
            type_name = f"{values.nunique():,} categories"
        usage = "used by the model" if name in needed_names else "not needed by the model"
        if name in dropped_columns:
            usage = f"dropped: {dropped_columns[name]}"
        records.append((name, type_name, int(values.isna().sum()), usage))
    return pd.DataFrame(records, columns=["Column", "Read as", "Missing", "Use"])


def make_score_table(scores: BootstrapScores) -> pd.DataFrame:
    def format_score(model: str, metric: str) -> str:
        format_value = format_number if metric == "mae" else "{:z.3f}".format
        value, low, high = map(format_value, scores.get_interval(model, metric))
        return f"{value} ({low} to {high})" if low != high else value

    metrics = scores.estimates.index
    models = [MODEL, BOOSTING, CONSTANT]
    cells = [[format_score(model, metric) for model in models] for metric in metrics]
    return pd.DataFrame(cells, [METRIC_LABELS[metric] for metric in metrics], models)


def render_calibration_png(calibration: pd.DataFrame, quantity: str) -> str:
    """Return the calibration plot as a data URL, without opening a window or changing rcParams."""
    with matplotlib.rc_context():
        use_theme()
        ax = Figure(figsize=(4.2, 3.4), layout="constrained").add_subplot()  # legible on a phone
        return encode_data_url(plot_calibration(calibration, quantity, ax))


def plot_calibration(calibration: pd.DataFrame, quantity: str, ax: Axes | None = None) -> Axes:
    ax = ensure_axes(ax, height=3.2)
    means = calibration[["predicted", "observed"]]
    limits = [means.min(axis=None), means.max(axis=None)]
    ax.plot(limits, limits, ":", color=GRAY, label="perfect calibration")
    label = "test rows, with a 95% interval"
    predicted, observed = means.T.to_numpy()
    ax.errorbar(predicted, observed, 2 * calibration["error"], fmt="o", color=BLUE, label=label)
    ax.set(xlabel=wrapped(f"predicted {quantity}", 40), ylabel=wrapped(f"observed {quantity}", 34))
    ax.legend(loc="upper left")
    return disable_mathtext(ax)


def choose_examples(fit: HoldoutFit) -> pd.DataFrame:
    """Return rows with a high, a middle and a low prediction, indexed by those words."""
    rates = fit.predicted / fit.test.exposure_or_ones
    order = np.argsort(-rates, kind="stable")
    # A tenth of the rows would be mostly other classes, if the positive class is rarer than that.
    case_count = int(fit.observed.sum()) if fit.data.is_classification else len(order)
    size = max(MIN_GROUP_SIZE, min(len(order) // 10, case_count))
    start = max(0, (len(order) - size) // 2)
    high, middle, low = order[:size], order[start : start + size], order[-size:]
    if fit.data.options.show_rows:
        examples = fit.X_test.iloc[[rows[len(rows) // 2] for rows in (high, middle, low)]]
    else:
        # A subset's typical row need not have its typical prediction, so try several subsets.
        high_subsets = [order[: max(MIN_GROUP_SIZE, size // divisor)] for divisor in (1, 3, 9)]
        middle_subsets = np.array_split(middle, np.clip(size // MIN_GROUP_SIZE, 1, 9))
        candidates = _make_typical_rows(fit, [*high_subsets, *middle_subsets, low])
        predictions = fit.select_positive(predict_outputs(fit.model, candidates))
        high_count = len(high_subsets)
        middle_index = high_count + np.abs(predictions[high_count:-1] - np.median(rates)).argmin()
        examples = candidates.iloc[[predictions[:high_count].argmax(), middle_index, -1]]
    predictions = fit.select_positive(predict_outputs(fit.model, examples))
    examples = examples.iloc[np.argsort(-predictions, kind="stable")]
    return examples.set_axis(["high", "middle", "low"])


def _make_typical_rows(fit: HoldoutFit, subsets: list[np.ndarray]) -> pd.DataFrame:
    """Return a synthetic row for each subset of test row indices."""
    table = {}
    for column in fit.model.schema_.used:
        distinct, counts = np.unique(fit.train.values[column.name], return_counts=True)
        common = distinct[(counts >= MIN_GROUP_SIZE) & ~np.isnan(distinct)]
        values = fit.test.values[column.name]
        table[column.name] = [_choose_value(column, values[rows], common) for rows in subsets]
    return pd.DataFrame(table)


def _choose_value(column: Column, values: np.ndarray, common_values: np.ndarray) -> Any:
    """Return the modal category, or a number near the median that is common or else round."""
    present = np.sort(values[~np.isnan(values)])
    if len(present) < len(values) / 2:
        return None
    if column.kind == "category":
        counts = np.bincount(present.astype(int), minlength=column.other_code)
        return column.levels[counts[: column.other_code].argmax()]
    low, median, high = (present[int(quantile * len(present))] for quantile in (0.35, 0.5, 0.65))
    value = common_values[np.abs(common_values - median).argmin()] if len(common_values) else np.nan
    if not (low <= value <= high or np.isin(present, common_values).mean() > 0.5):
        value = find_round_threshold(low, high, column.value_type) if low < high else low
        value = value if (present % 1).any() else round(value)
    timezone = "UTC" if column.notation.has_time_zone else None
    return pd.Timestamp(int(value), unit="s", tz=timezone) if column.kind == "date" else value
