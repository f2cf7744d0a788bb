"""The stages of training XNNTab (section 3.2), each callable on its own."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from xnn_lib.errors import InputError
from xnn_lib.rules.rule import Rule, compute_truth_table
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema
from xnn_lib.training import Schedule, Trainer, in_chunks, prediction_loss
from xnn_lib.training.devices import seed_torch
from xnn_lib.training.encoder import Batch, Encoder
from xnn_lib.xnntab.modules import MLP, FoldedNetwork, SparseAutoencoder, XNNTabArchitecture

AUTO_L1_COEFFICIENT = 0.02  # λ for l1="auto" is this, divided by √(training rows)


@dataclass(kw_only=True, eq=False, repr=False)
class XNNTabParams:
    """The hyperparameters of the stages. `XNNTabClassifier` documents them."""

    widths: Sequence[int] = (32, 8)
    members: int = 4
    dropout: Sequence[float] | float = 0.0
    bias: bool = True
    scaling: str = "piecewise"
    l1: float | str = "auto"  # λ
    learning_rate: float = 1e-2
    batch_size: int = 256
    max_epochs: int = 100
    patience: int = 4
    averaging: float = 30
    expansion: int = 1  # R
    alpha: float = 0.02  # α
    summed_error: bool = False
    top_k: int | None = 4


def make_mlp_schedule(params: XNNTabParams) -> Schedule:
    """Return the schedule of stage 1.

    Departure: the paper names no optimizer. We use Adam, early stopping and averaged weights.
    """
    schedule = Schedule(params.learning_rate, params.batch_size, params.max_epochs, params.patience)
    return replace(schedule, ema_steps=params.averaging, max_batches=400)


def build_mlp(params: XNNTabParams, n_inputs: int, n_outputs: int) -> MLP:
    return MLP(n_inputs, params.widths, n_outputs, params.dropout, params.members, params.bias)


def compute_l1_norm(module: nn.Module) -> Tensor:
    """Return the sum of the absolute weights, without biases."""
    weights = (tensor for name, tensor in module.named_parameters() if name.endswith("weight"))
    return torch.stack([weight.abs().sum() for weight in weights]).sum()


def dictionary_loss(
    h: Tensor, reconstruction: Tensor, c: Tensor, alpha: float, is_summed: bool = False
) -> Tensor:
    """Return the mean over rows of (h - ĥ)² + α · ‖c‖₁.

    The squared error is averaged over the hidden units, or summed if `is_summed`.
    """
    squared_error = F.mse_loss(reconstruction, h) * (h.shape[1] if is_summed else 1)
    return squared_error + alpha * c.sum(dim=1).mean()


def compute_l1_penalty(params: XNNTabParams, mlp: MLP, n_rows: int) -> Tensor:
    """Return λ · ‖weights‖₁ per member. "auto" penalizes only the first layer, to prune inputs."""
    if params.l1 == "auto":  # Departure: the paper has one λ for every layer and dataset size.
        l1 = AUTO_L1_COEFFICIENT / n_rows**0.5
        return l1 / params.members * mlp.first_layer_weights.abs().sum()
    return float(params.l1) / params.members * compute_l1_norm(mlp)


@dataclass(eq=False, repr=False)
class Stages:
    """XNNTab's training, one stage at a time. `XNNTabClassifier.stages` creates it.

    Call `train_mlp`, `train_dictionary`, `tune_decision` and `fold`, in that order. Each trains one
    module at most, with earlier ones frozen. After any of them, `logits()` and `accuracy()` give
    the current model's results on the validation rows.

    Attributes:
        mlp (torch.nn.Module): The black-box model, which computes the hidden layer h = g(x).
        dictionary (torch.nn.Module): The sparse autoencoder. `encode(h)` gives the activations c,
            and `M` is its matrix, of shape (features, hidden units).
        decision (torch.nn.Linear): The decision layer W, from hidden units to classes.
        folded (torch.nn.Module): A copy of the current modules as one network, whose `weights` are
            W' = W Mᵀ, of shape (classes, features).
        h_val (Tensor): h for the validation rows, of shape (rows, hidden units).
        history (dict): For each stage's name, a DataFrame of the losses of each epoch.

    Examples:
        >>> import numpy as np
        >>> from xnn_lib import XNNTabClassifier
        >>> from xnn_lib.datasets import load_dataset
        >>> X, y = load_dataset("adult")
        >>> stages = XNNTabClassifier(max_epochs=5).stages(X[:1000], y[:1000])
        >>> losses = stages.train_mlp(), stages.train_dictionary(), stages.tune_decision()
        >>> unfolded_logits = stages.logits()
        >>> network = stages.fold()
        >>> np.allclose(stages.logits(), unfolded_logits, atol=1e-4)
        True
    """

    params: XNNTabParams
    schema: Schema
    train: LabeledRows
    validation: LabeledRows
    device: torch.device
    seed: int
    verbose: bool = False

    def __post_init__(self) -> None:
        encoder = Encoder.from_rows(self.schema.used, self.train, self.params.scaling)
        self.encoder = encoder.to(self.device)
        self.train_batch = self.encoder.make_batch(self.train)
        self.validation_batch = self.encoder.make_batch(self.validation)
        self.history: dict[str, pd.DataFrame] = {}
        self.current_stage = 0
        with seed_torch(self.seed, self.device):  # placeholders, which the stages initialize again
            self.mlp = self._build_mlp()
            self.dictionary = self._build_dictionary()
            self.decision = self.mlp.copy_decision_layer()

    def train_mlp(self) -> pd.DataFrame:
        """Run stage 1: train the MLP on cross-entropy + λ · ‖weights‖₁, with no dictionary.

        Returns:
            pandas.DataFrame: The `training_loss` and `validation_loss` of each `epoch`.
        """

        def compute_loss(_progress: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
            cross_entropy = prediction_loss(self.mlp(self.encoder(x)), y, weights)
            return cross_entropy + compute_l1_penalty(self.params, self.mlp, len(self.train))

        def compute_val_loss() -> Tensor:
            x_val, y_val, weights = self.validation_batch
            logits = in_chunks(lambda x: self.mlp(self.encoder(x)).mean(dim=0), x_val)
            return prediction_loss(logits, y_val, weights)

        with self._start_stage(1):
            self.mlp = self._build_mlp()
            history = self._train_module(
                "MLP", self.mlp, compute_loss, self.train_batch, compute_val_loss
            )
            self.decision = self.mlp.copy_decision_layer()
        return history

    def train_dictionary(self) -> pd.DataFrame:
        """Run stage 2: train the sparse autoencoder on (h - ĥ)² + α · ‖c‖₁.

        Returns:
            pandas.DataFrame: The `training_loss` and `validation_loss` of each `epoch`.

        Raises:
            InputError: If `train_mlp` has not been called.
        """

        def compute_loss(_progress: Tensor | None, h: Tensor) -> Tensor:
            c = self.dictionary.encode(h)  # (rows, features)
            h_hat = self.dictionary.decode(c)  # ĥ: (rows, hidden units)
            loss = dictionary_loss(h, h_hat, c, self.params.alpha, self.params.summed_error)
            if self.params.top_k is None:
                return loss
            # Departure: k features cannot reconstruct all of h, so favor the subspace that W reads.
            return loss + F.mse_loss(h_hat @ W.T, h @ W.T)

        with self._start_stage(2):
            h = self._compute_hidden(self.train_batch)
            compute_val_loss = partial(compute_loss, None, self.h_val)
            self.decision = self.mlp.copy_decision_layer()
            W = self.decision.weight.detach()  # (classes, hidden units)
            self.dictionary = self._build_dictionary()
            if self.params.bias:
                self.dictionary.init_from_hidden(h)
            return self._train_module(
                "dictionary", self.dictionary, compute_loss, [h], compute_val_loss
            )

    def tune_decision(self) -> pd.DataFrame:
        """Run stage 3: fine-tune the decision layer W alone, on the reconstruction ĥ.

        Returns:
            pandas.DataFrame: The `training_loss` and `validation_loss` of each `epoch`.

        Raises:
            InputError: If an earlier stage has not been run.
        """
        l1 = 0.0 if self.params.l1 == "auto" else float(self.params.l1)

        def compute_loss(_progress: Tensor, h_hat: Tensor, y: Tensor, weights: Tensor) -> Tensor:
            cross_entropy = prediction_loss(self.decision(h_hat), y, weights)
            return cross_entropy + l1 * compute_l1_norm(self.decision)

        def compute_val_loss() -> Tensor:
            return prediction_loss(self.decision(validation.x), validation.y, validation.weights)

        with self._start_stage(3):
            train, validation = (  # with ĥ in place of the positions
                batch._replace(x=in_chunks(self.dictionary, self._compute_hidden(batch)))
                for batch in (self.train_batch, self.validation_batch)
            )
            return self._train_module(
                "decision layer", self.decision, compute_loss, train, compute_val_loss
            )

    def fold(self) -> FoldedNetwork:
        """Run stage 4: combine the decoder and the decision layer into W' = W Mᵀ.

        Returns:
            torch.nn.Module: The final network, on the CPU and in float64.

        Raises:
            InputError: If an earlier stage has not been run.
        """
        with self._start_stage(4):
            return self.folded

    def train_gated_dictionary(self, labels: Sequence[Rule | None]) -> FoldedNetwork:
        """Run stage 5, for a strict model: let a feature be active only where its label holds.

        The dictionary and W' are fine-tuned to match the ungated probabilities. The MLP is frozen.

        Departure: this stage is ours.
        """

        def make_tensors(rows: LabeledRows, batch: Batch) -> list[Tensor]:
            h = self._compute_hidden(batch)
            gate = torch.from_numpy(compute_truth_table(labels, rows.values))  # (rows, features)
            targets = in_chunks(lambda h: self.decision(self.dictionary(h)).softmax(dim=1), h)
            return [h, gate.to(self.device), targets, batch.weights]

        def compute_loss(_progress: Tensor | None, *batch: Tensor) -> Tensor:
            h, gate, targets, weights = batch
            logits = folded_layer(dictionary.encode(h, gate))
            return (F.cross_entropy(logits, targets, reduction="none") * weights).mean()

        self._require_stage(3)
        with seed_torch(self.seed + 5, self.device):
            network = self.folded
            dictionary = copy.deepcopy(self.dictionary)
            folded_layer = nn.Linear(*network.weights.T.shape)  # W'
            folded_layer.load_state_dict({"weight": network.weights, "bias": network.baseline})
            train = make_tensors(self.train, self.train_batch)
            validation = make_tensors(self.validation, self.validation_batch)
            modules = nn.ModuleList([dictionary, folded_layer]).to(self.device)
            compute_val_loss = partial(compute_loss, None, *validation)
            self._train_module("strict dictionary", modules, compute_loss, train, compute_val_loss)
        network.architecture = replace(network.architecture, strict=True)
        network.dictionary.load_state_dict(dictionary.state_dict())
        network.weights.copy_(folded_layer.weight.detach().cpu())
        network.baseline.copy_(folded_layer.bias.detach().cpu())
        return network

    @property
    def folded(self) -> FoldedNetwork:
        params = self.params
        mlp_fields = (self.train.n_classes, tuple(params.widths), params.members, params.bias)
        architecture = XNNTabArchitecture(*mlp_fields, len(self.dictionary.bias), params.top_k)
        with seed_torch(self.seed, self.device):
            network = FoldedNetwork(copy.deepcopy(self.encoder), architecture).cpu().double().eval()
        network.mlp.load_state_dict(self.mlp.state_dict())
        network.dictionary.load_state_dict(self.dictionary.state_dict())
        network.fold_decision_layer(copy.deepcopy(self.decision).cpu().double())
        return network

    @property
    def h_val(self) -> Tensor:
        return self._compute_hidden(self.validation_batch)

    def logits(self) -> np.ndarray:
        """Return the current model's logits, as (validation rows, classes)."""
        self._require_stage(1)
        if self.current_stage == 4:
            return in_chunks(self.folded, self.validation_batch.x.cpu()).numpy()
        h = self.h_val if self.current_stage == 1 else in_chunks(self.dictionary, self.h_val)
        return in_chunks(self.decision, h).cpu().numpy()

    def accuracy(self) -> float:
        """Return the current model's accuracy on the validation rows."""
        return float(np.mean(self.logits().argmax(axis=1) == self.validation.y))

    def _require_stage(self, stage: int) -> None:
        if self.current_stage < stage:
            next_method = ("train_mlp", "train_dictionary", "tune_decision")[self.current_stage]
            raise InputError(f"The stages must run in order: call {next_method}() first.")

    def _start_stage(self, stage: int) -> AbstractContextManager:
        """Advance to `stage`, and return a context in which torch has that stage's seed."""
        self._require_stage(stage - 1)
        self.current_stage = stage
        return seed_torch(self.seed + stage, self.device)

    def _compute_hidden(self, batch: Batch) -> Tensor:
        return in_chunks(lambda x: self.mlp.compute_hidden(self.encoder(x)), batch.x)

    def _build_mlp(self) -> MLP:
        return build_mlp(self.params, self.encoder.width, self.train.n_classes).to(self.device)

    def _build_dictionary(self) -> SparseAutoencoder:
        hidden_width = self.params.members * self.params.widths[-1]
        n_features = self.params.expansion * hidden_width
        return SparseAutoencoder(hidden_width, n_features, self.params.top_k).to(self.device)

    def _train_module(
        self,
        name: str,
        module: nn.Module,
        loss: Callable,
        data: Sequence,
        compute_val_loss: Callable,
    ) -> pd.DataFrame:
        schedule = make_mlp_schedule(self.params)
        # Departure: with `top_k` the later stages converge quickly, in fewer and larger batches.
        if self.params.top_k and self.current_stage > 1:
            schedule = replace(schedule, batch_size=2 * schedule.batch_size, max_batches=40)
            schedule = replace(schedule, max_epochs=min(schedule.max_epochs, 30))
        self.history[name] = Trainer(module, loss, data, compute_val_loss, schedule).fit(
            name, self.verbose
        )
        return self.history[name]
