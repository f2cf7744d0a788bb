"""TabNet, InterpreTabNet and strict masks, as scikit-learn estimators."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from xnn_lib.errors import InputError
from xnn_lib.estimator.docstrings import compose_docstring
from xnn_lib.estimator.model_file import State
from xnn_lib.estimator.network_classifier import Network, NetworkClassifier
from xnn_lib.estimator.parameters import (
    BOOLEAN,
    NONE,
    require_integer,
    require_number,
    require_option,
)
from xnn_lib.explanations import masks as mask_metrics
from xnn_lib.explanations.acquisition_path import AcquisitionPath
from xnn_lib.rules.rule import format_value
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import convert_to_frame
from xnn_lib.tabnet.losses import compute_ramp_fraction, make_interpretabnet_loss, make_tabnet_loss
from xnn_lib.tabnet.network import TabNet, TabNetArchitecture
from xnn_lib.tabnet.search import search_r_m
from xnn_lib.tabnet.strict import (
    StrictArchitecture,
    StrictNetwork,
    make_strict_schedule,
    strict_loss,
)
from xnn_lib.training import Schedule, Trainer, in_chunks, prediction_loss
from xnn_lib.training.devices import seed_torch, select_device, use_fast_matmul
from xnn_lib.training.encoder import SCALINGS, Batch, Encoder
from xnn_lib.training.trainer import LossFunction

CALIBRATION_ROWS = 2048  # training rows from which batch norm statistics are computed
MAX_IMPORTANCE_ROWS = 20_000  # validation rows over which masks and importances are averaged
DEFAULT_SOFT_STEPS = 4
DEFAULT_STRICT_STEPS = 6
LAYER_PARAMS = ("n_d", "n_a", "gamma", "n_shared", "n_independent", "virtual_batch_size")


class FitData(NamedTuple):
    encoder: Encoder
    train: Batch
    validation: LabeledRows


@dataclass(kw_only=True, eq=False, repr=False)
class MaskModel(NetworkClassifier):
    """The base of both estimators, with TabNet's defaults. Each implements `_train_network`.

    Args:
        n_d (int): N_d, the width of a step's decision.
        n_a (int): N_a, the width of the state from which the next mask is computed.
        gamma (float): γ. At 1, a column can be used in full by only one step; more allows reuse.
        n_shared (int): The number of gated layers whose weights all steps share.
        n_independent (int): The number of gated layers that are specific to each step.
        scaling (str): How numeric columns are encoded: "standard", "minmax", "piecewise" (linear
            between knots), or "mixed" (standard for approximately normal columns, and piecewise for
            the others).
        learning_rate (float): Adam's learning rate.
        weight_decay (float): As in AdamW. It helps a wide network with many epochs.
        batch_size (int): Rows in a batch. A small dataset gets smaller batches.
        virtual_batch_size (int): B_V, the rows that ghost batch normalization normalizes together.
        patience (int): Epochs without a lower validation loss before training stops.
            InterpreTabNet first trains for at least 40% of its epochs, or 80% if `strict`.

    Attributes:
        feature_importances_ (numpy.ndarray): The mean masks, with each step weighted by the size of
            its decision (equally, for strict masks). It has shape (columns,), and sums to 1.
        salience_ (pandas.DataFrame): The mean masks of the validation rows, of shape (steps,
            columns).
        history_ (pandas.DataFrame): The training and validation loss of each epoch.
    """

    n_d: int = 8
    n_a: int = 8
    gamma: float = 1.3
    n_shared: int = 2
    n_independent: int = 2
    sparsity: float = 1e-3
    scaling: str = "standard"
    learning_rate: float = 0.02
    weight_decay: float = 0.0
    batch_size: int = 1024
    virtual_batch_size: int = 128
    patience: int = 10

    PARAMETER_CONSTRAINTS = {
        "n_d": require_integer(1),
        "n_a": require_integer(1),
        "gamma": require_number(1),
        "n_shared": require_integer(1),
        "n_independent": require_integer(0),
        "sparsity": require_number(0),
        "scaling": require_option(*SCALINGS),
        "learning_rate": require_number(0),
        "weight_decay": require_number(0),
        "batch_size": require_integer(1),
        "virtual_batch_size": require_integer(2),
        "patience": require_integer(1),
    }

    def masks(self, X: Any) -> np.ndarray:
        """Return each row's mask M at each step.

        Args:
            X (DataFrame or array-like): The rows to explain, of shape (rows, columns).

        Returns:
            numpy.ndarray: Of shape (rows, steps, columns of the training data). A step sums to 1,
            or to 0 once a strict model has stopped. A dropped column has zeros.

        Raises:
            InputError: If `X` lacks a column that the model uses, or a value cannot be parsed.
        """
        masks = self._run_network("compute_masks", self._parse_table(X))
        return self._insert_dropped_columns(masks)

    def _insert_dropped_columns(self, values: np.ndarray) -> np.ndarray:
        """Expand (..., used columns) to (..., all columns), with zeros for the dropped ones."""
        expanded = np.zeros((*values.shape[:-1], self.n_features_in_))
        expanded[..., [column.kind != "ignored" for column in self.schema_.columns]] = values
        return expanded

    def _fit(self, train: LabeledRows, validation: LabeledRows | None) -> None:
        if validation is None:
            train, validation = train.split_validation(self.seed_)
        encoder = Encoder.from_rows(self.schema_.used, train, self.scaling)
        encoder.to(select_device(self.device))
        self._train_network(FitData(encoder, encoder.make_batch(train), validation))
        self._average_masks(validation)

    def _train_network(self, data: FitData) -> None:
        """Build a network and its loss inside `seed_torch`, and call `_minimize_loss`."""
        raise NotImplementedError

    def _minimize_loss(
        self, data: FitData, network: Network, loss: LossFunction, schedule: Schedule
    ) -> None:
        """Train with early stopping on validation cross-entropy. Set `network_` and `history_`."""
        network.to(data.train.x.device)
        x_val, y_val, weights = data.encoder.make_batch(data.validation)
        calibration_sample = data.train.x[torch.randperm(len(data.train.x))[:CALIBRATION_ROWS]]

        def compute_validation_loss() -> torch.Tensor:
            if isinstance(network, TabNet):
                network.calibrate_norms(calibration_sample)
            return prediction_loss(in_chunks(network, x_val), y_val, weights)

        trainer = Trainer(network, loss, data.train, compute_validation_loss, schedule)
        with use_fast_matmul():
            self.history_ = trainer.fit(type(self).__name__, self.verbose)
        # A copy, because the trials of a search share one encoder.
        self.network_ = copy.deepcopy(network).cpu().double().eval()

    def _make_schedule(self, max_epochs: int, **options: Any) -> Schedule:
        """Return the schedule of the estimator's parameters, with `options` overriding fields."""
        schedule = Schedule(self.learning_rate, self.batch_size, max_epochs, self.patience)
        options = {"max_gradient_norm": 1.0, "has_cosine_decay": True} | options
        return replace(schedule, weight_decay=self.weight_decay, **options)

    def _build_tabnet(self, encoder: Encoder, n_steps: int, temperature: float | None) -> TabNet:
        fields = {name: getattr(self, name) for name in LAYER_PARAMS}
        fields |= {"n_classes": len(self.classes_), "n_steps": n_steps, "temperature": temperature}
        return TabNet(encoder, TabNetArchitecture(**fields))

    def _average_masks(self, validation: LabeledRows) -> None:
        """Set `feature_importances_` and `salience_`."""
        sample = validation.sample_rows(MAX_IMPORTANCE_ROWS, self.seed_)
        importances = sample.weights @ self._run_network("compute_importances", sample.values)
        if not importances.any():  # no column was read, or every decision was zero
            importances = np.ones_like(importances)
        importances = self._insert_dropped_columns(importances)
        self.feature_importances_ = importances / importances.sum()
        masks = self._run_network("compute_masks", sample.values)
        salience = self._insert_dropped_columns(np.average(masks, axis=0, weights=sample.weights))
        self.salience_ = pd.DataFrame(salience, columns=self.schema_.names).rename_axis("step")

    def _build_state(self) -> State:
        return super()._build_state() | {
            "network_kind": "strict" if isinstance(self.network_, StrictNetwork) else "tabnet",
            "feature_importances": self.feature_importances_,
            "salience": self.salience_,
        }

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.feature_importances_ = state["feature_importances"]
        self.salience_ = state["salience"]

    def _build_network(self, encoder: Encoder, state: State) -> Network:
        if state["network_kind"] == "strict":
            return StrictNetwork.from_saved_architecture(encoder, state["architecture"])
        return TabNet(encoder, TabNetArchitecture(**state["architecture"]))


@compose_docstring(MaskModel)
@dataclass(kw_only=True, eq=False, repr=False)
class TabNetClassifier(MaskModel):
    """TabNet (Arik and Pfister 2021), with pytorch-tabnet's default hyperparameters.

    Each step selects columns with a sparsemax mask M. Training minimizes::

        cross-entropy + λ · entropy(M)

    Args:
        n_steps (int): N_steps, the number of masks for each row.
        sparsity (float): λ, the weight of the masks' entropy in the loss.
        max_epochs (int): The maximum number of passes over the training rows.
        cooling (bool): Whether the learning rate decays to zero along a cosine over `max_epochs`,
            as InterpreTabNet's always does.
        {base_args}
        {common_args}

    Attributes:
        {base_attributes}
        {common_attributes}

    Examples:
        >>> from xnn_lib import TabNetClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> X, y = load_dataset("adult")
        >>> TabNetClassifier(max_epochs=2).fit(X[:1000], y[:1000]).masks(X[:5]).shape
        (5, 3, 14)
    """

    n_steps: int = 3
    max_epochs: int = 100
    cooling: bool = False

    PARAMETER_CONSTRAINTS = {
        "n_steps": require_integer(1),
        "max_epochs": require_integer(1),
        "cooling": BOOLEAN,
    }

    def _train_network(self, data: FitData) -> None:
        schedule = self._make_schedule(self.max_epochs, has_cosine_decay=self.cooling)
        with seed_torch(self.seed_, data.train.x.device):
            network = self._build_tabnet(data.encoder, self.n_steps, temperature=None)
            self._minimize_loss(data, network, make_tabnet_loss(network, self.sparsity), schedule)


@compose_docstring(MaskModel)
@dataclass(kw_only=True, eq=False, repr=False)
class InterpreTabNetClassifier(MaskModel):
    """InterpreTabNet (Si et al. 2024), or with `strict=True` a network with strict masks.

    InterpreTabNet is TabNet with Gumbel-softmax masks, which a KL regularizer separates. With Q_k
    the distribution over the columns at step k, training minimizes::

        cross-entropy + λ · (β · KL(Q_k ‖ uniform) - r_M · KL(Q_i ‖ Q_j))

    Prediction uses no noise.

    Args:
        r_m (float or str): r_M, the weight of the divergence between steps, or "search" to choose
            it with the paper's Algorithm 1.
        max_divergence (float or None): The divergence, in nats, beyond which a row's masks are not
            separated further. None sets no limit, as in the paper.
        strict (bool): Whether each step reads one column, chosen from the columns read so far, or
            stops. No unread value then affects the output. This is a different network, whose
            architecture depends only on `n_steps`, `read_cost` and `scaling`, and whose loss has
            no KL regularizer. It trains with a third of `learning_rate` and half of `batch_size`,
            and an epoch is at most 40 batches.
        n_steps (int or None): K, the number of masks for each row: 4 if None. If `strict`, the
            maximum number of reads: 6 if None.
        read_cost (float): If `strict`, a column is read only if its expected value of information
            exceeds this many nats.
        sparsity (float): λ, which multiplies both divergences.
        beta (float): β, the weight of each mask's divergence from the uniform distribution.
        temperature (float): τ. Lower values sharpen the masks.
        noise (float): The initial scale of the Gumbel noise, which is annealed to zero.
        max_epochs (int or None): The maximum number of epochs. None chooses it from the number of
            rows, and then an epoch is at most 80 batches.
        {base_args}
        {common_args}

    Attributes:
        r_m_ (float or None): The r_M that was used; None if `strict`.
        search_ (pandas.DataFrame or None): With `r_m="search"`, a row for each value tried, with
            its metrics on the validation rows. Otherwise None.
        {base_attributes}
        {common_attributes}

    Examples:
        >>> from xnn_lib import InterpreTabNetClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> X, y = load_dataset("adult")
        >>> model = InterpreTabNetClassifier(strict=True, max_epochs=5).fit(X[:1000], y[:1000])
        >>> int(model.masks(X[:100]).sum(axis=(1, 2)).max()) <= 6
        True
    """

    r_m: float | str = 50.0
    max_divergence: float | None = 1.2
    strict: bool = False
    n_steps: int | None = None
    read_cost: float = 0.004
    beta: float = 1.0
    temperature: float = 0.3
    noise: float = 0.3
    max_epochs: int | None = None
    n_d: int = 16
    n_a: int = 16
    n_shared: int = 1
    n_independent: int = 1
    scaling: str = "mixed"
    learning_rate: float = 0.03
    batch_size: int = 512
    patience: int = 20

    PARAMETER_CONSTRAINTS = {
        "r_m": require_number(0) | require_option("search"),
        "max_divergence": require_number(0) | NONE,
        "strict": BOOLEAN,
        "n_steps": require_integer(1) | NONE,
        "read_cost": require_number(0),
        "beta": require_number(0),
        "temperature": require_number(1e-3),
        "noise": require_number(0),
        "max_epochs": require_integer(1) | NONE,
    }

    def path(self, X: Any, position: int = 0) -> AcquisitionPath:
        """Return the columns that a strict model read for one row, in order.

        Args:
            X (DataFrame or array-like): Rows, of shape (rows, columns).
            position (int): The integer index of the row in `X`.

        Returns:
            The acquisition path. Its `acquired_values` are the (column, value) pairs that were
            read, and its `beliefs` are the class probabilities before the first read and after
            each, of shape (reads + 1, classes). It displays itself, and has `plot` and `to_frame`.

        Raises:
            InputError: If the model was not fitted with `strict=True`.
        """
        check_is_fitted(self)
        if not isinstance(self.network_, StrictNetwork):
            raise InputError("path() requires a model fitted with strict=True; got strict=False.")
        frame = convert_to_frame(X)
        if not -len(frame) <= position < len(frame):
            raise IndexError(f"position must be below the {len(frame)} rows of X; got {position}.")
        row = frame.iloc[[position]]
        values = self._parse_table(row if hasattr(X, "columns") else row.to_numpy())
        masks = self._run_network("compute_masks", values)[0]  # (steps, used columns)
        columns = [self.schema_.used[j] for j in masks.argmax(axis=1)[masks.any(axis=1)]]
        cells = [(column.name, format_value(column, values[column.name][0])) for column in columns]
        probabilities = self._run_network("predict_step_probabilities", values)[0]
        beliefs = pd.DataFrame(probabilities[: len(columns) + 1], columns=self.classes_)
        return AcquisitionPath(row.index.tolist()[0], cells, beliefs)

    def _train_network(self, data: FitData) -> None:
        self.r_m_: float | None = None
        self.search_: pd.DataFrame | None = None
        if self.strict:
            self._train_strict_masks(data)
        elif self.r_m == "search":
            self._search_r_m(data)
        else:
            self.r_m_ = float(self.r_m)
            self._train_soft_masks(data, self.r_m_)

    def _train_strict_masks(self, data: FitData) -> None:
        if self.r_m == "search":
            raise InputError(
                "Parameter 'r_m' cannot be 'search' with strict=True, which has no KL regularizer. "
                "Leave r_m at its default."
            )
        n_rows = len(data.train.x)
        schedule = make_strict_schedule(self._make_schedule(self.max_epochs or 0), n_rows)
        n_steps = self.n_steps or DEFAULT_STRICT_STEPS
        architecture = StrictArchitecture(len(self.classes_), n_steps, self.read_cost)
        with seed_torch(self.seed_, data.train.x.device):
            network = StrictNetwork(data.encoder, architecture)
            self._minimize_loss(data, network, partial(strict_loss, network, n_rows), schedule)

    def _train_soft_masks(self, data: FitData, r_m: float) -> None:
        n_rows = len(data.train.x)
        # The noise, r_M and the learning rate follow the schedule, so its length is fixed first.
        # With many rows for each input, a network can train for longer before it overfits.
        min_epochs = np.clip(n_rows / data.encoder.width / 40, 12, 24)
        default_epochs = math.ceil(max(min_epochs, 12 * (n_rows / self.batch_size / 80) ** 0.75))
        max_batches = None if self.max_epochs else 80
        schedule = self._make_schedule(self.max_epochs or default_epochs, max_batches=max_batches)
        _, n_batches = schedule.compute_batch_layout(n_rows)
        ramp_fraction = compute_ramp_fraction(schedule.max_epochs * n_batches)
        if r_m or self.noise:  # keep no checkpoint while the masks are noisy or not yet separated
            schedule = replace(schedule, warmup_fraction=max(0.4, ramp_fraction + 0.15))
        with seed_torch(self.seed_, data.train.x.device):
            n_steps = self.n_steps or DEFAULT_SOFT_STEPS
            network = self._build_tabnet(data.encoder, n_steps, self.temperature)
            loss = make_interpretabnet_loss(network, self, r_m, ramp_fraction)
            self._minimize_loss(data, network, loss, schedule)

    def _search_r_m(self, data: FitData) -> None:
        trials = {}  # the network and the history of each r_M

        def evaluate_candidate(r_m: float) -> dict[str, Any]:
            self._train_soft_masks(data, r_m)
            trials[r_m] = (self.network_, self.history_)
            return self._evaluate_network(data.validation)

        self.search_ = search_r_m(lambda candidates: list(map(evaluate_candidate, candidates)))
        self.r_m_ = float(self.search_.loc[self.search_["chosen"], "r_m"].item())
        self.network_, self.history_ = trials[self.r_m_]

    def _evaluate_network(self, validation: LabeledRows) -> dict[str, Any]:
        """Return one row of `search_`. A trial passes if more than half of its masks do."""
        self._average_masks(validation)
        masks = self._run_network("compute_masks", validation.values)  # (rows, steps, used columns)
        is_correct = self._run_network("forward", validation.values).argmax(axis=1) == validation.y
        n_passing_masks = mask_metrics.passing_masks(self.salience_.to_numpy())
        return {
            "accuracy": np.average(is_correct, weights=validation.weights),
            "peak": mask_metrics.compute_peak(masks),
            "overlap": mask_metrics.overlap(masks),
            "passing_masks": n_passing_masks,
            "passes": n_passing_masks > masks.shape[1] / 2,
        }

    def _build_state(self) -> State:
        return super()._build_state() | {"r_m": self.r_m_, "search": self.search_}

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.r_m_ = state["r_m"]
        self.search_ = state["search"]
