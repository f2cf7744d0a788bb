"""Fit the report's XNNRules model and its auxiliary models, and predict their test rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError, InputWarning
from xnn_lib.report.bootstrap import compute_test_metrics
from xnn_lib.report.data_preparation import PreparedData
from xnn_lib.report.holdout import Holdout
from xnn_lib.report.report_options import MIN_GROUP_SIZE
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules.estimators import RulesModel, XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.xnnrules.outliers import find_distant_codes

# A column with such a `DropReason` has private values, which cannot label the groups of --by.
PRIVATE_REASONS = ("IDENTIFIER", "MOSTLY_UNIQUE", "FREE_TEXT", "RARE_LEVELS")
MIN_COUNT_ZERO_FRACTION = 0.05  # of the targets, to treat them as counts


class HoldoutFit:
    """A fitted model and its predictions for the test rows.

    Attributes:
        tested_model: The model of the training rows.
        model: The model to show and save: `tested_model`, or its refit on all rows.
        warning_notes: The distinct `report_text` of each `InputWarning` from fitting those two.
        outputs: (test rows, classes) probabilities, or (test rows,) regression predictions.
        predicted: (test rows,) the positive class's probability, or the regression's prediction.
        observed: (test rows,) whether the row is of the positive class, or its regression target.
        predicted_labels: (test rows,) classes under the chosen threshold. Only for classification.
        is_count_target: Whether the target is counts, or costs that are often zero, which R²
            judges poorly.
        importances: Each column's fraction of all contributions, in descending order.
    """

    def __init__(
        self, data: PreparedData, holdout: Holdout, tested: RulesModel, final: RulesModel
    ) -> None:
        self.data = data
        self.holdout = holdout
        self.tested_model = tested
        self.model = final
        self.warning_notes: list[str] = []
        self.train = _read_rows(tested, data, holdout.groups, holdout.train)
        self.test = _read_rows(tested, data, holdout.groups, holdout.test)
        self.X_test = data.X[holdout.test]
        self.outputs = predict_test_rows(tested, data, holdout)
        self.predicted = self.select_positive(self.outputs)
        self.observed = self.test.y
        self.is_count_target = False
        if data.is_classification:
            self.observed = (data.y[holdout.test] == data.positive_class).to_numpy()
            self.predicted_labels = tested.predict(self.X_test)
        elif tested.scorecard_.link == "log":
            has_zeros = (data.y == 0).mean() > MIN_COUNT_ZERO_FRACTION
            self.is_count_target = bool(data.options.exposure or has_zeros)
        importances = pd.Series(final.scorecard_.importances, dtype=float)
        self.importances = importances / (importances.sum() or 1)

    def select_positive(self, outputs: np.ndarray) -> np.ndarray:
        """Return the positive class's probabilities, or a regression's `outputs` unchanged."""
        if not self.data.is_classification:
            return outputs
        return outputs[:, self.model.classes_.tolist().index(self.data.positive_class)]


def fit_on_holdout(data: PreparedData, holdout: Holdout) -> HoldoutFit:
    """Fit the main model, and record its warnings instead of emitting them."""
    for name in data.options.by:
        if name in data.unusable_columns and data.unusable_columns[name].name in PRIVATE_REASONS:
            raise InputError(f"--by cannot use {name!r} ({data.unusable_columns[name]}).")
    with warnings.catch_warnings(record=True, action="always") as records:
        model = tested_model = fit_model(data, holdout)
        if data.options.refit:
            exposure = data.get_exposure_kwargs(slice(None))
            model = tested_model.refit(data.X, data.y, data.weights, **exposure)
    texts = [item.message.report_text for item in records if isinstance(item.message, InputWarning)]
    fit = HoldoutFit(data, holdout, tested_model, model)
    fit.warning_notes = list(dict.fromkeys(filter(None, texts)))
    return fit


def fit_model(
    data: PreparedData, holdout: Holdout, excluded: Sequence[str] = (), *, is_subset: bool = False
) -> RulesModel:
    """Fit to `holdout.train` without the columns `excluded`.

    `is_subset` marks other rows than those of the main model.
    """
    options = data.options
    rows = holdout.train
    X = data.X[rows].drop(columns=list(excluded))
    y = data.y[rows]
    # The model records which columns were dropped and why, but is not given their values.
    unusable = data.unusable_columns.items()
    dropped = data.dropped_columns
    reasons = {name: reason.name for name, reason in unusable if reason == dropped[name]}
    X = X.reindex(columns=[name for name in data.table if name in X or name in reasons])
    X.attrs = data.table.attrs | {"drop_reasons": reasons}

    model: RulesModel
    sign = 1
    if data.is_classification:
        threshold = options.threshold or None
        model = XNNRulesClassifier(positive=data.positive_class, threshold=threshold)
        # The estimator's directions refer to the last class, and the report's to the positive one.
        sign = 1 if data.positive_class == max(y.unique()) else -1
        y = y.astype("category")
    else:
        model = XNNRulesRegressor(link=options.link or "auto")
        # The main fit accepted a target such as 999, so a fit to fewer rows or columns must too.
        if excluded or is_subset:
            model.set_params(clean_target=not find_distant_codes(data.y.to_numpy(float)).any())
    monotone = {name: sign * direction for name, direction in options.monotone.items()}
    special = dict(options.special)
    for name in excluded:  # a parameter for an absent column is an error
        monotone.pop(name, None)
        special.pop(name, None)
    model.set_params(
        max_rules=options.max_rules,
        max_conditions=options.max_conditions,
        monotone=monotone,
        special=special or None,
        categorical=[name for name in data.categorical_columns if name in X],
        keep=[name for name in options.keep if name in X] or None,
        min_category_rows=MIN_GROUP_SIZE,
        random_state=options.seed,
        device=options.device,
    )
    exposure = data.get_exposure_kwargs(rows)
    return model.fit(X, y, data.weights[rows], groups=holdout.groups[rows], **exposure)


def predict_test_rows(model: RulesModel, data: PreparedData, holdout: Holdout) -> np.ndarray:
    X = data.X[holdout.test]
    if data.is_classification:
        return model.predict_proba(X)
    return model.predict(X, **data.get_exposure_kwargs(holdout.test))


def score_model(fit: HoldoutFit, model: RulesModel, holdout: Holdout) -> float:
    """Return the main metric of `fit` for another model, on `holdout.test`."""
    test = _read_rows(fit.tested_model, fit.data, holdout.groups, holdout.test)
    outputs = predict_test_rows(model, fit.data, holdout)
    return next(iter(compute_test_metrics(test, outputs, fit.is_count_target).values()))


def _read_rows(
    model: RulesModel, data: PreparedData, groups: np.ndarray, mask: np.ndarray
) -> LabeledRows:
    rows = model.read_rows(data.X[mask], data.y[mask], data.weights[mask], groups[mask])
    name = data.options.exposure
    return replace(rows, exposure=data.table[name][mask].to_numpy()) if name else rows
