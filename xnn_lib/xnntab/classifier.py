"""XNNTab as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.estimator.docstrings import compose_docstring
from xnn_lib.estimator.model_file import State, deserialize_rule, serialize_rule
from xnn_lib.estimator.network_classifier import NetworkClassifier
from xnn_lib.estimator.parameters import (
    BOOLEAN,
    NONE,
    require_integer,
    require_number,
    require_option,
    require_sequence,
)
from xnn_lib.explanations.explanation import Explanation
from xnn_lib.rules.labelling import measure_label_quality, search_labels
from xnn_lib.rules.rule import Rule, compute_truth_table
from xnn_lib.rules.skope import find_skope_labels
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import convert_to_frame
from xnn_lib.training.devices import select_device
from xnn_lib.training.encoder import SCALINGS, Encoder
from xnn_lib.xnntab.modules import FoldedNetwork, XNNTabArchitecture
from xnn_lib.xnntab.stages import Stages, XNNTabParams

MAX_LABELING_ROWS = 100_000  # Departure: a larger dataset's labels are searched on a sample.
_PAPER_PARAMS = {
    "members": 1,
    "bias": False,
    "averaging": 0,
    "patience": 12,
    "alpha": 1e-3,
    "summed_error": True,  # which gives about as many active features as the paper reports
    "top_k": None,
    "threshold": 0.9,
    "labeller": "skope",
}
PRESETS: dict[str, dict[str, Any]] = {
    "adult": _PAPER_PARAMS
    | {"widths": (97, 30, 7), "dropout": (0.3, 0.35, 0.23), "learning_rate": 4e-3}
    | {"l1": 1e-4, "expansion": 3, "scaling": "standard"},
    # Departure: applied to a batch's mean loss, the paper's λ = 4e-4 leaves a model that always
    # predicts the majority class. It is applied to the summed loss of 256 rows instead.
    "churn": _PAPER_PARAMS
    | {"widths": (63, 24), "dropout": (0.4, 0.3), "learning_rate": 1e-2}
    | {"l1": 4e-4 / 256, "expansion": 2, "scaling": "minmax"},
}


@compose_docstring()
@dataclass(kw_only=True, eq=False, repr=False)
class XNNTabClassifier(XNNTabParams, NetworkClassifier):
    """XNNTab (Elhadri et al. 2025): a network that predicts from a few dictionary features.

    A sparse autoencoder decomposes an MLP's last hidden layer, and the logits are linear in its
    activations::

        h = g(x)                    the MLP's last hidden layer
        c = ReLU(M h + b)           the activations of the dictionary features
        logits = W' c + baseline    where W' = W Mᵀ, and W is the MLP's decision layer

    Each feature is labelled with a rule. The sum is exact, but a label is only a description:
    a feature can be active where its rule is false, and `explain` reports when it is.

    Args:
        strict (bool): Whether a feature may be active only where its rule holds, so that every
            rule in an explanation is true. The network still determines the activation's size.
        widths (sequence of int): The widths of the MLP's hidden layers.
        members (int): The number of such MLPs, which are trained as an ensemble and averaged.
        dropout (float or sequence of float): One rate, or one for each hidden layer.
        bias (bool): Whether the decision layer has an intercept.
        scaling (str): How numeric columns are encoded: "standard", "minmax", "piecewise" (linear
            between knots), or "mixed" (piecewise except for approximately normal columns).
        l1 (float or str): λ, the L1 penalty on the MLP's weights. "auto" chooses it from the
            number of rows, and applies it to the first layer only.
        learning_rate (float): Adam's learning rate.
        batch_size (int): Rows in a batch. With `top_k`, the stages after the MLP use twice as many.
        max_epochs (int): The limit for each stage. An epoch is at most 400 batches. With `top_k`,
            later stages have at most 30 epochs, of at most 40 batches.
        patience (int): Epochs without a lower validation loss before a stage stops.
        averaging (float): The span, in updates, of the weights' exponential moving average, or 0.
        expansion (int): The paper's R: the dictionary has R × members × widths[-1] features.
        alpha (float): α, the L1 penalty on the activations.
        summed_error (bool): Whether the squared reconstruction error is summed over the hidden
            units, as in Huben et al. The mean, which is smaller, lets α deactivate more features.
        top_k (int or None): The maximum number of active features in a row; None for no limit.
        threshold (float): A label describes the training rows whose activation exceeds this t.
        labeller (str or None): "search", "skope" (as in the paper), or None for no labels.
        min_precision (float): With "skope", the minimum precision of a label.
        {common_args}

    Attributes:
        rules_ (pandas.DataFrame): A row for each feature. `support` counts the training rows above
            the threshold, `covered` those of them that the rule selects, and `coverage` is their
            ratio. `precision`, `recall` and `f1` are measured on the validation rows. These four
            rates use `sample_weight`. Each access returns a copy.
        labels_ (list): Each feature's rule, or None if it has none.
        decision_weights_ (pandas.DataFrame): W', of shape (features, classes).
        history_ (pandas.DataFrame): The training and validation loss of each stage and epoch.
        {common_attributes}

    Examples:
        >>> from xnn_lib import XNNTabClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> X, y = load_dataset("adult")
        >>> model = XNNTabClassifier().fit(X[:2000], y[:2000])
        >>> terms = model.explain(X.tail(100)).to_frame()
        >>> bool(terms["holds"].all())  # some features are active where their labels are false
        False
    """

    threshold: float = 0.0  # Departure: the paper's t is 0.9.
    labeller: str | None = "search"
    min_precision: float = 1.0
    strict: bool = False

    PARAMETER_CONSTRAINTS = {
        "widths": require_sequence(require_integer(1)),
        "members": require_integer(1),
        "dropout": require_number(0, 1, "[)") | require_sequence(require_number(0, 1, "[)")),
        "bias": BOOLEAN,
        "scaling": require_option(*SCALINGS),
        "l1": require_number(0) | require_option("auto"),
        "learning_rate": require_number(0),
        "batch_size": require_integer(1),
        "max_epochs": require_integer(1),
        "patience": require_integer(1),
        "averaging": require_number(0),
        "expansion": require_integer(1),
        "alpha": require_number(0),
        "summed_error": BOOLEAN,
        "top_k": require_integer(1) | NONE,
        "threshold": require_number(0),
        "labeller": require_option("search", "skope") | NONE,
        "min_precision": require_number(0, 1),
        "strict": BOOLEAN,
    }

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> Self:
        """Create an estimator with the paper's hyperparameters for one of its datasets.

        Args:
            name (str): "adult" or "churn".
            **changes: Constructor parameters that override the preset's.

        Returns:
            XNNTabClassifier: An unfitted estimator.

        Raises:
            InputError: If `name` is not a preset.

        Examples:
            >>> from xnn_lib import XNNTabClassifier
            >>> XNNTabClassifier.from_preset("adult", max_epochs=10).widths
            (97, 30, 7)
        """
        if name not in PRESETS:
            raise InputError(f"There is no preset named {name!r}. {suggest_choice(name, PRESETS)}")
        params = PRESETS[name] | changes
        if "dropout" not in changes:  # one rate for each layer, even if `widths` has changed
            dropout_rates = np.resize(params["dropout"], np.size(params["widths"]))
            params["dropout"] = tuple(dropout_rates.tolist())
        return cls(**params)

    def stages(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Stages:
        """Prepare the training that `fit` would do, to be run one stage at a time.

        The estimator itself is not modified.

        Args:
            X (DataFrame or array-like): The training rows, of shape (rows, columns).
            y (array-like): Their class labels, of shape (rows,).
            X_val (DataFrame, array-like or None): The validation rows. None splits them from `X`.
            y_val (array-like or None): Their class labels.

        Returns:
            Stages: With no stage run yet.

        Raises:
            InputError: If a parameter or the data is invalid.
        """
        model, train = self._prepare_fit(X, y)
        return model._create_stages(train, model._read_validation(X_val, y_val))

    def hidden(self, X: Any) -> np.ndarray:
        """Return the MLP's last hidden layer h, which the dictionary decomposes.

        Args:
            X (DataFrame or array-like): Rows, of shape (rows, columns).

        Returns:
            numpy.ndarray: Of shape (rows, members × widths[-1]).
        """
        return self._run_network("compute_hidden", self._parse_table(X))

    def activations(self, X: Any) -> np.ndarray:
        """Return the activations c of the dictionary features.

        Args:
            X (DataFrame or array-like): Rows, of shape (rows, columns).

        Returns:
            numpy.ndarray: Of shape (rows, features). At most `top_k` in a row are above zero.
        """
        return self._run_network("compute_activations", self._parse_table(X))

    def explain(self, X: Any) -> Explanation:
        """Decompose each row's score into the contributions of its active features.

        Args:
            X (DataFrame or array-like): The rows to explain, of shape (rows, columns).

        Returns:
            Explanation: Each feature's activation and weight, and whether its label holds.

        Raises:
            InputError: If `X` lacks a column that the model uses, or a value cannot be parsed.
        """
        values = self._parse_table(X)
        weights = self.network_.weights.numpy().T  # (features, classes)
        baseline = self.network_.baseline.numpy()  # (classes,)
        if len(baseline) == 2:  # two classes have one output: the difference of their logits
            weights = np.diff(weights)
            baseline = np.diff(baseline)
        return Explanation(
            convert_to_frame(X).index,
            self._output_labels,
            self.rules_["rule"].tolist(),
            self._run_network("compute_activations", values),
            compute_truth_table(self.labels_, values),
            weights,
            baseline,
            self._reference_class,
            unlabeled_terms=tuple(j for j, rule in enumerate(self.labels_) if not rule),
        )

    @property
    def rules_(self) -> pd.DataFrame:
        return self._rule_table_.copy()

    @property
    def decision_weights_(self) -> pd.DataFrame:
        """W' as the paper shows it: a DataFrame of shape (features, classes)."""
        weights = self.network_.weights.numpy().T
        return pd.DataFrame(weights, self.rules_.index, self.classes_, copy=True)

    def _encode_inputs(self, values: dict[str, np.ndarray]) -> list[torch.Tensor]:
        inputs = super()._encode_inputs(values)
        if self.network_.architecture.strict:
            inputs.append(torch.from_numpy(compute_truth_table(self.labels_, values)))  # the gate
        return inputs

    def _create_stages(self, train: LabeledRows, validation: LabeledRows | None) -> Stages:
        if np.size(self.dropout) not in (1, len(self.widths)):
            raise InputError(
                "Parameter 'dropout' must be one rate, or one for each layer in "
                f"widths={self.widths!r}; got {self.dropout!r}."
            )
        if self.strict and self.labeller is None:
            raise InputError(
                "Parameter 'labeller' must be 'search' or 'skope' with strict=True; got None."
            )
        if validation is None:
            train, validation = train.split_validation(self.seed_)
        device = select_device(self.device)
        return Stages(self, self.schema_, train, validation, device, self.seed_, self.verbose)

    def _fit(self, train: LabeledRows, validation: LabeledRows | None) -> None:
        stages = self._create_stages(train, validation)
        stages.train_mlp()
        stages.train_dictionary()
        stages.tune_decision()
        self.network_ = stages.fold()
        self.labels_ = self._find_labels(stages.train)
        if self.strict:
            self.network_ = stages.train_gated_dictionary(self.labels_)
        history = pd.concat(stages.history, names=["stage", None])
        self.history_ = history.reset_index("stage").reset_index(drop=True)
        self._rule_table_ = self._evaluate_labels(stages.train, stages.validation)

    def _find_active_features(self, rows: LabeledRows) -> np.ndarray:
        """Return (rows, features): whether each activation exceeds `threshold`."""
        return self._run_network("compute_activations", rows.values) > self.threshold

    def _find_labels(self, train: LabeledRows) -> list[Rule | None]:
        if self.labeller is None:
            return [None] * self.network_.architecture.n_features
        permutation = np.random.default_rng(self.seed_).permutation(len(train))
        sample = train[permutation[:MAX_LABELING_ROWS]]
        columns = self.schema_.used
        is_active = self._find_active_features(sample)
        if self.labeller == "search":
            return search_labels(columns, sample.values, is_active)
        return find_skope_labels(columns, sample.values, is_active, self.seed_, self.min_precision)

    def _evaluate_labels(self, train: LabeledRows, validation: LabeledRows) -> pd.DataFrame:
        """Return the table `rules_`."""
        is_active = self._find_active_features(train)
        rule_holds = compute_truth_table(self.labels_, train.values)  # (rows, features)
        metrics = {
            "rule": [str(rule or f"feature {j} (no rule)") for j, rule in enumerate(self.labels_)],
            "n_conditions": [len(rule or ()) for rule in self.labels_],
            "support": train.count_observations(is_active),
            "covered": train.count_observations(rule_holds & is_active),
            "coverage": measure_label_quality(rule_holds, is_active, train.weights)["recall"],
        }
        is_active_val = self._find_active_features(validation)
        rule_holds_val = compute_truth_table(self.labels_, validation.values)
        metrics_val = measure_label_quality(rule_holds_val, is_active_val, validation.weights)
        return pd.DataFrame(metrics).join(metrics_val).rename_axis("feature")

    def _build_state(self) -> State:
        labels = [rule and serialize_rule(rule) for rule in self.labels_]
        return super()._build_state() | {"labels": labels, "rules": self.rules_}

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.labels_ = [rule and deserialize_rule(rule, self.schema_) for rule in state["labels"]]
        self._rule_table_ = state["rules"]

    def _build_network(self, encoder: Encoder, state: State) -> FoldedNetwork:
        return FoldedNetwork(encoder, XNNTabArchitecture(**state["architecture"]))
