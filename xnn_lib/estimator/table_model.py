"""The base estimators: input validation, scikit-learn's conventions, and serialization."""

import copy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from xnn_lib.errors import InputError
from xnn_lib.estimator import model_file, parameters, row_expansion
from xnn_lib.estimator.input_warnings import warn_about_dropped_columns, warn_about_permuted_index
from xnn_lib.estimator.model_file import State
from xnn_lib.estimator.row_expansion import RowExpansion, expand_rows
from xnn_lib.rules.link_functions import compute_probabilities, predict_class_indices
from xnn_lib.tables import target_validation
from xnn_lib.tables.columns import Column, DropReason
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema, convert_to_frame

_blas_lock = threading.RLock()  # the thread limit is process-wide, so fits must not overlap


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: on small matrices, more threads stall whenever a core is busy."""
    # Leaving the limit also resets OpenMP's thread count, so torch must apply its default first.
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()
    with _blas_lock, threadpool_limits(1, "blas"):
        yield


@dataclass(kw_only=True, eq=False, repr=False)
class TableModel(BaseEstimator):
    """Base class of all estimators.

    A subclass declares its parameters as dataclass fields, with their `PARAMETER_CONSTRAINTS`. It
    implements `_fit`, and extends `_build_state` and `_restore_state` with its fitted attributes.

    Attributes:
        schema_ (Schema): The type and format of each training column, and why any was dropped.
        target_name_ (str): The name of `y`, or "the target" if it had none.
        seed_ (int): The seed that was drawn from `random_state`.
        n_features_in_ (int): The number of training columns, including dropped ones.
        feature_names_in_ (ndarray): Their names. Defined only after a fit on a DataFrame.
    """

    categorical: Any = None
    keep: Any = None
    random_state: Any = 0
    device: str = "auto"
    verbose: bool = False

    PARAMETER_CONSTRAINTS: ClassVar[parameters.ConstraintTable] = {
        "categorical": parameters.COLUMN_SELECTION | parameters.NONE,
        "keep": parameters.COLUMN_SELECTION | parameters.NONE,
        "random_state": parameters.RANDOM_STATE | parameters.NONE,
        "device": parameters.DEVICE,
        "verbose": parameters.BOOLEAN | parameters.require_integer(0),
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model on a raw table. If this fails, any earlier fit is kept.

        Args:
            X (DataFrame or array): Shape (rows, columns). It may contain text, dates and missing
                values.
            y (array-like): The target, of shape (rows,). Rows are matched by position.
            sample_weight (array-like or None): Non-negative weights, of shape (rows,). Whole
                numbers are counts if the rows form a frequency table; otherwise only their ratios
                matter.
            X_val (DataFrame, array or None): Validation rows. If None, a network holds out some
                rows of `X`. XNNRules uses them only to prune its terms.
            y_val (array-like or None): The target of `X_val`.
            groups (array-like or None): Group labels, of shape (rows,). No group is divided
                between the training rows and the validation rows that the model holds out.

        Returns:
            Self: The fitted model.

        Raises:
            InputError: If a parameter, the table, the target or the weights are invalid.

        Warns:
            InputWarning: If a column is dropped, an index is a permutation of that of `X`, weights
                that resemble counts are used as ratios, or `monotone` removes an effect.
        """
        return self._fit_table(X, y, sample_weight, X_val, y_val, groups)

    def save(self, path: str | PathLike) -> None:
        """Write the model to one file, which `xnn_lib.load` opens.

        Args:
            path (str or PathLike): The file. An existing file is replaced atomically.

        Raises:
            NotFittedError: If the model has not been fitted.
            InputError: If a class label or a parameter has a type that cannot be saved.

        >>> import numpy as np
        >>> import pandas as pd
        >>> from xnn_lib import XNNRulesClassifier, load
        >>> X = pd.DataFrame({"age": np.arange(1000) % 80})
        >>> model = XNNRulesClassifier(max_rules=1).fit(X, X["age"] > 40)
        >>> model.save("older.xnn")
        >>> load("older.xnn").rules_.equals(model.rules_)
        True
        """
        check_is_fitted(self)
        model_file.write_state(Path(path), self._build_state())

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Create the fitted model that `state`, from `model_file.read_state`, describes."""
        model = cls(**state["settings"])
        model._restore_state(state)
        return model

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.has_column_names:
            raise AttributeError("A model that was fitted on an array has no feature names.")
        return np.array(self.schema_.names, dtype=object)

    def get_required_columns(self) -> list[Column]:
        """Return the columns on which a prediction can depend."""
        return self.schema_.used

    def read_rows(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> LabeledRows:
        """Parse a labeled table with the fitted schema, and normalize `weights` to a mean of 1."""
        values = self._parse_table(X)
        labels = target_validation.validate_target(y, len(next(iter(values.values()))))
        weights = target_validation.validate_sample_weight(weights, len(labels))
        groups = None if groups is None else np.asarray(groups)
        encoded_target, n_classes = self._encode_target(labels)
        return LabeledRows(values, encoded_target, weights / weights.mean(), n_classes, groups)

    def _fit_table(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        groups: Any,
        exposure: np.ndarray | None = None,
        exposure_val: np.ndarray | None = None,
    ) -> Self:
        """Fit a copy, and adopt its attributes only on success. This is the body of every `fit`."""
        model, train = self._prepare_fit(X, y, sample_weight, groups, exposure)
        validation = model._read_validation(X_val, y_val, exposure_val)
        with limit_blas_threads():
            model._fit(train, validation)
        self.__dict__ = model.__dict__
        return self

    def _fit(self, train: LabeledRows, validation: LabeledRows | None) -> None:
        raise NotImplementedError

    def _build_state(self) -> State:
        """Return the data that rebuilds the model. The keys are the documented file format."""
        # A user's subclass is saved as the library class that it extends.
        classes = type(self).__mro__
        saved_class = next(cls for cls in classes if cls.__module__.startswith("xnn_lib."))
        return {
            "class": saved_class.__name__,
            "settings": {name: getattr(self, name) for name in saved_class().get_params()},
            "schema": model_file.serialize_schema(self.schema_, self.get_required_columns()),
            "target_name": self.target_name_,
            "seed": self.seed_,
        }

    def _restore_state(self, state: State) -> None:
        self.schema_ = model_file.deserialize_schema(state["schema"])
        self.target_name_: str = state["target_name"]
        self.seed_: int = state["seed"]

    def _prepare_fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> tuple[Self, LabeledRows]:
        """Return an untrained copy that has its schema, classes and seed, and the training rows."""
        parameters.check_parameters(self)
        frame = convert_to_frame(X)
        labels = target_validation.validate_target(y, len(frame))
        weights = target_validation.validate_sample_weight(sample_weight, len(frame))
        if groups is not None and np.shape(groups) != (len(frame),):
            raise InputError(f"groups must have shape ({len(frame)},); got {np.shape(groups)}.")
        warn_about_permuted_index(X, y=y, sample_weight=sample_weight, groups=groups)

        model = copy.copy(self)
        model.__dict__ = {key: value for key, value in vars(self).items() if not key.endswith("_")}
        target_name = getattr(y, "name", None)
        model.target_name_ = "the target" if target_name is None else str(target_name)
        model.schema_, (indices, row_weights, are_counts) = self._learn_weighted_schema(
            frame, hasattr(X, "columns"), labels, weights, exposure
        )
        # A class whose rows all have weight zero is still a class.
        model._fit_target_encoding(labels.iloc[np.r_[indices, np.flatnonzero(weights == 0)]])
        if are_counts or len(indices) < len(frame):
            frame = frame.iloc[indices]
            labels = labels.iloc[indices]
            groups = None if groups is None else np.asarray(groups)[indices]
            exposure = None if exposure is None else exposure[indices]
        warn_about_dropped_columns(model.schema_, frame.attrs.get("drop_reasons", ()))
        generator = self.random_state
        if not isinstance(generator, np.random.RandomState):
            generator = np.random.RandomState(generator)
        model.seed_ = int(generator.randint(2**31 - 1))
        rows = model.read_rows(frame, labels, row_weights, groups)
        counts = row_weights if are_counts else None
        return model, replace(rows, exposure=exposure, observation_counts=counts)

    def _learn_weighted_schema(
        self, frame: pd.DataFrame, has_names: bool, y: pd.Series, weights: np.ndarray, exposure: Any
    ) -> tuple[Schema, RowExpansion]:
        """Return the schema and the rows to fit on, each of which depends on the other.

        The rows may form a frequency table only after the schema has dropped an identifier.
        """
        expansion = expand_rows(frame, y, weights, exposure)
        is_unchanged = weights.all() and not expansion.are_counts
        training_frame = frame if is_unchanged else frame.iloc[expansion.indices]
        schema = self._learn_schema(training_frame, has_names)
        if expansion.are_counts or weights.max() <= 1:
            return schema, expansion
        row_number_columns = (
            row_expansion.find_row_number_columns(frame) if self.keep is None else []
        )
        drop_reasons = dict.fromkeys(row_number_columns, DropReason.ROW_NUMBER)
        drop_reasons |= {column.name: column.reason for column in schema.columns if column.reason}
        features = frame.loc[:, [name not in drop_reasons for name in schema.names]]
        expansion = expand_rows(features, y, weights, exposure)
        if not expansion.are_counts:
            row_expansion.warn_about_possible_counts(features, y, weights)
            return schema, expansion
        # Once its values repeat, an identifier would look like a feature that fixes the target.
        expanded = frame.iloc[expansion.indices]
        expanded.attrs["drop_reasons"] = {
            name: reason.name for name, reason in drop_reasons.items()
        }
        return self._learn_schema(expanded, has_names), expansion

    def _read_refit_rows(
        self, X: Any, y: Any, sample_weight: Any, exposure: np.ndarray | None
    ) -> LabeledRows:
        """Read rows with the fitted schema, and apply `sample_weight` as `fit` does."""
        parameters.check_parameters(self)
        rows = replace(self.read_rows(X, y, sample_weight), exposure=exposure)
        warn_about_permuted_index(X, y=y, sample_weight=sample_weight)
        frame = convert_to_frame(X)
        is_matched_by_name = self.schema_.has_column_names and hasattr(X, "columns")
        names = map(str, frame.columns) if is_matched_by_name else self.schema_.names
        frame = frame.loc[:, [name in rows.values for name in names]]
        weights = target_validation.validate_sample_weight(sample_weight, len(rows))
        indices, weights, are_counts = expand_rows(frame, pd.Series(rows.y), weights, exposure)
        if not are_counts:
            row_expansion.warn_about_possible_counts(frame.iloc[indices], rows.y[indices], weights)
        counts = weights if are_counts else None
        return replace(rows[indices], weights=weights / weights.mean(), observation_counts=counts)

    def _learn_schema(self, frame: pd.DataFrame, has_names: bool) -> Schema:
        return Schema.learn(frame, has_names, self.categorical, keep=self.keep)

    def _fit_target_encoding(self, labels: pd.Series) -> None:
        """Store what `_encode_target` needs. A regressor needs nothing."""

    def _encode_target(self, labels: pd.Series) -> tuple[np.ndarray, int]:
        """Return the target as numbers, and the number of classes, which is 0 for regression."""
        return target_validation.convert_regression_target(labels), 0

    def _read_validation(
        self, X_val: Any, y_val: Any, exposure: np.ndarray | None = None
    ) -> LabeledRows | None:
        if (X_val is None) != (y_val is None):
            received = "y_val" if X_val is None else "X_val"
            raise InputError(f"Pass both X_val and y_val, or neither; got only {received}.")
        warn_about_permuted_index(X_val, "X_val", y_val=y_val)
        return None if X_val is None else replace(self.read_rows(X_val, y_val), exposure=exposure)

    def _parse_table(self, X: Any) -> dict[str, np.ndarray]:
        """Parse `X` with the fitted schema into a float64 array for each column that it uses."""
        check_is_fitted(self)
        return self.schema_.parse_table(X, model_name=type(self).__name__)

    @property
    def _output_labels(self) -> list:
        """The label of each column of scores: a class, or the name of a regression target."""
        return [self.target_name_]

    @property
    def _reference_class(self) -> Any:
        """In binary classification, the class against which log-odds are taken; otherwise None."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class TableClassifier(ClassifierMixin, TableModel):
    """Base class of all classifiers. A subclass also implements `_compute_scores`.

    Attributes:
        classes_ (ndarray): The class labels, of shape (classes,).
    """

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores from which the probabilities are derived.

        Args:
            X (DataFrame or array): Rows with the columns of the training table.

        Returns:
            ndarray: With two classes, the log-odds of `classes_[1]`, of shape (rows,). With more,
            the logits, of shape (rows, classes).

        Raises:
            InputError: If `X` lacks a required column, or has a value that cannot be parsed.
        """
        scores = self._compute_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Args:
            X (DataFrame or array): Rows with the columns of the training table.

        Returns:
            ndarray: Probabilities of shape (rows, classes), in the order of `classes_`.

        Raises:
            InputError: If `X` lacks a required column, or has a value that cannot be parsed.
        """
        return compute_probabilities(self._compute_scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row.

        Args:
            X (DataFrame or array): Rows with the columns of the training table.

        Returns:
            ndarray: Labels from `classes_`, of shape (rows,).

        Raises:
            InputError: If `X` lacks a required column, or has a value that cannot be parsed.
        """
        class_indices = predict_class_indices(self._compute_scores(X))
        return self.classes_[class_indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        warn_about_permuted_index(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _compute_scores(self, X: Any) -> np.ndarray:
        """Return log-odds of shape (rows, 1) for two classes, or else (rows, classes) logits."""
        raise NotImplementedError

    def _build_state(self) -> State:
        return super()._build_state() | {"classes": self.classes_}

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.classes_: np.ndarray = state["classes"]

    def _fit_target_encoding(self, labels: pd.Series) -> None:
        self.classes_ = target_validation.infer_classes(labels)

    def _encode_target(self, labels: pd.Series) -> tuple[np.ndarray, int]:
        return target_validation.encode_labels(labels, self.classes_), len(self.classes_)

    @property
    def _output_labels(self) -> list:
        return self.classes_.tolist()[1:] if len(self.classes_) == 2 else self.classes_.tolist()

    @property
    def _reference_class(self) -> Any:
        return self.classes_.tolist()[0] if len(self.classes_) == 2 else None
