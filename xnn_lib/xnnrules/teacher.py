"""The teacher for distillation: a cross-validated ensemble of XNNTab's MLPs."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.training import Schedule, Trainer, in_chunks, prediction_loss
from xnn_lib.training.devices import seed_torch, select_device
from xnn_lib.training.encoder import Encoder
from xnn_lib.xnnrules.search.training_data import TrainingData
from xnn_lib.xnntab.modules import MLP
from xnn_lib.xnntab.stages import XNNTabParams, build_mlp, compute_l1_penalty, make_mlp_schedule

TEACHER_HYPERPARAMETERS = XNNTabParams(widths=(32, 32), members=5, patience=3, max_epochs=40)
MAX_VALIDATION_ROW_COUNT = 20_000
MAX_LOG_PREDICTION = 12.0  # of the scaled target, so that no early training step overflows


@dataclass(frozen=True)
class Teacher:
    """A trained ensemble. Member k was validated on the rows whose entry in `folds` is k."""

    encoder: Encoder
    mlp: MLP
    folds: np.ndarray
    link: str
    class_count: int
    device: torch.device

    def predict(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """Return (rows, members, outputs) predictions, with outputs as in `target_matrix`."""
        inputs = self.encoder.compute_positions(values).to(self.device)
        outputs = in_chunks(lambda x: self.mlp(self.encoder(x)).transpose(0, 1), inputs)
        if self.class_count:
            outputs = outputs.movedim(2, 0).softmax(dim=0).movedim(0, 2)
        elif self.link == "log":
            outputs = outputs.clamp(max=MAX_LOG_PREDICTION).exp()
        if self.class_count == 2:
            outputs = outputs[:, :, 1:]
        return outputs.cpu().double().numpy()


def train_teacher(data: TrainingData, device_name: str, verbose: bool) -> Teacher:
    """Train all members at once, each on every fold but its own, with early stopping."""
    rows = data.real_rows
    params = TEACHER_HYPERPARAMETERS
    device = select_device(device_name)
    compute_error = _poisson_loss if data.link == "log" else prediction_loss
    encoder = Encoder.from_rows(data.columns, rows, params.scaling).to(device)
    x, y, weights = encoder.make_batch(rows)

    folds = rows.assign_folds(params.members, data.seed)
    is_validation = torch.tensor(folds[:, None] == np.arange(params.members), device=device)
    max_fold_size = max(int(is_validation.sum(dim=0).max()), 1)
    # (rows, members): each member's fold. A smaller fold is padded with rows of weight zero.
    fold_indices = (~is_validation).byte().argsort(dim=0, stable=True)[:max_fold_size]
    fold_indices = fold_indices[:: math.ceil(len(rows) / MAX_VALIDATION_ROW_COUNT)]
    x_val = x[fold_indices]
    y_val = y[fold_indices].T
    weights_val = (weights[fold_indices] * is_validation.gather(0, fold_indices)).T

    def training_loss(_: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        error = compute_error(mlp(encoder(x)), y, weights.T)
        return error + compute_l1_penalty(params, mlp, len(rows))

    def predict_folds(x: Tensor) -> Tensor:
        inputs = encoder(x.transpose(0, 1).flatten(0, 1))
        return mlp(inputs.unflatten(0, (params.members, -1))).transpose(0, 1)

    def validation_loss() -> Tensor:
        return compute_error(in_chunks(predict_folds, x_val).transpose(0, 1), y_val, weights_val)

    with seed_torch(data.seed, device):
        mlp = build_mlp(params, encoder.width, rows.n_classes or 1).to(device)
        layers = [encoder.sample_smooth_weights(params.widths[0]).T for _ in range(params.members)]
        mlp.first_layer_weights.data = torch.stack(layers) / 2
        tensors = [x, y, weights[:, None] * ~is_validation]
        trainer = Trainer(mlp, training_loss, tensors, validation_loss, _choose_schedule(rows))
        trainer.fit("teacher", verbose)
    return Teacher(encoder, mlp, folds, data.link, rows.n_classes, device)


def _poisson_loss(outputs: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Return the mean Poisson deviance, where `outputs` are logarithms of the mean."""
    log_means = outputs[..., 0]
    means = log_means.clamp(max=MAX_LOG_PREDICTION).exp()
    return 2 * ((means - y * log_means + torch.xlogy(y, y) - y) * weights).mean()


def _choose_schedule(rows: LabeledRows) -> Schedule:
    # With a rare class, even a constant prediction has a low loss, so the target loss is lower.
    variance = np.trace(np.atleast_2d(np.cov(rows.target_matrix.T, aweights=rows.weights, ddof=0)))
    target_loss = min(variance / 125, 2e-3)
    schedule = replace(make_mlp_schedule(TEACHER_HYPERPARAMETERS), target_loss=target_loss)
    if len(rows) > 16_000:
        return replace(schedule, batch_size=512, max_batches=150)
    if len(rows) < 4_000:  # a higher learning rate would pass the optimum within one epoch
        return replace(schedule, learning_rate=max(3e-3, len(rows) / 400_000), patience=5)
    return schedule
