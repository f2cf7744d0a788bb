"""XNNRules as scikit-learn estimators. Only fitting imports numba or torch."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.estimator import parameters
from xnn_lib.estimator.docstrings import compose_docstring
from xnn_lib.estimator.input_warnings import warn_about_permuted_index
from xnn_lib.estimator.model_file import State
from xnn_lib.estimator.parameters import BOOLEAN, NONE, Constraint, ConstraintTable, require_integer
from xnn_lib.estimator.table_model import TableClassifier, TableModel, limit_blas_threads
from xnn_lib.explanations.by_column import RulesExplanation
from xnn_lib.explanations.rendering.model_view import ModelView
from xnn_lib.rules.scorecard import Scorecard, impute_missing_values
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema, convert_to_frame
from xnn_lib.xnnrules import model_display, scorecard_fitting, serialization
from xnn_lib.xnnrules.constraints import add_special_codes, read_constraints
from xnn_lib.xnnrules.export import python_module, sql_query
from xnn_lib.xnnrules.export.target_description import TargetDescription
from xnn_lib.xnnrules.exposure import (
    get_exposure_name,
    read_exposure,
    read_required_exposure,
    reject_unexpected_exposure,
)
from xnn_lib.xnnrules.monotone_check import warn_about_removed_effects
from xnn_lib.xnnrules.outliers import handle_outliers, reject_ambiguous_targets
from xnn_lib.xnnrules.prediction_intervals import ErrorQuantiles
from xnn_lib.xnnrules.search.newton_solver import fit_rule_weights
from xnn_lib.xnnrules.search.training_data import TrainingData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PREDICT_BATCH_ROWS = 125_000  # parsed at a time, so that their memory is reused
DEFAULT_BUDGETS = (1, 2, 5, 10, 20, 50, 100)


@compose_docstring()
@dataclass(kw_only=True, eq=False, repr=False)
class RulesModel(TableModel):
    """Base class of the XNNRules estimators: score = baseline + Σ weight · term.

    A term is a product of conditions and slopes. Most terms have one column, and those of a column
    add up to its effect. A few joint terms have several. The terms are distilled from a teacher
    network, which is then discarded.

    Args:
        max_rules (int): The maximum number of terms; with more than two classes, for each class.
        max_conditions (int): The maximum number of conditions and slopes in one term.
        slopes (bool): Whether terms may have slopes. If False, they have only conditions.
        monotone (dict or None): {column: 1} guarantees that increasing the column never decreases
            the score, and -1 that it never increases it. With two classes, the score is that of
            `classes_[1]`.
        special (dict or None): {column: [-7, -9]} declares codes that are not quantities. Each
            can have its own weight, and is excluded from the column's order.
        min_support (int or None): The minimum number of training rows to which a term applies.
            None means 10, or fewer in a table of under 100 rows.
        teacher (bool): Whether to distill a network. If False, terms are fitted to the labels.
        min_category_rows (int or None): A category with fewer rows is never named in a rule. None
            means 10, or fewer with under 1,000 rows.
        {common_args}

    Attributes:
        rules_ (DataFrame): A row for each term, with its `rule` text, `output`, `weight`,
            `n_conditions`, `support` (the number of training rows in which it is above 0) and
            `outcome` (their rate of that class, or their mean target, using `sample_weight`).
            Each access returns a copy.
        baseline_ (Series): By output, the score of a row in which every term is 0.
        mean_score_ (ndarray): The mean score of the training rows, of shape (outputs,).
        schema_ (Schema): How each column was read; see `schema_.to_frame()`.
        n_features_in_ (int): The number of training columns, including dropped ones.
        feature_names_in_ (ndarray): Their names. Defined only after a fit on a DataFrame.
    """

    max_rules: int = 50
    max_conditions: int = 3
    slopes: bool = True
    monotone: Mapping[Any, int] | None = None
    special: Mapping[Any, Sequence[float]] | None = None
    min_support: int | None = None
    teacher: bool = True
    min_category_rows: int | None = None

    PARAMETER_CONSTRAINTS: ClassVar[ConstraintTable] = {
        "max_rules": require_integer(1),
        "max_conditions": require_integer(1),
        "slopes": BOOLEAN,
        "monotone": parameters.require_type("a dictionary of {column: direction}", Mapping) | NONE,
        "special": parameters.require_type("a dictionary of {column: codes}", Mapping) | NONE,
        "min_support": require_integer(1) | NONE,
        "teacher": BOOLEAN,
        "min_category_rows": require_integer(1) | NONE,
    }

    @property
    def rules_(self) -> pd.DataFrame:
        return self._rule_table_.copy()

    @property
    def baseline_(self) -> pd.Series:
        return pd.Series(self.scorecard_.intercepts.copy(), self._output_labels, name="baseline")

    @property
    def mean_score_(self) -> np.ndarray:
        return self.scorecard_.mean_scores.copy()

    def effects(self) -> pd.DataFrame:
        """Tabulate each column's main effect, relative to the typical row. Joint terms are omitted.

        Returns:
            DataFrame: A row for each `column`, `output` and `piece`. Within a piece, the effect is
            linear from `start` to `end`. A numeric piece is `low` < value <= `high`.

        >>> import numpy as np
        >>> import pandas as pd
        >>> from xnn_lib import XNNRulesRegressor
        >>> X = pd.DataFrame({"age": np.arange(1000) % 80})
        >>> model = XNNRulesRegressor().fit(X, X["age"].clip(20, 60))
        >>> model.effects()["piece"].tolist()
        ['up to 20', '20 to 60', 'over 60']
        """
        return self.build_view(should_use_positive=False).to_frame()

    def plot_effects(self) -> np.ndarray:
        """Plot each column's main effect, all on one scale.

        Returns:
            ndarray: A matplotlib `Axes` for each column that has a main effect.
        """
        from xnn_lib.explanations.plots import plot_main_effects

        return plot_main_effects(self.build_view())

    def to_html(self) -> str:
        """Render the whole model, column by column, as a notebook displays it.

        Returns:
            str: An HTML fragment.
        """
        return self.build_view().to_html()

    def build_view(self, should_use_positive: bool = True) -> ModelView:
        """Arrange the model for display; by default, with the scores of the `positive` class."""
        check_is_fitted(self)
        positive = getattr(self, "positive", None) if should_use_positive else None
        is_negated = self._reference_class is not None and positive == self._reference_class
        return model_display.build_view(self, self._output_labels, is_negated)

    def explain(self, X: Any) -> RulesExplanation:
        """Split each row's score into contributions, both by column and by term.

        Args:
            X (DataFrame or array): Shape (rows, columns).

        Returns:
            RulesExplanation: The contributions, which add up to the scores exactly.

        Raises:
            InputError: If `X` lacks a training column, or a value cannot be parsed.
        """
        check_is_fitted(self)
        return model_display.explain_rows(self, X, self._output_labels, self._reference_class)

    def to_sql(
        self,
        table: str,
        keep: Sequence[str] | str = (),
        *,
        exposure: str | None = None,
        predictions: bool = False,
    ) -> str:
        """Export the model as one query for SQLite, DuckDB or PostgreSQL.

        Args:
            table (str): The name of the table to score.
            keep (str or list of str): Columns to copy into the result.
            exposure (str or None): The column by which to multiply a regression's score.
            predictions (bool): Whether to add `prediction` and each `probability_<class>`.

        Returns:
            str: A query whose `score` is `decision_function`, or `predict` for a regression. With
            more than two classes, it has a `score_<class>` for each instead.

        Raises:
            InputError: If `exposure` is passed to a model that was fitted without one, or a
                database could not distinguish two of the names.

        >>> import numpy as np
        >>> import pandas as pd
        >>> from xnn_lib import XNNRulesClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> import sqlite3
        >>> X, y = load_dataset("adult")
        >>> model = XNNRulesClassifier(max_rules=5).fit(X[:3000], y[:3000])
        >>> database = sqlite3.connect(":memory:")
        >>> _ = X.to_sql("people", database)
        >>> scores = pd.read_sql(model.to_sql("people"), database)["score"]
        >>> np.allclose(scores, model.decision_function(X))
        True
        >>> database.close()
        """
        scorecard = self._get_scorecard()
        reject_unexpected_exposure(exposure, self.exposure_name_)
        keep = [keep] if isinstance(keep, str) else keep
        target = self._describe_target()
        return sql_query.generate_query(scorecard, target, table, keep, exposure, predictions)

    def to_python(self) -> str:
        """Export the model as a Python module that needs only the standard library.

        Returns:
            str: The source. Its functions `score`, `predict` and, for a classifier,
            `probabilities` each take one row as a dictionary.

        >>> import numpy as np
        >>> import pandas as pd
        >>> from xnn_lib import XNNRulesClassifier
        >>> X = pd.DataFrame({"age": np.arange(1000) % 80})
        >>> model = XNNRulesClassifier(max_rules=1).fit(X, X["age"] > 50)
        >>> namespace = {}
        >>> exec(model.to_python(), namespace)
        >>> namespace["predict"]({"age": "63"})
        True
        """
        return python_module.generate_module(self._get_scorecard(), self._describe_target())

    def without(
        self, rules: Any, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None
    ) -> Self:
        """Remove some terms from a copy of the model, and refit the other weights.

        Args:
            rules (str, int or list): The terms to remove, by text or by index in `rules_`.
            X (DataFrame or array): The rows to refit on, of shape (rows, columns).
            y (array-like): Their target, of shape (rows,).
            sample_weight (array-like or None): As in `fit`.
            exposure (array-like or None): As in `fit`. Required if the model was fitted with one.

        Returns:
            Self: The refitted copy.

        Raises:
            InputError: If the model has no such rule, or the data are invalid.
        """
        scorecard = self._get_scorecard()
        kept_rules = scorecard_fitting.exclude_rules(scorecard, list(self.rules_["rule"]), rules)
        rows = self._read_refit_rows(X, y, sample_weight, read_required_exposure(self, exposure, X))
        imputed = scorecard.imputed_values
        rows = self._clean_target(replace(rows, values=impute_missing_values(rows.values, imputed)))
        with limit_blas_threads():
            data = self._build_training_data(rows, is_refit=True)
            fit = fit_rule_weights(kept_rules, data)
        scorecard = scorecard_fitting.build_scorecard(kept_rules, fit, imputed, is_refit=True)
        refitted = copy.copy(self)
        refitted._set_scorecard(scorecard, data)
        refitted.exposure_name_ = get_exposure_name(exposure, self.exposure_name_)
        return refitted

    def refit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Fit new weights for the same terms, in a copy of the model.

        Args:
            X (DataFrame or array): The rows to refit on, of shape (rows, columns).
            y (array-like): Their target, of shape (rows,).
            sample_weight (array-like or None): As in `fit`.
            exposure (array-like or None): As in `fit`. Required if the model was fitted with one.

        Returns:
            Self: The refitted copy.

        Raises:
            InputError: If the data are invalid.
        """
        return self.without([], X, y, sample_weight, exposure=exposure)

    def score_by_budget(
        self,
        X: Any,
        y: Any,
        budgets: Sequence[int] = DEFAULT_BUDGETS,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """Compute validation metrics for several values of `max_rules`. The model is unchanged.

        Args:
            X (DataFrame or array): Shape (rows, columns). A seventh of the rows, or about 20,000
                of a large table, are used for validation.
            y (array-like): The target, of shape (rows,).
            budgets (list of int): The values of `max_rules`.
            sample_weight (array-like or None): As in `fit`.
            exposure (array-like or None): As in `fit`. Required if the model was fitted with one.

        Returns:
            DataFrame: A row for each budget, with its `max_rules`, the number of `rules` selected,
            and the metrics: `r2` and `mae` for a regression, or else `auc` (with two classes),
            `accuracy`, `macro_f1` and `log_loss`.

        Raises:
            InputError: If a parameter or the data are invalid.
        """
        exposures = read_required_exposure(self, exposure, X)
        model, rows = self._prepare_fit(X, y, sample_weight, exposure=exposures)
        train, validation = model._clean_target(rows).split_validation(model.seed_)
        with limit_blas_threads():
            data = model._build_training_data(train)
            return scorecard_fitting.evaluate_budgets(budgets, data, validation, model.verbose)

    def plot_budget(
        self,
        X: Any,
        y: Any,
        budgets: Sequence[int] = DEFAULT_BUDGETS,
        ax: "Axes | None" = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> "Axes":
        """Plot the first metric of `score_by_budget` against the number of rules.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            y (array-like): The target, of shape (rows,).
            budgets (list of int): The values of `max_rules`.
            ax (Axes or None): The axes to draw on. By default, those of a new figure.
            sample_weight (array-like or None): As in `fit`.
            exposure (array-like or None): As in `fit`. Required if the model was fitted with one.

        Returns:
            Axes: The axes of the plot.

        Raises:
            InputError: If a parameter or the data are invalid.
        """
        from xnn_lib.explanations.plots import plot_budget_curve

        curve = self.score_by_budget(X, y, budgets, sample_weight=sample_weight, exposure=exposure)
        return plot_budget_curve(curve, ax)

    def get_required_columns(self) -> list[Column]:
        rule_columns = self._get_scorecard().columns
        return [column for column in self.schema_.used if column.name in rule_columns]

    # Fitting

    def _learn_schema(self, frame: pd.DataFrame, has_names: bool) -> Schema:
        schema = Schema.learn(frame, has_names, self.categorical, self.min_category_rows, self.keep)
        return add_special_codes(schema, self.special, frame)

    def _fit(self, train: LabeledRows, validation: LabeledRows | None) -> None:
        data = self._build_training_data(self._clean_target(train))
        self._set_scorecard(scorecard_fitting.fit_scorecard(data, validation, self.verbose), data)
        self.exposure_name_: str | None = None

    def _clean_target(self, rows: LabeledRows) -> LabeledRows:
        """Handle placeholders and outliers in the target. Class labels have none."""
        return rows

    def _build_training_data(self, rows: LabeledRows, is_refit: bool = False) -> TrainingData:
        """Add any teacher targets. A refit keeps the scorecard's link and columns."""
        constraints = read_constraints(self, rows)
        link = self.scorecard_.link if is_refit else getattr(self, "link", "logit")
        columns = self.get_required_columns() if is_refit else self.schema_.used
        data = TrainingData.from_labels(columns, rows, link, constraints, self.seed_)
        if self.teacher and columns:
            return data.add_teacher_targets(self._train_teacher(data))
        return data

    def _train_teacher(self, data: TrainingData) -> Any:
        """Return a trained teacher. An ablation study overrides this method."""
        from xnn_lib.xnnrules.teacher import train_teacher  # imports torch

        return train_teacher(data, self.device, self.verbose)

    def _set_scorecard(self, scorecard: Scorecard, data: TrainingData) -> None:
        """Set the fitted attributes from a scorecard and its data, and check `monotone`."""
        rows = data.source_rows
        self.scorecard_: Scorecard = scorecard
        self._rule_table_ = model_display.build_rule_table(scorecard, rows, self._output_labels)
        self.n_rows_ = int(rows.count_observations(np.ones(len(rows), bool)))
        if monotone := data.constraints.monotone:
            label = self._output_labels[0]
            warn_about_removed_effects(scorecard, rows, self.schema_, monotone, label)

    # Prediction

    def _get_scorecard(self) -> Scorecard:
        check_is_fitted(self)
        return self.scorecard_

    def _compute_scores(self, X: Any) -> np.ndarray:
        scorecard = self._get_scorecard()
        row_count = len(convert_to_frame(X))
        if row_count <= PREDICT_BATCH_ROWS or not isinstance(X, pd.DataFrame):
            values = self.schema_.parse_table(X, scorecard.columns, type(self).__name__)
            return scorecard.compute_scores(values, row_count)
        starts = range(0, row_count, PREDICT_BATCH_ROWS)
        return np.vstack([self._compute_scores(X.iloc[i : i + PREDICT_BATCH_ROWS]) for i in starts])

    # Display, export and serialization

    def _repr_html_(self) -> str:
        return self.to_html() if hasattr(self, "rules_") else f"<pre>{escape(repr(self))}</pre>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _describe_target(self) -> TargetDescription:
        return TargetDescription(
            self.target_name_, exposure_name=self.exposure_name_, column_names=self.schema_.names
        )

    def _build_state(self) -> State:
        return super()._build_state() | {
            "scorecard": serialization.serialize_scorecard(self.scorecard_),
            "rules": self.rules_,
            "n_rows": self.n_rows_,
            "exposure_name": self.exposure_name_,
        }

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.scorecard_ = serialization.deserialize_scorecard(state["scorecard"], self.schema_)
        self._rule_table_ = state["rules"]
        self.n_rows_ = state["n_rows"]
        self.exposure_name_ = state["exposure_name"]


@compose_docstring(RulesModel)
@dataclass(kw_only=True, eq=False, repr=False)
class XNNRulesClassifier(RulesModel, TableClassifier):
    """A classifier that is a short list of weighted rules.

    score = baseline + Σ weight · term. A term, or rule, is a product of conditions and slopes
    (linear ramps from 0 to 1). The terms are distilled from a teacher network.

    Args:
        {base_args}
        positive (label or None): The class of interest, whose scores the model displays.
        threshold (float or None): Predict `positive` where its probability is at least this, and
            elsewhere the most probable other class. It requires `positive`. None predicts the
            most probable class.

    Attributes:
        {base_attributes}
        classes_ (ndarray): The class labels, of shape (classes,).

    >>> from xnn_lib import XNNRulesClassifier
    >>> from xnn_lib.datasets import load_dataset
    >>> X, y = load_dataset("adult")
    >>> model = XNNRulesClassifier(max_rules=5).fit(X[:3000], y[:3000])
    >>> len(model.rules_), bool(model.explain(X).to_frame()["holds"].all())
    (5, True)
    """

    positive: Any = None
    threshold: float | None = None

    PARAMETER_CONSTRAINTS: ClassVar[ConstraintTable] = {
        "positive": Constraint("a class label or None", lambda value: isinstance(value, Hashable)),
        "threshold": parameters.require_number(0, 1, "()") | NONE,
    }

    def with_cutoff(self, positive: Any, threshold: float | None = None) -> Self:
        """Copy the model with another decision threshold. Scores and probabilities do not change.

        Args:
            positive (label or None): The class of interest.
            threshold (float or None): The probability, in (0, 1), from which it is predicted.

        Returns:
            Self: The copy.

        Raises:
            InputError: If `positive` is not in `classes_`, or `threshold` is out of range.

        >>> import numpy as np
        >>> from xnn_lib import XNNRulesClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> X, y = load_dataset("adult")
        >>> model = XNNRulesClassifier(max_rules=5).fit(X[:3000], y[:3000])
        >>> is_flagged = model.with_cutoff(">50K", 0.3).predict(X) == ">50K"
        >>> np.array_equal(is_flagged, model.predict_proba(X)[:, 1] >= 0.3)
        True
        """
        check_is_fitted(self)
        model = copy.copy(self).set_params(positive=positive, threshold=threshold)
        model._validate_cutoff()
        return model

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class, applying `threshold` if it is set.

        Args:
            X (DataFrame or array): Shape (rows, columns).

        Returns:
            ndarray: Labels from `classes_`, of shape (rows,).
        """
        if self.threshold is None:
            return super().predict(X)
        priorities = self.predict_proba(X)  # the positive class is then ranked first or last
        self._validate_cutoff()
        index = self.classes_.tolist().index(self.positive)
        priorities[:, index] = np.where(priorities[:, index] >= self.threshold, np.inf, -np.inf)
        return self.classes_[priorities.argmax(axis=1)]

    def _fit(self, train: LabeledRows, validation: LabeledRows | None) -> None:
        self._validate_cutoff()
        super()._fit(train, validation)

    def _validate_cutoff(self) -> None:
        """Validate `positive` and `threshold`, which `set_params` can change after the fit."""
        for name, constraint in XNNRulesClassifier.PARAMETER_CONSTRAINTS.items():
            constraint.check_value(name, getattr(self, name))
        if self.positive is None and self.threshold is not None:
            raise InputError(
                f"threshold={self.threshold!r} requires positive, the class to which it applies; "
                "got positive=None."
            )
        classes = self.classes_.tolist()
        if self.positive is not None and self.positive not in classes:
            hint = suggest_choice(str(self.positive), map(str, self.classes_))
            if classes == list(range(len(classes))):
                hint += (
                    " VotingClassifier and StackingClassifier renumber the labels from 0: wrap "
                    "the ensemble in FixedThresholdClassifier instead."
                )
            raise InputError(f"Parameter 'positive' must be a class; got {self.positive!r}. {hint}")

    def _describe_target(self) -> TargetDescription:
        self._validate_cutoff()
        target = replace(super()._describe_target(), classes=self.classes_.tolist())
        return replace(target, positive=self.positive, threshold=self.threshold)


@compose_docstring(RulesModel)
@dataclass(kw_only=True, eq=False, repr=False)
class XNNRulesRegressor(RegressorMixin, RulesModel):
    """A regressor that is a short list of weighted rules.

    score = baseline + Σ weight · term. A term, or rule, is a product of conditions and slopes
    (linear ramps from 0 to 1). The terms are distilled from a teacher network.

    A target that is never negative never gets a negative prediction, and one that is always in
    [0, 1] never gets a prediction above 1. The training rows' predictions add up to their targets,
    apart from any placeholder or outlier that an `InputWarning` names.

    Args:
        {base_args}
        link (str): "identity" adds the terms. "log" multiplies them, so that each is a percentage
            and the score is the logarithm of the prediction. "auto" chooses "log" if the target
            is never negative and is skewed to the right, or if there is an exposure.
        clean_target (bool): Whether to check the target for placeholders and outliers. If False,
            no target is dropped, clipped or rejected.

    Attributes:
        {base_attributes}
        link_ (str): The link that was used: "identity" or "log".

    >>> import numpy as np
    >>> import pandas as pd
    >>> from xnn_lib import XNNRulesRegressor
    >>> X = pd.DataFrame({"age": np.arange(1000) % 80})
    >>> model = XNNRulesRegressor(max_rules=1).fit(X, 10.0 * (X["age"] > 50))
    >>> model.rules_["rule"].tolist()
    ['age > 50']
    """

    link: str = "auto"
    clean_target: bool = True

    PARAMETER_CONSTRAINTS: ClassVar[ConstraintTable] = {
        "link": parameters.require_option("auto", "identity", "log"),
        "clean_target": BOOLEAN,
    }

    @property
    def link_(self) -> str:
        return self.scorecard_.link

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        exposure: Any = None,
        exposure_val: Any = None,
    ) -> Self:
        """Fit the model on a raw table. If this fails, any earlier fit is kept.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            y (array-like): The numeric target, of shape (rows,).
            sample_weight (array-like or None): Shape (rows,); see `TableModel.fit`.
            X_val (DataFrame, array or None): Validation rows, on which the terms are pruned.
            y_val (array-like or None): The target of `X_val`.
            groups (array-like or None): Shape (rows,). A group stays in one fold of the teacher.
            exposure (array-like or None): The positive amount, such as years, over which each
                count or cost accumulated, of shape (rows,). The terms then give a rate per unit.
            exposure_val (array-like or None): The exposure of `X_val`.

        Returns:
            Self: The fitted model.

        Raises:
            InputError: If a parameter or the data are invalid, or the target has a value that may
                be a placeholder.

        Warns:
            InputWarning: If a column is dropped, a target is dropped or clipped, or `monotone`
                removes a column's effect.
        """
        if (exposure_val is not None) != (exposure is not None and X_val is not None):
            raise InputError("Pass exposure_val if, and only if, you pass both exposure and X_val.")
        exposures = read_exposure(exposure, X), read_exposure(exposure_val, X_val)
        self._fit_table(X, y, sample_weight, X_val, y_val, groups, *exposures)
        self.exposure_name_ = get_exposure_name(exposure)
        return self

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """Predict each row's target.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            exposure (array-like or None): Shape (rows,). None means one unit for each row.

        Returns:
            ndarray: The predictions, of shape (rows,).

        Raises:
            InputError: If `X` is invalid, or `exposure` is passed to a model fitted without one.
        """
        predictions = self._get_scorecard().invert_link(self._compute_scores(X))
        reject_unexpected_exposure(exposure, self.exposure_name_)
        exposures = read_exposure(exposure, X)
        return predictions if exposures is None else predictions * exposures

    def predict_interval(self, X: Any, level: float = 0.9, *, exposure: Any = None) -> np.ndarray:
        """Compute prediction intervals from the errors of training rows with similar predictions.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            level (float): The approximate fraction of new rows to cover, in (0, 0.99].
            exposure (array-like or None): As in `predict`.

        Returns:
            ndarray: The lower and upper bounds, of shape (rows, 2).

        Raises:
            InputError: If `level` is out of range, or the model was saved by release 0.1.0 and
                has not been refitted.
        """
        predictions = self.predict(X, exposure=exposure)
        if self.error_quantiles_ is None:
            raise InputError("The model was saved without error quantiles. Call refit(X, y) first.")
        return self.error_quantiles_.compute_intervals(predictions, level)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Compute R², the fraction of the target's variance that the predictions explain.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            y (array-like): The true target, of shape (rows,).
            sample_weight (array-like or None): Shape (rows,).
            exposure (array-like or None): Shape (rows,).

        Returns:
            float: R², which is at most 1.

        Raises:
            InputError: If the model was fitted with an exposure, and `exposure` is None.
        """
        predictions = self.predict(X, exposure=read_required_exposure(self, exposure, X))
        warn_about_permuted_index(X, y=y, sample_weight=sample_weight)
        return r2_score(y, predictions, sample_weight=sample_weight)

    def explain(self, X: Any, *, exposure: Any = None) -> RulesExplanation:
        """Split each row's score into contributions, both by column and by term.

        Args:
            X (DataFrame or array): Shape (rows, columns).
            exposure (array-like or None): As in `predict`.

        Returns:
            RulesExplanation: Contributions that add up to the prediction, or with the log link to
            its logarithm. The exposure, a floor at zero and a ceiling at one each have their own.

        Raises:
            InputError: If `X` is invalid, or `exposure` is passed to a model fitted without one.
        """
        explanation = super().explain(X)
        reject_unexpected_exposure(exposure, self.exposure_name_)
        exposures = read_exposure(exposure, X)
        return model_display.add_regression_adjustments(explanation, self.scorecard_, exposures)

    def _read_validation(
        self, X_val: Any, y_val: Any, exposure: np.ndarray | None = None
    ) -> LabeledRows | None:
        validation = super()._read_validation(X_val, y_val, exposure)
        if validation is None or not self.clean_target:
            return validation
        return handle_outliers(validation, self.target_name_)

    def _clean_target(self, rows: LabeledRows) -> LabeledRows:
        if not self.clean_target:
            return rows
        reject_ambiguous_targets(rows, self.target_name_)
        return handle_outliers(rows, self.target_name_)

    def _set_scorecard(self, scorecard: Scorecard, data: TrainingData) -> None:
        super()._set_scorecard(scorecard, data)
        self.error_quantiles_: ErrorQuantiles | None
        self.error_quantiles_ = ErrorQuantiles.from_scorecard(scorecard, data.source_rows)

    def _build_state(self) -> State:
        errors = self.error_quantiles_ and serialization.serialize_errors(self.error_quantiles_)
        return super()._build_state() | {"errors": errors}

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.error_quantiles_ = state["errors"] and serialization.deserialize_errors(
            state["errors"]
        )
